"""A history given with a request: item ids, or objects that also say how each item was taken."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from nextlike.data.events import NO_TIME, UNKNOWN, Events
from nextlike.data.fields import Array, Fields
from nextlike.errors import NextlikeError
from nextlike.io import names
from nextlike.io.cells.times import parse_times
from nextlike.io.cells.values import blank_missing, to_numpy
from nextlike.io.findings import Finding, counted, listed, shortened
from nextlike.io.id_lists import as_id_list, is_flat_array, is_frame, is_nested
from nextlike.io.logs.owners import ids_in
from nextlike.io.logs.reader import LogReader, row_times
from nextlike.io.logs.roles import Roles
from nextlike.io.pieces import joined
from nextlike.io.reading import read_pieces
from nextlike.io.schema import Schema
from nextlike.io.table import TEXT, NoRows, Table
from nextlike.io.vocabulary import Vocabulary, as_texts

KEYS = ("item", "rating", "event", "time", "quantity", "basket")
_NAME = "the history"
_SHAPE = f"Give item ids, or objects with `item` and any of {', '.join(KEYS[1:])}."


@dataclass(frozen=True)
class History:
    events: Events  # all of user 0, oldest first, with baskets numbered from 0
    findings: list[Finding]


def read_history(history: Any, schema: Schema, items: Vocabulary, past: Events) -> History:
    """The events to put after `past`, which are a stored user's own, or none for a visitor."""
    entries = _list_entries(history)
    if not isinstance(entries, Table):
        return _read_ids(entries, items, past)
    columns = _used_columns(entries, schema)
    unused = [key for key in entries.columns if key not in columns]
    findings = [
        Finding("unused", f"the history's {key} is ignored: the model was fitted without one") for key in unused
    ]
    if list(columns) == ["item"]:
        read = _read_ids(columns["item"].to_pylist(), items, past)
    else:
        read = _read_objects(replace(entries, columns=columns), schema, items, follows_stored=len(past) > 0)
    return replace(read, findings=findings + read.findings)


def _list_entries(history: Any) -> Any:
    """Plain ids as they came, or else a table with a column for each key that has a value."""
    if is_frame(history):
        try:
            table = joined(read_pieces(history))
        except NoRows:
            return []
        return _checked(replace(table, name=_NAME))
    if isinstance(history, Mapping):
        history = [history]
    elif isinstance(history, pa.Array | pa.ChunkedArray):
        history = history.to_pylist()
    elif isinstance(history, Iterable) and not isinstance(history, str) and not is_flat_array(history):
        history = list(history)
    if isinstance(history, list) and any(issubclass(kind, Mapping) for kind in set(map(type, history))):
        return _tabulate(history)
    return as_id_list(history, "history", _SHAPE)


def _tabulate(entries: list[Any]) -> Table:
    objects = [entry if isinstance(entry, Mapping) else {"item": entry} for entry in entries]
    for number, entry in enumerate(objects, 1):
        for key, value in entry.items():
            if key not in KEYS:
                raise NextlikeError(f"Entry {number} of the history has the key {shortened(str(key))}. {_SHAPE}")
            if is_nested(value):
                raise NextlikeError(f"Entry {number} of the history has several values for its {key}. {_SHAPE}")
    columns = {key: as_texts([entry.get(key) for entry in objects]) for key in KEYS}
    return _checked(Table(_NAME, columns, True, lambda row: f"entry {row + 1}"))


def _checked(table: Table) -> Table:
    unknown = [name for name in table.columns if name not in KEYS]
    if unknown or "item" not in table.columns:
        raise NextlikeError(
            f"The history has the columns {listed(table.columns)}. Give it `item` and any of {', '.join(KEYS[1:])}; "
            "or give a log, under its own names, as `events`."
        )
    itemless = to_numpy(table.columns["item"].is_null())
    if itemless.any():
        raise NextlikeError(f"Entry {itemless.argmax() + 1} of the history has no item. {_SHAPE}")
    filled = {key: column for key, column in table.columns.items() if blank_missing(column).null_count < len(column)}
    return replace(table, columns={"item": table.columns["item"]} | filled)


def _used_columns(table: Table, schema: Schema) -> dict[str, pa.Array]:
    """Those that the model has a use for."""
    roles = _roles_by_key(table, schema)
    details = [name.casefold() for name in schema.roles.details]
    used = {"item", roles.label, roles.clicked, roles.strength, roles.basket, *roles.time, *details}
    return {key: column for key, column in table.columns.items() if key in used}


def _roles_by_key(table: Table, schema: Schema) -> Roles:
    """The training data's roles, filled by the history's keys."""
    roles, rule = schema.roles, schema.rule
    label = None
    if rule is not None:
        label = "event" if schema.has_event_types or rule.column in names.EVENT else "rating"
        # Two words, such as like and dislike, are as much event types as ratings.
        if rule.form == "classes" and label not in table.columns:
            label = "event" if label == "rating" else "rating"
    return replace(
        roles,
        has_header=True,
        user="user",
        item="item",
        label=label,
        clicked=label if roles.clicked and roles.clicked == roles.label else None,
        strength="quantity" if roles.strength else None,
        basket="basket",
        session="user" if roles.session and roles.session == roles.user else None,
        time=["time"] if schema.clock.columns else [],
    )


def _read_ids(ids: Any, items: Vocabulary, past: Events) -> History:
    codes = items.codes(ids)
    unknown = [] if codes.all() else [each for each, code in zip(ids, codes, strict=True) if code == UNKNOWN]
    codes = codes[codes != UNKNOWN]
    blank = {group: Fields.blank(len(codes), getattr(past, group).layout) for group in ("context", "details")}
    return History(Events.build(1, np.zeros(len(codes)), codes, **blank), _about_unknown(unknown))


def _read_objects(table: Table, schema: Schema, items: Vocabulary, follows_stored: bool) -> History:
    """By the rules of a later log, as if the entries were the rows of one user."""
    roles = _roles_by_key(table, schema)
    rule = schema.rule and replace(schema.rule, column=roles.label or "")
    table = replace(table, columns=table.columns | {"user": pa.repeat(pa.scalar("visitor", TEXT), len(table))})
    time = None
    if "time" in table.columns:
        time = _read_times(table, schema)
    elif schema.file_order or schema.clock.columns:
        time = row_times(table)
    reader = LogReader(table, replace(schema, roles=roles, rule=rule), time)
    # With vocabularies of its own, a request does not pay for extending those of a large model.
    reading, rows = reader.read(Vocabulary(), Vocabulary())
    codes = np.append(UNKNOWN, items.codes(reading.items.texts)).astype(np.int32)[reading.events.item]
    events = replace(reading.events, users=1, user=np.zeros(len(rows), np.int32), item=codes)
    events = schema.with_fields(events, table, rows)
    if follows_stored and "time" not in table.columns:
        events = replace(events, time=np.full(len(rows), NO_TIME))  # row numbers are not on the stored events' scale
    unknown = table.columns["item"].take(np.sort(rows[codes == UNKNOWN])).to_pylist()
    return History(events[codes != UNKNOWN], reading.findings + _about_unknown(unknown))


def _read_times(table: Table, schema: Schema) -> Array:
    """An entry with no time comes just after the timed entry before it, or else just before the first."""
    time = parse_times(table, "time", schema.clock.instant_format)
    timed = time != NO_TIME
    row = np.arange(len(time))
    neighbour = np.maximum.accumulate(np.where(timed, row, timed.argmax()))
    basket = ids_in(table, "basket").index
    timed_by_basket = (basket >= 0) & np.isin(basket, basket[timed])  # the reader gives these their basket's time
    return np.where(timed | timed_by_basket, time, time[neighbour] + (row - neighbour))


def _about_unknown(ids: list[Any]) -> list[Finding]:
    if not ids:
        return []
    return [Finding("unknown", f"{counted(len(ids), 'unknown item')} left out of the history: {listed(ids, 5)}")]
