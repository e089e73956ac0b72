"""A history given with a request: item ids, or objects that also say how each item was taken."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from nextlike.data.events import NO_TIME, UNKNOWN, Events, Kind
from nextlike.data.fields import Array, Fields
from nextlike.errors import NextlikeError
from nextlike.ingest.id_lists import as_id_list, is_flat_array, is_nested
from nextlike.ingest.logs.batches import RowBatch
from nextlike.ingest.logs.funnels import join_funnels
from nextlike.ingest.logs.owners import read_ids
from nextlike.ingest.logs.ratings import find_replaced_ratings
from nextlike.ingest.logs.reader import read_batch
from nextlike.ingest.logs.returns import undo_returned_purchases
from nextlike.ingest.plain_entries import read_plain_entries
from nextlike.ingest.schema import Schema
from nextlike.ingest.vocabulary import Vocabulary, as_texts
from nextlike.parsing import names
from nextlike.parsing.findings import Finding, format_count, format_list, quote_short
from nextlike.parsing.table import TEXT, NoRows, Table
from nextlike.parsing.times import parse_times
from nextlike.parsing.values import blank_missing, to_numpy
from nextlike.sources.pieces import join_pieces
from nextlike.sources.reading import is_source_object, read_pieces

KEYS = ("item", "rating", "event", "time", "quantity", "basket")
_NAME = "the history"
_SHAPE = f"Give item ids, or objects with `item` and any of {', '.join(KEYS[1:])}."


@dataclass(frozen=True)
class History:
    events: Events  # all of user 0, oldest first
    findings: list[Finding]
    has_times: bool = False  # whether the entries state their times
    has_row_times: bool = False  # whether row numbers stand in for the times of `events`


def read_history(history: Any, schema: Schema, items: Vocabulary, past: Events, until: int = NO_TIME) -> History:
    """Read a request's history, and append it to the user's stored events.

    Args:
        history: Item ids, objects with the `KEYS`, or a frame with those columns.
        schema: The training data's, by which ratings, event types and times are read.
        items: The model's items. Others are left out, with a finding.
        past: A stored user's events, or none for a visitor.
        until: Entries after this time are left out. NO_TIME keeps all.
    """
    plain = read_plain_entries(history, schema, items, past)
    if plain is not None and (until == NO_TIME or "time" not in history[0] or plain.time[-1] <= until):
        return _join(past, plain, schema, [], has_times="time" in history[0])
    entries = _list_entries(history)
    if not isinstance(entries, Table):
        added, findings = _read_plain_ids(entries, items, past)
        return History(_append(past, added), findings)
    columns = select_used_columns(entries, schema)
    unused = [key for key in entries.columns if key not in columns]
    ignored = [Finding("unused", f"the history's {key} is ignored: the model was fitted without one") for key in unused]
    if list(columns) == ["item"]:
        added, findings = _read_plain_ids(columns["item"].to_pylist(), items, past)
        return History(_append(past, added), ignored + findings)
    entries = replace(entries, columns=columns)
    time = None
    if "time" in columns:
        time, stated_time = _read_times(entries, schema)
        kept = np.arange(len(time)) if until == NO_TIME else np.flatnonzero(stated_time <= until)
        if not len(kept):
            return History(past, ignored)
        entries, time = entries.only(kept), time[kept]
    added, findings = _read_objects(entries, time, schema, items, follows_stored=len(past) > 0)
    return _join(past, added, schema, ignored + findings, has_times=time is not None)


def _join(past: Events, added: Events, schema: Schema, findings: list[Finding], *, has_times: bool) -> History:
    events = _revise_past(past, added, schema) if len(past) else added
    return History(events, findings, has_times, has_row_times=not has_times and not len(past))


def _append(past: Events, added: Events) -> Events:
    if not len(past):
        return added
    first_basket = past.basket.max(initial=0) + 1
    return past.followed_by(replace(added, basket=first_basket + added.basket))


def _revise_past(past: Events, added: Events, schema: Schema) -> Events:
    """As in an update, a new rating replaces the old one, a return undoes a purchase, and a funnel goes on."""
    events = _append(past, added)
    if schema.one_rating_a_pair:
        rated = events.taken & (events.level > 0)
        events = events[~find_replaced_ratings(events.user, events.item, np.arange(len(events)), rated)]
    if not schema.has_funnels:
        kind = np.where(events.kind == Kind.UNDONE, Kind.TAKEN, events.kind).astype(np.int8)
        return undo_returned_purchases(replace(events, kind=kind))
    # A history names no session, so only its times can show that it continues the stored one.
    sessions_by_gap = schema.clock.calendar and schema.roles.session is None
    if sessions_by_gap and added.level.any() and (added.time >= past.time.max()).all():
        events, _ = join_funnels(events, np.full(len(events), -1), by_gap=True, revisits=schema.revisits_are_targets)
    return events


def _list_entries(history: Any) -> Any:
    """Plain ids as they came, or else a table with a column for each key that has a value."""
    if is_source_object(history):
        try:
            table = join_pieces(read_pieces(history))
        except NoRows:
            return []
        return _check_entries(replace(table, name=_NAME))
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
                raise NextlikeError(f"Entry {number} of the history has the key {quote_short(str(key))}. {_SHAPE}")
            if is_nested(value):
                raise NextlikeError(f"Entry {number} of the history has several values for its {key}. {_SHAPE}")
    given = {"item"}.union(*objects)
    columns = {key: as_texts([entry.get(key) for entry in objects]) for key in KEYS if key in given}
    return _check_entries(Table(_NAME, columns, True, lambda row: f"entry {row + 1}"))


def _check_entries(table: Table) -> Table:
    unknown = [name for name in table.columns if name not in KEYS]
    if unknown or "item" not in table.columns:
        raise NextlikeError(
            f"The history has the columns {format_list(table.columns)}. "
            f"Give it `item` and any of {', '.join(KEYS[1:])}; "
            "or give a log, under its own names, as `events`."
        )
    itemless = to_numpy(table.columns["item"].is_null())
    if itemless.any():
        raise NextlikeError(f"Entry {itemless.argmax() + 1} of the history has no item. {_SHAPE}")
    filled = {key: column for key, column in table.columns.items() if blank_missing(column).null_count < len(column)}
    return replace(table, columns={"item": table.columns["item"]} | filled)


def select_used_columns(table: Table, schema: Schema) -> dict[str, pa.Array]:
    """The columns that the model has a use for."""
    used = {"item", "basket", _find_label_key(table, schema), *(name.casefold() for name in schema.roles.details)}
    if schema.roles.strength:
        used.add("quantity")
    if schema.clock.columns:
        used.add("time")
    return {key: column for key, column in table.columns.items() if key in used}


def _find_label_key(table: Table, schema: Schema) -> str | None:
    """The key that stands for the training data's label column."""
    if schema.rule is None:
        return None
    is_event = schema.has_event_types or schema.rule.column in names.EVENT
    key, other = ("event", "rating") if is_event else ("rating", "event")
    # Two words, such as like and dislike, are as much event types as ratings.
    return other if schema.rule.form == "classes" and key not in table.columns else key


def as_log(table: Table, schema: Schema) -> tuple[Table, Schema]:
    """The entries as the rows of one user, and the schema that finds their columns."""
    columns = table.columns | {"user": pa.repeat(pa.scalar("visitor", TEXT), len(table))}
    label = _find_label_key(table, schema)
    if schema.rule is not None and label in columns:
        columns[schema.rule.column] = columns[label]
    trained = schema.roles
    session = "user" if trained.session and trained.session == trained.user else None
    strength = "quantity" if trained.strength else None
    roles = replace(trained, user="user", item="item", basket="basket", session=session, strength=strength)
    return replace(table, columns=columns), replace(schema, roles=roles, guests=[])


def _read_plain_ids(ids: Any, items: Vocabulary, past: Events) -> tuple[Events, list[Finding]]:
    codes = items.codes(ids)
    unknown = [] if codes.all() else [each for each, code in zip(ids, codes, strict=True) if code == UNKNOWN]
    codes = codes[codes != UNKNOWN]
    blank = {group: Fields.blank(len(codes), getattr(past, group).layout) for group in ("context", "details")}
    return Events.build(1, np.zeros(len(codes)), codes, **blank), _report_unknown(unknown)


def _read_objects(
    table: Table, time: Array | None, schema: Schema, items: Vocabulary, follows_stored: bool
) -> tuple[Events, list[Finding]]:
    """By the rules of a later log, as if the entries were the rows of one user."""
    table, log_schema = as_log(table, schema)
    batch = RowBatch.whole(table)
    if time is None and (schema.file_order or schema.clock.columns):
        time = batch.row_times()
    # With vocabularies of its own, a request does not pay for extending those of a large model.
    parsed = read_batch(batch, log_schema, time)
    rows = parsed.rows
    model_codes = np.append(UNKNOWN, items.codes(parsed.items.texts)).astype(np.int32)
    codes = model_codes[parsed.events.item]
    events = replace(parsed.events, users=1, user=np.zeros(len(rows), np.int32), item=codes)
    if follows_stored and "time" not in table.columns:
        events = replace(events, time=np.full(len(rows), NO_TIME))  # row numbers are not on the stored events' scale
    unknown = table.columns["item"].take(np.sort(rows[codes == UNKNOWN])).to_pylist()
    return events[codes != UNKNOWN], parsed.findings + _report_unknown(unknown)


def _read_times(table: Table, schema: Schema) -> tuple[Array, Array]:
    """Each entry's time, and the stated time that it goes by.

    An entry with no time comes just after the timed entry before it, or else just before the first.
    """
    time = parse_times(table, "time", schema.clock.instant_format)
    timed = time != NO_TIME
    row = np.arange(len(time))
    neighbour = np.maximum.accumulate(np.where(timed, row, timed.argmax()))
    basket = read_ids(table, "basket").index
    timed_by_basket = (basket >= 0) & np.isin(basket, basket[timed])  # the reader gives these their basket's time
    return np.where(timed | timed_by_basket, time, time[neighbour] + (row - neighbour)), time[neighbour]


def _report_unknown(ids: list[Any]) -> list[Finding]:
    if not ids:
        return []
    return [
        Finding("unknown", f"{format_count(len(ids), 'unknown item')} left out of the history: {format_list(ids, 5)}")
    ]
