"""Which inputs a model's graph takes, and what each means."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from nextlike.ingest.labels.rules import RatingRule, WordRule
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.models.base import LIKE, NEXT, Model

EVENTS, ROWS = "events", "rows"  # the axes of any length: the history's events, and the candidates
Given = dict[str, Tensor]  # the value of each input


class Input(NamedTuple):
    type: str
    shape: tuple[str | int, ...]
    neutral: Any  # what stands for "not given"; None where there is no such value
    meaning: str

    def make_example(self) -> Tensor:
        """A value to trace with. The two axes differ in length, or the tracer would take them for one."""
        lengths: dict[str | int, int] = {EVENTS: 5, ROWS: 3}
        shape = [lengths.get(axis) or int(axis) for axis in self.shape]
        return torch.from_numpy(np.ones(shape, self.type))


AT = Input("float64", (), "NaN", "The time of the request, in Unix seconds. Give no later events.")


def list_inputs(preprocessor: Preprocessor, model: Model) -> dict[str, Input]:
    """The graph's inputs by name: only those that the training data had a column for."""
    inputs = _list_history_inputs(preprocessor) if model.reads_history else {}
    if NEXT in model.learns:
        inputs["k"] = Input("int64", (), 0, "The most items to list.")
    if LIKE in model.learns:
        if not model.reads_history and len(preprocessor.users) > 1:
            inputs["users"] = Input("int64", (ROWS,), 0, "Each row's user code.")
        if preprocessor.has_items:
            inputs["candidates"] = Input("int64", (ROWS,), 0, "Codes of the items to give a like for.")
        inputs |= _list_feature_inputs(preprocessor, "context", ROWS)
    return inputs


def pad_front(values: Tensor, fill: float = 0) -> Tensor:
    """With one more row in front, so that no operator meets an empty tensor."""
    return torch.cat([values.new_full((1, *values.shape[1:]), fill), values])


def _list_history_inputs(preprocessor: Preprocessor) -> dict[str, Input]:
    rule, roles = preprocessor.schema.rule, preprocessor.schema.roles
    inputs = {
        "items": Input("int64", (EVENTS,), 0, "The history's item codes, oldest first. Code 0 is skipped."),
        "baskets": Input("int64", (EVENTS,), None, "Neighbours with equal numbers are one basket. Else 0, 1, 2..."),
    }
    if preprocessor.ordered:
        inputs["times"] = Input("float64", (EVENTS,), "NaN", "Unix seconds, or the value of a counter.")
    if isinstance(rule, RatingRule):
        inputs["ratings"] = Input("float64", (EVENTS,), "NaN", f"The values of {rule.column}.")
    if isinstance(rule, WordRule):
        inputs["levels"] = Input("int64", (EVENTS,), 0, f"The level of each {rule.column}; -1 for an unlisted one.")
    if roles.clicked or (rule and rule.form == "events"):
        inputs["kinds"] = Input("int64", (EVENTS,), 0, "What each event is good for: see `kinds`.")
    if roles.strength:
        inputs["strengths"] = Input("float32", (EVENTS,), 1, f"The values of {roles.strength}. Below 0 is a return.")
    inputs |= _list_feature_inputs(preprocessor, "details", rows=EVENTS)
    inputs |= _list_feature_inputs(preprocessor, "user", rows=1)
    return inputs


def _list_feature_inputs(preprocessor: Preprocessor, group: str, rows: str | int) -> dict[str, Input]:
    encoder = preprocessor.schema.encoders.get(group)
    if encoder is None or not encoder.columns:
        return {}
    shape = (rows, sum(encoder.layout.slots))
    return {
        f"{group}_tokens": Input("int32", shape, 0, f"The {group} columns, encoded by features.json."),
        f"{group}_weights": Input("float32", shape, 0, "The weight of each of those tokens."),
    }
