"""Set a later file against a model's stored data, for `update` to merge and for `evaluate` to leave out."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nextlike.data.events import Events, spans
from nextlike.data.fields import Array
from nextlike.ingest.dataset import Dataset, shift_anonymous_users
from nextlike.ingest.hashing import hash_rows
from nextlike.ingest.logs.dedup import DedupIndex, fingerprint
from nextlike.ingest.logs.lines import UNKNOWN_LINES
from nextlike.ingest.logs.live_matching import LIVE_MARK
from nextlike.ingest.logs.matching import CombinedEvents
from nextlike.ingest.logs.parsed import ParsedBatch
from nextlike.ingest.roles.clock import Clock
from nextlike.ingest.schema import Schema
from nextlike.parsing.findings import Finding
from nextlike.parsing.table import Table

ADDED_MARK = "added"  # during an update with two sources: what the first one did to each event
_FLAGS = ("waiting", LIVE_MARK, ADDED_MARK)  # the marks that are 0 for a file's events


class LaterIndex(NamedTuple):
    dedup: DedupIndex  # of the later events
    applied: Array  # which of them are in rows that were applied before as a file


def index_later_file(parsed: ParsedBatch, stored: DedupIndex) -> LaterIndex:
    schema = parsed.schema
    dedup = parsed.build_dedup_index()
    if not (schema.guesses_overlap or (schema.has_ratings and not schema.tells_by_time)):
        return LaterIndex(dedup, np.zeros(len(parsed.events), bool))
    row_hashes = hash_rows(parsed.table, schema.roles.columns)
    applied_rows = stored.count_applied_rows(row_hashes)
    # The other rows may open the next file, as they do when each export covers the last two days.
    files = np.vstack([dedup.files, fingerprint(row_hashes[applied_rows:])])
    return LaterIndex(replace(dedup, files=files), parsed.rows < applied_rows)


def combine_events(stored: Dataset, parsed: ParsedBatch, later_dedup: DedupIndex, schema: Schema) -> CombinedEvents:
    """Put the stored and the later events end to end, with their user codes and their marks made to agree."""
    named = len(parsed.users)
    stored_events = shift_anonymous_users(stored.events, len(stored.preprocessor.users), named)
    later_events = shift_anonymous_users(parsed.events, named, stored_events.users)
    dedup = stored.preprocessor.dedup
    flags = {name: dedup.marks[name] for name in _FLAGS if name in dedup.marks}
    later_dedup = later_dedup.with_marks(**{name: np.zeros(len(later_events), flags[name].dtype) for name in flags})
    if "lines" in later_dedup.marks and "lines" not in dedup.marks:  # format 1 kept none
        dedup = dedup.with_marks(lines=np.full(len(stored_events), UNKNOWN_LINES))
    return CombinedEvents(schema, stored_events, later_events, dedup.followed_by(later_dedup), named)


def find_known_events(stored: Dataset, parsed: ParsedBatch) -> tuple[Array, list[Finding]]:
    """Which of a later log's events `update` would not count as new, and what had to be assumed to tell.

    Columns that the file lacks are not compared.
    """
    later = index_later_file(parsed, stored.preprocessor.dedup)
    schema = _drop_absent_roles(parsed.schema, parsed.table)
    if not schema.guesses_overlap:  # which needs statistics of all stored events
        stored = _select_histories(stored, parsed.events)
    if not len(stored.events):
        return later.applied, []
    id_columns = {"order": schema.roles.basket, "session": schema.roles.session}
    marks = {name: later.dedup.marks[name] for name, column in id_columns.items() if column}
    match, findings = combine_events(stored, parsed, DedupIndex(marks), schema).match(later.applied)
    return later.applied | (match >= 0), findings


def _drop_absent_roles(schema: Schema, table: Table) -> Schema:
    for role in ("basket", "session", "strength", "clicked"):
        if getattr(schema.roles, role) not in table.columns:
            schema = replace(schema, roles=replace(schema.roles, **{role: None}))  # type: ignore[arg-type]
    if schema.roles.label not in table.columns:
        schema = replace(schema, rule=None)
    if any(name not in table.columns for name in schema.clock.columns):
        schema = replace(schema, clock=Clock())
    return schema


def _select_histories(stored: Dataset, later: Events) -> Dataset:
    """Only the events of the named users that `later` has, so that a small file copies little of a large log."""
    users = np.unique(later.user[later.user < len(stored.preprocessor.users)])
    rows, _ = spans(stored.events.offsets[users], stored.events.offsets[users + 1])
    preprocessor = replace(stored.preprocessor, dedup=stored.preprocessor.dedup.select(rows))
    return replace(stored, preprocessor=preprocessor, events=stored.events[rows])
