"""`inspect`: what a model is, and what personal data it holds. A file is described without building its network."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, NamedTuple

from nextlike.data.histories import Histories
from nextlike.data.statistics import Statistics
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.options import FilePath
from nextlike.parsing.findings import format_count, format_list
from nextlike.specs.built_in import SPECS
from nextlike.storage.model_file import FORMAT_VERSION, explain_misfit
from nextlike.storage.schema import FileContents
from nextlike.storage.stored_types import SchemaError
from nextlike.storage.unpacking import build_settings, read_contents

if TYPE_CHECKING:
    from nextlike.api.parts import Parts
    from nextlike.models.base import Model


class _Network(NamedTuple):
    """What is shown of a network."""

    tasks: frozenset[str]
    parameters: int
    settings: Any

    @classmethod
    def of(cls, model: Model) -> _Network:
        return cls(model.learns, model.count_parameters(), model.settings)


def describe_model(parts: Parts, evaluation: dict[str, Any], record: dict[str, Any]) -> dict[str, Any]:
    preprocessor, histories, ranker = parts
    return evaluation | _describe(_Network.of(ranker.model), preprocessor, histories, ranker.statistics) | record


def describe_file(path: FilePath) -> dict[str, Any]:
    """Return what `load(path).inspect()` does."""
    contents = read_contents(path)
    try:
        network = _read_network(contents)
    except SchemaError as error:
        raise explain_misfit(path, str(error)) from error
    if network is None:
        from nextlike.api.isolation import isolate
        from nextlike.storage.contents import build_fitted

        network = _Network.of(isolate(build_fitted)(contents, path).ranker.model)
    facts = _describe(network, contents.preprocessor, contents.histories, contents.statistics)
    return contents.evaluation | facts | contents.record


def _read_network(contents: FileContents) -> _Network | None:
    """None if it must be built: it is not built in, or the file does not state a size that its arrays have."""
    spec = SPECS.get(contents.evaluation["model"])
    if spec is None or contents.network_size is None:
        return None
    parameters, entries = contents.network_size
    if entries != sum(array.size for array in contents.network.values()):
        return None
    settings = build_settings(spec.Settings, contents.ranker.settings)
    return _Network(spec.learnable(settings, contents.ranker.sizes), parameters, settings)


def _describe(
    network: _Network, preprocessor: Preprocessor, histories: Histories, statistics: Statistics
) -> dict[str, Any]:
    return {
        "format": FORMAT_VERSION,
        "tasks": sorted(network.tasks),
        "parameters": network.parameters,
        "histories": len(histories.events) > 0,
        "privacy": _describe_personal_data(preprocessor, len(histories.events), statistics),
        "settings": asdict(network.settings),
        **({"rules": deepcopy(preprocessor.rules)} if preprocessor.rules else {}),
    }


def _describe_personal_data(preprocessor: Preprocessor, event_count: int, statistics: Statistics) -> str:
    if len(preprocessor.users) > 1 or event_count:
        histories = f" and histories ({format_count(event_count, 'event')})" if event_count else ""
        sentences = [f"The model file holds its users' ids{histories}: treat it as you treat the data."]
    else:
        sentences = ["The model file holds no histories."]
    if "row" in preprocessor.dedup.marks:
        sentences.append("It has hashes of the table's rows, which can confirm that a given row was in the data.")
    if statistics.combinations is not None:
        sentences.append(
            "It counts labels by hashes of several columns' values, which can give a rare row's label away."
        )
    if preprocessor.dedup.forgotten:
        forgotten = format_count(len(preprocessor.dedup.forgotten), "forgotten user")
        sentences.append(f"It has hashes of {forgotten}, from which a short id can be guessed.")
    context = preprocessor.schema.encoders.get("context")
    if context and context.names:
        sentences.append(f"It knows the recurring values of {format_list(context.names)}.")
    return " ".join(sentences)
