"""Bring what an older model file holds up to today's format, so that the model answers as it did."""

from typing import Any

import numpy as np

from nextlike.ingest.labels.scale import rating_scale
from nextlike.ingest.packing import Arrays

_TRANSFORMERS = {"fatrec", "fatrec-paper", "sasrec", "cl4srec", "duorec", "bst"}
_SEQUENCE_MODELS = _TRANSFORMERS | {"gru4rec", "fmlp", "din", "dien"}

# The settings that format 1 lacks: the models that have them, and the values that describe a format-1 network.
# The values are written out, since a default may change.
FORMAT_1_SETTINGS: list[tuple[set[str], dict[str, Any]]] = [
    (_SEQUENCE_MODELS, {"reactions": True, "gaps": True}),
    (_TRANSFORMERS, {"norm_first": True}),
    ({"fatrec-paper"}, {"output_layers": 0}),
    ({"din", "dien", "bst"}, {"mlp": "80-40", "user_in_head": False}),
    ({"din"}, {"activation": "dice"}),
    ({"dien", "bst"}, {"activation": "relu"}),
    ({"bst"}, {"readout": "all"}),
    ({"arfm", "arfm-paper"}, {"hidden_sigmoid": False, "scalar_parts": False}),
]


def migrate(version: int, description: dict[str, Any], arrays: Arrays) -> None:
    """Change a file's contents in place, one format at a time.

    Args:
        version: The format that the file was written in.
        description: The file's description. Only a fitted model's is changed, not a checkpoint's or a cached run's.
        arrays: The file's arrays, by name.
    """
    if "ranker" not in description:
        return
    if version < 2:
        _migrate_from_format_1(description, arrays)


def _migrate_from_format_1(description: dict[str, Any], arrays: Arrays) -> None:
    model = description["evaluation"]["model"]
    for models, old_values in FORMAT_1_SETTINGS:
        if model in models:
            description["ranker"]["settings"].update(old_values)

    arrays["codec.ledger.lines"] = np.zeros((0, 5), np.int64)
    arrays["codec.ledger.forgotten"] = np.zeros((0, 3), np.int64)
    rule = description["codec"]["schema"]["rule"]
    if rule and rule["form"] == "rating":
        rule["scale"] = rating_scale(rule["column"], rule["operands"], rule["steps"][0], rule["steps"][-1])
