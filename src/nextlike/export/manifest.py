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


def described(preprocessor: Preprocessor, ranker: Ranker, inputs: dict[str, Input]) -> dict[str, Any]:
    model, rule = ranker.model, preprocessor.schema.rule
    manifest: dict[str, Any] = {"inputs": {name: each._asdict() for name, each in inputs.items()}}
    if model.reads_history:
        manifest |= {"window": model.settings.window, "ordered": model.sizes.ordered}
    if NEXT in model.learns:
        manifest["seen"] = ranker.default_seen
    if LIKE in model.learns:
        manifest["calibration"] = dict(zip(("slope", "intercept"), ranker.calibration, strict=True))
    if rule is not None:
        values = rule.values if isinstance(rule, WordRule) else [f"{step:g}" for step in rule.steps]
        levels = {value: level for level, value in enumerate(values, 1)}
        manifest |= {"like_rule": {"column": rule.column, "rule": str(rule)}, "levels": levels}
    if "kinds" in inputs:
        manifest["kinds"] = {kind.name.lower(): kind.value for kind in Kind}
    return manifest


def encoders_for(preprocessor: Preprocessor, inputs: dict[str, Input]) -> dict[str, FeatureEncoder]:
    """Those whose tokens the caller gives."""
    return {group: encoder for group, encoder in preprocessor.schema.encoders.items() if f"{group}_tokens" in inputs}


def columns_of(encoder: FeatureEncoder) -> list[dict[str, Any]]:
    columns, slot, token = [], 0, 0
    for column in encoder.columns:
        coder = column.coder
        place = {"first_slot": slot, "slots": coder.slots, "first_token": token, "had_missing": column.had_missing}
        state = {field.name: _plain(getattr(coder, field.name)) for field in fields(coder)}
        columns.append(
            {"name": column.name, "kind": coder.kind} | place | (state if coder.kind in PORTABLE_KINDS else {})
        )
        slot, token = slot + coder.slots, token + coder.tokens
    return columns


def _plain(value: Any) -> Any:
    return (
        value.to_pylist() if isinstance(value, pa.Array) else value.tolist() if isinstance(value, np.ndarray) else value
    )
