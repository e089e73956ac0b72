"""What a model holds, for a person to look through: the kind of its log, its items' columns, and a user's events."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.api.frame_notes import with_notes
from nextlike.api.isolation import isolate
from nextlike.api.recommender import Recommender
from nextlike.data.events import LEVELS, Events, Kind
from nextlike.data.fields import Array
from nextlike.data.time_counts import YEAR
from nextlike.ingest.catalogue.scales import split_entries
from nextlike.ingest.labels.rules import RatingRule, WordRule
from nextlike.ingest.schema import Schema
from nextlike.ingest.verbs import is_order_log
from nextlike.parsing.numbers import is_numeric
from nextlike.sources.formats.results import make_frame

MOST_COLUMNS = 40
MOST_CELL_LENGTH = 200
MOST_EXAMPLES = 100  # of a column's values
SAMPLED_ITEMS = 2_000  # the examples come from the most popular items


@isolate
def describe_log(model: Recommender) -> dict[str, Any]:
    """What kind of log the model learned from, and what a history's entries and a rule's conditions can say."""
    parts = model._parts
    parts.policy.require_log("show lists in the console")
    preprocessor, _, ranker = parts
    schema = preprocessor.schema
    popular = np.argsort(-ranker.statistics.item_counts, kind="stable")[:SAMPLED_ITEMS]
    columns = [_describe_column(name, _take_cells(cells, popular)) for name, cells in _list_columns(model)]
    return {
        "orders": is_order_log(schema),
        "repeats": bool(ranker.model.sizes.repeats),
        "dates": preprocessor.calendar,
        "has_users": len(preprocessor.users) > 1,
        "ratings": schema.rule.steps if isinstance(schema.rule, RatingRule) and schema.has_ratings else [],
        "event_types": schema.rule.values if isinstance(schema.rule, WordRule) else [],
        "columns": columns,
        "rules": preprocessor.rules,
    }


@isolate
def describe_items(model: Recommender, items: Sequence[str]) -> list[dict[str, Any]]:
    """For each id as it was given: whether the model knows it, and its title, events, stock and columns."""
    model._parts.policy.require_log("describe its items")
    preprocessor, _, ranker = model._parts
    codes = preprocessor.items.codes(list(items))
    titles = preprocessor.titles(codes)
    sold_out = None if model._live is None else model._live.sold_out
    columns = {name: _take_cells(cells, codes).to_pylist() for name, cells in _list_columns(model)}
    return [
        {
            "item": item,
            "known": bool(ranker.known[code]),
            "title": None if titles is None else titles[row],
            "events": int(ranker.statistics.item_counts[code]),
            "sold_out": bool(code and sold_out is not None and sold_out[code]),
            "columns": {name: cells[row] for name, cells in columns.items() if cells[row] is not None},
        }
        for row, (item, code) in enumerate(zip(items, codes, strict=True))
    ]


@isolate
def knows_user(model: Recommender, user: str) -> bool:
    """A server's store knows new users too, and those who have been deleted since the model was saved."""
    if model._live is None:
        return model.stored_users([user]) != [None]
    _, unknown = model._live.select_users([user])
    return not unknown


@with_notes
@isolate
def list_events(model: Recommender, user: str) -> pd.DataFrame:
    """A user's events, newest first. They are those that `recommend` reads, so a server's live ones are among them."""
    model._parts.policy.require_log("list a user's events")
    preprocessor = model._parts.preprocessor
    schema = preprocessor.schema
    events = model._for_inference.find_query_users([user]).select_one(schema).events
    happened = ~np.isin(events.kind, [Kind.SHOWN, Kind.CANCELLED])
    events = events[np.flatnonzero(happened)[::-1]]
    columns = {"item": preprocessor.items.ids(events.item), "returned": events.kind == Kind.RETURNED}
    return make_frame(columns | _describe_events(events, schema))


def _describe_events(events: Events, schema: Schema) -> dict[str, Array]:
    """Those of `time`, `rating`, `event` and `quantity` that the log has."""
    columns: dict[str, Array] = {}
    if schema.clock.calendar:
        texts = np.datetime_as_string(events.time.astype("datetime64[us]"), unit="s", timezone="UTC")
        is_dated = (events.time > YEAR) | ((events.time < 0) & (texts != "NaT"))  # row numbers fall in 1970
        columns["time"] = np.where(is_dated, texts.astype(object), np.array(None))
    if isinstance(schema.rule, RatingRule) and schema.has_ratings:
        columns["rating"] = _round_to_written(events.grade)
    if isinstance(schema.rule, WordRule):
        values = schema.rule.values[: LEVELS - 2]  # the last level is shared
        names = np.full(LEVELS, None, object)
        names[1 : len(values) + 1] = values
        columns["event"] = names[events.level]
    if schema.roles.strength:
        columns["quantity"] = _round_to_written(np.abs(events.strength))
    return columns


def _round_to_written(numbers: Array) -> Array:
    """As float64, a float32 4.1 would read 4.099999904."""
    return numbers.astype(str).astype(np.float64)


def _list_columns(model: Recommender) -> list[tuple[str, pa.Array]]:
    """The items' columns, less their titles."""
    preprocessor = model._parts.preprocessor
    titles = preprocessor.catalogue.titles
    columns = [
        (name, cells)
        for name, cells in preprocessor.catalogue.attributes.items()
        if name != preprocessor.schema.roles.title and cells != titles
    ]
    return columns[:MOST_COLUMNS]


def _take_cells(cells: pa.Array, codes: Array) -> pa.Array:
    """Items that came after the column have no cell."""
    taken = cells.take(pa.array(codes, mask=codes >= len(cells)))
    return pc.utf8_slice_codeunits(taken, 0, MOST_CELL_LENGTH)


def _describe_column(name: str, cells: pa.Array) -> dict[str, Any]:
    entries, _ = split_entries(cells.fill_null(""))
    numeric = bool(len(entries)) and is_numeric(entries)
    counts = pd.Series(entries.to_pylist(), dtype=object).value_counts()
    recurring = [] if numeric else counts.index[counts > 1].tolist()
    return {"name": name, "numeric": numeric, "examples": sorted(recurring[:MOST_EXAMPLES])}
