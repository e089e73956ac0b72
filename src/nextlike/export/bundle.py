"""Which files an export holds."""

import json
import os
from importlib.resources import files
from pathlib import Path

import numpy as np

from nextlike.data.events import UNKNOWN
from nextlike.data.fields import Array
from nextlike.data.histories import Histories
from nextlike.errors import NextlikeError
from nextlike.export import manifest, tables
from nextlike.export.folder import FORMAT_KEY, MANIFEST, replacing_folder
from nextlike.export.graphs import Graph, HistoryGraph, RowGraph
from nextlike.export.inputs import AT, Input, list_inputs
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.models.base import NEXT
from nextlike.parsing.findings import format_list
from nextlike.ranking.ranker import Ranker
from nextlike.runtime.extras import require
from nextlike.sources.console import note
from nextlike.storage import contents

FORMAT_VERSION = 1
UNTRACEABLE = ("din",)  # the size of its batch normalisation depends on the data
PERSONAL = {"user_vectors.parquet": "users' ids and vectors", "users.json": "users' ids, and model.onnx their weights"}


def export(
    name: str,
    preprocessor: Preprocessor,
    histories: Histories,
    ranker: Ranker,
    path: str | os.PathLike[str],
    users: bool,
    with_at: bool,
    allowed: Array | None,
) -> None:
    """Replace the folder at `path` with an export of the model called `name`. `users=False` leaves out users' own.

    `allowed` is the mask of the items that the stored rules let a list hold.
    """
    if name in UNTRACEABLE:
        raise NextlikeError(f"{name} cannot be exported to ONNX. Fit bst, dien or fatrec, or use nextlike serve.")
    require("export", "onnx", "onnxscript")
    fitted = contents.FittedModel(preprocessor, histories, ranker, {"model": name}, record={}, user_states=None)
    ranker = contents.copy_ranker(fitted, with_users=users)  # tracing swaps its weights
    if not users:
        preprocessor = preprocessor.without_users()
    inputs = list_inputs(preprocessor, ranker.model)
    if with_at:
        if not (preprocessor.calendar and ranker.model.reads_history):
            raise NextlikeError("This model reads no dates, so it has no use for `at`. Export it without --with-at.")
        inputs["at"] = AT
    notes = _check_portable(preprocessor, inputs) + _describe_rules(preprocessor, ranker)
    with replacing_folder(path) as folder:
        outputs = _write_graph(preprocessor, histories, ranker, inputs, allowed, folder / "model.onnx")
        _write_lookups(preprocessor, inputs, folder)
        if preprocessor.has_items:
            tables.write_items(preprocessor, ranker, folder)
        if NEXT in ranker.model.learns and len(preprocessor.users) > 1:
            tables.write_user_vectors(preprocessor, histories, ranker, folder / "user_vectors.parquet")
        example = files(__package__) / "example.py"
        (folder / example.name).write_bytes(example.read_bytes())

        written = sorted([MANIFEST, *(file.name for file in folder.iterdir())])
        description = {FORMAT_KEY: FORMAT_VERSION, "model": name, "files": written, "outputs": outputs}
        description |= manifest.describe_model(preprocessor, ranker, inputs)
        (folder / MANIFEST).write_text(json.dumps(description, indent=2) + "\n")
    for file, content in PERSONAL.items():
        if file in written:
            notes.append(f"{file} holds {content}: treat it as you treat the data, or export with --no-users")
    note(notes)


def _check_portable(preprocessor: Preprocessor, inputs: dict[str, Input]) -> list[str]:
    """A note of the columns that only nextlike can encode. A table is refused, since it leaves no column blank."""
    texts = []
    for encoder in manifest.get_input_encoders(preprocessor, inputs).values():
        texts += [name for name, kind in encoder.kinds.items() if kind not in manifest.PORTABLE_KINDS]
    if texts and not preprocessor.kind.optional_features:
        raise NextlikeError(
            f"This model reads free text or vectors ({format_list(texts)}), which only nextlike can encode. "
            f"Fit it with --ignore {texts[0]} to export it, or use nextlike serve."
        )
    if not inputs:
        raise NextlikeError("This model knows nothing but its users, so without them there is nothing to export.")
    if not texts:
        return []
    return [f"only nextlike can encode free text and vectors, so the export leaves {format_list(texts)} blank"]


def _describe_rules(preprocessor: Preprocessor, ranker: Ranker) -> list[str]:
    """Notes of the stored rules that the export does not follow."""
    followed = [kind for kind in preprocessor.rules if kind in ("block", "keep") and NEXT in ranker.model.learns]
    others = [kind for kind in preprocessor.rules if kind not in followed]
    notes = []
    if followed:
        notes.append("model.onnx lists no item that the rules block, but the vector files hold every item")
    if others:
        notes.append(f"the export does not follow the model's rules {format_list(others, 7)}: nextlike serve does")
    return notes


def _write_graph(
    preprocessor: Preprocessor,
    histories: Histories,
    ranker: Ranker,
    inputs: dict[str, Input],
    allowed: Array | None,
    path: Path,
) -> dict[str, str]:
    """Returns the names of the graph's outputs, and their meanings."""
    from nextlike.export.tracing import write_graph  # needs the extra

    graph: Graph
    if ranker.model.reads_history:
        visitor = histories.select(np.array([UNKNOWN]))
        graph = HistoryGraph(ranker, preprocessor.schema, visitor, allowed)
    else:
        without_events = histories.where(slice(0))
        graph = RowGraph(ranker, without_events.select(np.arange(len(preprocessor.users))))
    write_graph(graph, inputs, path)
    return graph.outputs


def _write_lookups(preprocessor: Preprocessor, inputs: dict[str, Input], folder: Path) -> None:
    """What turns a request into codes and tokens. An id's place in its list is its code."""
    if preprocessor.has_items:
        (folder / "items.json").write_text(json.dumps([None, *preprocessor.items.texts.to_pylist()]))
    if "users" in inputs:
        (folder / "users.json").write_text(json.dumps([None, *preprocessor.users.texts.to_pylist()]))
    encoders = manifest.get_input_encoders(preprocessor, inputs)
    if encoders:
        features = {group: manifest.describe_columns(encoder) for group, encoder in encoders.items()}
        (folder / "features.json").write_text(json.dumps(features))
