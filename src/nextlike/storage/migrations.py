"""Bring what an older model file holds up to today's format, so that the model answers as it did.

A key or a setting that was only added needs no migration: `older=` in its declaration gives older files' value.
"""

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

# Format 1 saved these by position. They are written out, since today's lists may change.
FORMAT_1_RELATIONS = ("around", "after", "before", "next")
FORMAT_1_TRENDS = ("popularity", "short_term", "long_term")
FORMAT_1_REPEATS = (
    "count",
    "user_baskets",
    "count_few_baskets",
    "count_many_baskets",
    "count_60_days",
    "baskets_since_last",
    "days_since_last",
    "days_since_first",
    "strength",
    "loyalty",
    "returned",
    "followed_up",
)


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

    _migrate_preprocessor(description, arrays)
    _migrate_histories(description, arrays)
    _migrate_signals(arrays)
    _move(arrays, "statistics.reception", "statistics.target_encoding")
    _move(arrays, "digests", "user_states")
    if "user_states" not in arrays:
        description["user_states"] = None


def _migrate_preprocessor(description: dict[str, Any], arrays: Arrays) -> None:
    """Format 1 calls it "codec", and names some arrays otherwise than by their path."""
    preprocessor = description["preprocessor"] = description.pop("codec")
    for ids in ("users", "items"):
        preprocessor[ids] = {"integers": preprocessor.pop(f"integer_{ids}")}
        _move(arrays, f"codec.{ids}", f"preprocessor.{ids}.texts")
    _move(arrays, "codec.ledger", "preprocessor.dedup")

    catalogue = preprocessor["catalogue"]
    if not catalogue.pop("titles"):
        catalogue["titles"] = None
    _move(arrays, "codec.catalogue.titles", "preprocessor.catalogue.titles")
    for index, name in enumerate(catalogue["attributes"]):
        _move(arrays, f"codec.catalogue.attribute{index}", f"preprocessor.catalogue.attributes.{name}")
    catalogue["attributes"] = {name: {} for name in catalogue["attributes"]}

    for group, encoder in preprocessor["schema"]["encoders"].items():
        for index, column in enumerate(encoder["columns"]):
            column["coder"]["kind"] = column.pop("kind")
            coder_path = f"preprocessor.schema.encoders.{group}.columns.{index}.coder"
            _move(arrays, f"codec.schema.{group}.{index}", coder_path)

    rule = preprocessor["schema"]["rule"]
    if rule and rule["form"] == "rating":
        rule["kind"] = "rating rule"
        rule["scale"] = rating_scale(rule["column"], rule["operands"], rule["steps"][0], rule["steps"][-1])
    elif rule:
        rule["kind"] = "word rule"


def _migrate_histories(description: dict[str, Any], arrays: Arrays) -> None:
    """Format 1 keeps the events' and the users' arrays together under "users", with no description."""
    _move(arrays, "users.codes", "histories.codes")
    _move(arrays, "users.fields", "histories.fields")
    _move(arrays, "users", "histories.events")
    sizes = description["ranker"]["sizes"]
    description["histories"] = {
        "events": {
            "users": len(arrays["histories.codes"]),
            "context": {"layout": sizes["context"]},
            "details": {"layout": sizes["details"]},
        },
        "fields": {"layout": sizes["user_fields"]},
    }


def _migrate_signals(arrays: Arrays) -> None:
    """Replace a format-1 file's "memory" and "blend" arrays with today's, in place."""
    if "blend.weights" not in arrays:
        return
    ordered = np.asarray("memory.1.data" in arrays)
    arrays["signals.cooccurrence.ordered"] = ordered
    for number, relation in enumerate(FORMAT_1_RELATIONS):
        _move(arrays, f"memory.{number}", f"signals.cooccurrence.{relation}")
    for name, values in zip(FORMAT_1_TRENDS, arrays.pop("memory.item_signals"), strict=True):
        arrays[f"signals.trend.{name}"] = values
    arrays["signals.repeats.loyalty"] = arrays.pop("memory.loyalty")
    arrays["signals.repeats.ordered"] = ordered

    linear = ["network"]
    linear += [f"cooccurrence.{name}" for name in FORMAT_1_RELATIONS]
    linear += [f"trend.{name}" for name in FORMAT_1_TRENDS]
    inputs = [f"repeats.{name}" for name in FORMAT_1_REPEATS] + linear
    for group, names, columns in (
        ("weight", linear, arrays.pop("blend.weights")),
        ("repeat_linear", inputs, arrays.pop("blend.own_linear.weight")[0]),
        ("repeat_hidden", inputs, arrays.pop("blend.own_hidden.weight").T),
    ):
        arrays |= {f"blend.{group}.{name}": np.array(column) for name, column in zip(names, columns, strict=True)}
    arrays["blend.repeat_bias"] = arrays.pop("blend.own_linear.bias")
    arrays["blend.repeat_hidden_bias"] = arrays.pop("blend.own_hidden.bias")
    arrays["blend.repeat_output"] = arrays.pop("blend.own_out.weight")


def _move(arrays: Arrays, old_path: str, new_path: str) -> None:
    """Rename the array at `old_path`, or all the arrays under it."""
    for name in list(arrays):
        if name == old_path or name.startswith(f"{old_path}."):
            arrays[new_path + name.removeprefix(old_path)] = arrays.pop(name)
