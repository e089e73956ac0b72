"""The usual history of objects, read in a tenth of the time that the log reader takes.

It gives the same events, and takes only entries in which that reader has nothing to merge, drop, note or refuse.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from nextlike.data.events import NO_TIME, SECOND, Events
from nextlike.data.fields import Array
from nextlike.ingest.data_kind import LOG
from nextlike.ingest.labels.rules import RatingRule
from nextlike.ingest.schema import Schema
from nextlike.ingest.vocabulary import Vocabulary
from nextlike.parsing import names
from nextlike.parsing.cell_errors import BadCell
from nextlike.parsing.groups import mark_changes
from nextlike.parsing.table import TEXT
from nextlike.parsing.times import read_times

_KEYS = {"item", "rating", "time", "quantity"}
_LARGEST_NUMBER = 1e6  # of a rating or a quantity


def read_plain_entries(entries: Any, schema: Schema, items: Vocabulary, past: Events) -> Events | None:
    """The events that are to follow `past`, or None if the entries need the log reader."""
    columns = _split_columns(entries)
    if columns is None or not _is_plain_log(schema, past):
        return None
    item = items.codes(columns["item"])
    time = _read_times(columns["time"], schema) if "time" in columns else _number_rows(len(item), schema)
    ratings = _read_ratings(columns["rating"], schema) if "rating" in columns else {}
    quantities = _read_quantities(columns["quantity"], schema) if "quantity" in columns else {}
    if time is None or ratings is None or quantities is None or not item.all():
        return None
    if ratings and schema.one_rating_a_pair and len(set(item.tolist())) < len(item):
        return None

    basket = np.arange(len(item))
    given = {"time": time, **ratings, **quantities}
    if "time" in columns:
        order = np.lexsort((item, time))
        item, given = item[order], {name: column[order] for name, column in given.items()}
        if not mark_changes(given["time"], item).all():
            return None
        basket = mark_changes(given["time"]).cumsum() - 1
    elif len(past):
        del given["time"]  # row numbers are not on the stored events' scale
    return Events.build(1, np.zeros(len(item)), item, basket=basket, **given)


def _split_columns(entries: Any) -> dict[str, list[Any]] | None:
    """The values by key, if all entries are dicts with the same keys: an id's, and at least one more."""
    if type(entries) is not list or set(map(type, entries)) != {dict}:
        return None
    keys = entries[0].keys()
    if not {"item"} < keys <= _KEYS or any(entry.keys() != keys for entry in entries):
        return None
    columns = {key: [entry[key] for entry in entries] for key in keys}
    return columns if _has_types(columns["item"], int, str) else None


def _has_types(values: list[Any], *types: type) -> bool:
    return set(map(type, values)).issubset(types)


def _is_plain_log(schema: Schema, past: Events) -> bool:
    has_features = past.context.layout.slots or past.details.layout.slots
    return schema.roles.kind == LOG and not (has_features or schema.has_event_types or schema.roles.clicked)


def _number_rows(count: int, schema: Schema) -> Array:
    return np.arange(count) * SECOND if schema.file_order or schema.clock.columns else np.full(count, NO_TIME)


def _read_times(values: list[Any], schema: Schema) -> Array | None:
    if not schema.clock.columns or not _has_types(values, int, str):
        return None
    try:
        time = read_times(pa.array([str(value).strip() for value in values], TEXT), schema.clock.instant_format)
    except (BadCell, UnicodeError):
        return None
    return None if NO_TIME in time else time


def _read_numbers(values: list[Any]) -> Array | None:
    is_plain = _has_types(values, int, float) and all(abs(value) < _LARGEST_NUMBER for value in values)
    return np.array(values, float) if is_plain else None


def _read_ratings(values: list[Any], schema: Schema) -> dict[str, Array] | None:
    rule, ratings = schema.rule, _read_numbers(values)
    if ratings is None or not isinstance(rule, RatingRule) or rule.column in names.EVENT or not schema.has_like:
        return None
    if rule.unrated is not None or rule.mark_unseen(ratings).any() or rule.mark_outside(ratings).any():
        return None
    reactions = rule.react(ratings)
    return {"level": reactions.level, "grade": reactions.grade, "liked": reactions.liked, "label": reactions.liked}


def _read_quantities(values: list[Any], schema: Schema) -> dict[str, Array] | None:
    quantities = _read_numbers(values)
    if quantities is None or not schema.roles.strength:
        return None
    strength = quantities.astype(np.float32)
    return {"strength": strength} if strength.min() > 0 else None
