"""What a caller in another language has to know, as JSON."""

from dataclasses import fields
from typing import Any

import numpy as np
import pyarrow as pa

from nextlike.data.events import Kind
from nextlike.export.inputs import Input
from nextlike.ingest.features.encoder import FeatureEncoder
from nextlike.ingest.labels.rules import WordRule
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.models.base import LIKE, NEXT
from nextlike.ranking.ranker import Ranker

PORTABLE_KINDS = ("number", "category", "list", "date")  # the columns that example.py can encode


def describe_model(preprocessor: Preprocessor, ranker: Ranker, inputs: dict[str, Input]) -> dict[str, Any]:
    """The entries of manifest.json that depend on the model."""
    model, rule = ranker.model, preprocessor.schema.rule
    manifest: dict[str, Any] = {"inputs": {name: each._asdict() for name, each in inputs.items()}}
    if model.reads_history:
        manifest |= {"window": model.settings.window, "ordered": model.sizes.ordered}
    if NEXT in model.learns:
        manifest["seen"] = ranker.default_seen
        manifest["orders_by_like"] = model.orders_by_like
    if LIKE in model.learns:
        slope, intercept = ranker.calibration
        manifest["calibration"] = {"slope": slope, "intercept": intercept}
    if rule is not None:
        values = rule.values if isinstance(rule, WordRule) else [f"{step:g}" for step in rule.steps]
        levels = {value: level for level, value in enumerate(values, 1)}
        manifest |= {"like_rule": {"column": rule.column, "rule": str(rule)}, "levels": levels}
    if "kinds" in inputs:
        manifest["kinds"] = {kind.name.lower(): kind.value for kind in Kind}
    return manifest


def get_input_encoders(preprocessor: Preprocessor, inputs: dict[str, Input]) -> dict[str, FeatureEncoder]:
    """The feature encoders whose tokens the caller gives."""
    return {group: encoder for group, encoder in preprocessor.schema.encoders.items() if f"{group}_tokens" in inputs}


def describe_columns(encoder: FeatureEncoder) -> list[dict[str, Any]]:
    """What example.py needs to encode each column."""
    descriptions = []
    first_slot = first_token = 0
    for column in encoder.columns:
        coder = column.coder
        description = {
            "name": column.name,
            "kind": coder.kind,
            "first_slot": first_slot,
            "slots": coder.slots,
            "first_token": first_token,
            "had_missing": column.had_missing,
        }
        if coder.kind in PORTABLE_KINDS:
            description |= {field.name: _to_json_value(getattr(coder, field.name)) for field in fields(coder)}
        descriptions.append(description)
        first_slot += coder.slots
        first_token += coder.tokens
    return descriptions


def _to_json_value(value: Any) -> Any:
    if isinstance(value, pa.Array):
        return value.to_pylist()
    if isinstance(value, np.ndarray):
        return value.tolist()
    return value
