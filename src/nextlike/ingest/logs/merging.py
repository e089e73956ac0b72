"""Merge a later file's events into the stored ones, as if all had come in one file."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from nextlike.data.events import NO_TIME, Events, Kind
from nextlike.data.fields import Array
from nextlike.ingest.hashing import hash_columns
from nextlike.ingest.logs.dedup import DedupIndex
from nextlike.ingest.logs.funnels import join_funnels
from nextlike.ingest.logs.lines import UNKNOWN_LINES, join_line_tables, list_lines, sum_lines, unite_lines
from nextlike.ingest.logs.matching import CombinedEvents
from nextlike.ingest.logs.ordering import argsort_events, number_baskets
from nextlike.ingest.logs.ratings import find_replaced_ratings
from nextlike.ingest.logs.returns import undo_returned_purchases
from nextlike.parsing.findings import Finding, format_count


class Merged(NamedTuple):
    events: Events
    dedup: DedupIndex
    new: Array  # which events were not stored before
    revised: Array  # which stored ones have changed
    findings: list[Finding]


def merge_events(combined: CombinedEvents, applied: Array, *, all_new: bool = False) -> Merged:
    """Keep one of each matching pair, and apply the log's rules to the whole. Changes `combined` in place.

    `applied` says which later events are in a file that was applied before. `all_new` takes none for a copy.
    """
    schema, stored = combined.schema, combined.stored
    match, findings = (np.full(len(applied), -1), []) if all_new else combined.match(applied)
    lines = _OrderLines(combined)

    # For each event of the result, two positions in `combined`. `origin` says which event it is, and `source` gives
    # its values. They differ where a later rating replaces a stored one.
    added = len(stored) + np.flatnonzero((match < 0) & ~applied)
    origin = np.append(np.arange(len(stored)), added)
    source = np.append(_revise_stored(combined, match, lines), added)
    stays = ~lines.drop_cancelled(origin, source) & ~np.isin(origin, combined.surplus)
    events, origin = combined.events[source[stays]], origin[stays]

    if schema.one_rating_a_pair:
        rated = events.taken & (events.level > 0)
        stays = ~find_replaced_ratings(events.user, events.item, events.time, rated)
        events, origin = events[stays], origin[stays]
    order = argsort_events(events)
    events, origin = events[order], origin[order]
    if schema.has_funnels:
        events, kept = join_funnels(
            events, combined.session[origin], by_gap=schema.clock.calendar, revisits=schema.revisits_are_targets
        )
        origin = origin[kept]
    else:
        events = undo_returned_purchases(events)

    is_new = origin >= len(stored)
    if schema.tells_by_time:
        findings += _report_late_events(events, is_new)
    return Merged(
        events=number_baskets(events),
        dedup=replace(combined.dedup, lines=lines.table).select(origin),
        new=is_new,
        revised=_find_revised(events, stored, origin) | (~is_new & np.isin(origin, combined.sums)),
        findings=findings,
    )


class _OrderLines:
    """Edits the order lines behind the combined events, and keeps their strengths and marks in step."""

    def __init__(self, combined: CombinedEvents) -> None:
        self.table = combined.dedup.lines
        self._events = combined.events
        self._order = combined.order
        self._has_times = combined.schema.tells_by_time
        self._digest = combined.dedup.marks.get("lines", np.full(len(combined.events), UNKNOWN_LINES))

    def unite(self, old: Array, new: Array) -> None:
        """Give each `old` event the lines of the `new` one that matches it."""
        strength, digest = self._events.strength, self._digest
        are_known = (digest[old] != UNKNOWN_LINES) & (digest[new] != UNKNOWN_LINES)
        # Lines that nothing tells apart count as often as in the file that has them most.
        grew = ~are_known & (strength[new] > strength[old])
        strength[old[grew]] = strength[new[grew]]
        digest[old[grew]] = digest[new[grew]]
        differ = are_known & (digest[old] != digest[new])
        if differ.any():
            self._store(old[differ], unite_lines(self._list(old[differ]), self._list(new[differ])))

    def drop_cancelled(self, origin: Array, source: Array) -> Array:
        """Take from purchases the lines that either file calls cancelled. Returns which of `origin` have none left."""
        events = self._events
        is_emptied = np.zeros(len(origin), bool)
        cancelled = origin[events.kind[origin] == Kind.CANCELLED.value]
        if not len(cancelled):
            return is_emptied
        key = hash_columns([events.user, events.item, events.time])
        is_identifiable = (self._order[origin] >= 0) | self._has_times
        shares_key = pd.Index(key[origin]).isin(key[cancelled])
        affected = np.flatnonzero(events.in_history[origin] & is_identifiable & shares_key)
        purchases = origin[affected]

        def hash_with_order(lines: pd.DataFrame, rows: Array) -> Array:
            return hash_columns([key[rows[lines["event"]]], lines["order"].to_numpy()])

        lines = self._list(purchases)
        cancelled_keys = hash_with_order(self._list(cancelled), cancelled)
        remaining = lines[~pd.Index(hash_with_order(lines, purchases)).isin(cancelled_keys)]
        self._store(purchases, remaining)
        events.strength[source[affected]] = events.strength[purchases]
        is_emptied[affected] = ~np.isin(np.arange(len(purchases)), remaining["event"])
        return is_emptied

    def _list(self, rows: Array) -> pd.DataFrame:
        return list_lines(self.table, self._digest[rows], self._order[rows], self._events.strength[rows])

    def _store(self, rows: Array, lines: pd.DataFrame) -> None:
        totals, table = sum_lines(lines)
        rows = rows[totals.index]
        self._digest[rows] = totals["digest"]
        self._events.strength[rows] = totals["strength"]
        # A one-line event has no row in the table, so its mark must name its order.
        has_one_line = totals["count"] == 1
        only_lines = lines[lines["event"].isin(totals.index[has_one_line])].sort_values("event")
        self._order[rows[has_one_line]] = only_lines["order"]
        self.table = join_line_tables([self.table, table])


def _revise_stored(combined: CombinedEvents, match: Array, lines: _OrderLines) -> Array:
    """Give each stored event the lines of its match. Returns the `source` of each: the later rating holds."""
    events = combined.events
    old = match[match >= 0]
    new = len(combined.stored) + np.flatnonzero(match >= 0)
    lines.unite(old, new)
    for column in (events.strength, events.time, events.basket, events.user):
        column[new] = column[old]
    is_rerated = np.isfinite(events.grade[new]) & (events.grade[new] != events.grade[old])
    source = np.arange(len(combined.stored))
    source[old[is_rerated]] = new[is_rerated]
    return source


def _find_revised(events: Events, stored: Events, origin: Array) -> Array:
    was_stored = origin < len(stored)
    is_revised = np.zeros(len(events), bool)
    for name in ("user", "kind", "label", "grade", "strength"):
        now = getattr(events, name)[was_stored]
        before = getattr(stored, name)[origin[was_stored]]
        is_revised[was_stored] |= (now != before) & ~np.isnan(now)
    return is_revised


def _report_late_events(events: Events, is_new: Array) -> list[Finding]:
    latest_stored = np.full(events.users, NO_TIME)
    np.maximum.at(latest_stored, events.user[~is_new], events.time[~is_new])
    late = int(np.count_nonzero(events.time[is_new] < latest_stored[events.user[is_new]]))
    return [Finding("late", f"{format_count(late, 'late event')} put before stored ones, by time")] if late else []
