"""`inspect`: what a model is, and what personal data it holds."""

from copy import deepcopy
from dataclasses import asdict
from typing import Any

from nextlike.api.parts import Parts
from nextlike.api.summary import Evaluation
from nextlike.parsing.findings import format_count, format_list
from nextlike.storage.model_file import FORMAT_VERSION


def describe_model(parts: Parts, evaluation: Evaluation, record: dict[str, Any]) -> dict[str, Any]:
    model = parts.ranker.model
    return {
        **evaluation,
        "format": FORMAT_VERSION,
        "tasks": sorted(model.learns),
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "histories": len(parts.histories.events) > 0,
        "privacy": _describe_personal_data(parts),
        "settings": asdict(model.settings),
        **({"rules": deepcopy(parts.preprocessor.rules)} if parts.preprocessor.rules else {}),
        **record,
    }


def _describe_personal_data(parts: Parts) -> str:
    preprocessor = parts.preprocessor
    event_count = len(parts.histories.events)
    if len(preprocessor.users) > 1 or event_count:
        histories = f" and histories ({format_count(event_count, 'event')})" if event_count else ""
        sentences = [f"The model file holds its users' ids{histories}: treat it as you treat the data."]
    else:
        sentences = ["The model file holds no histories."]
    if "row" in preprocessor.dedup.marks:
        sentences.append("It has hashes of the table's rows, which can confirm that a given row was in the data.")
    if parts.ranker.statistics.combinations is not None:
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
