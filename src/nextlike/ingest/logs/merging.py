"""Stored events and a later file's, joined as if they had come in one file."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from nextlike.data.events import SECOND, Events, Kind
from nextlike.data.fields import Array
from nextlike.ingest.hashing import hash_columns, pair_off
from nextlike.ingest.logs.dedup import DedupIndex, overlap_without_times
from nextlike.ingest.logs.funnels import in_funnels
from nextlike.ingest.logs.lines import UNKNOWN_LINES, join_line_tables, list_lines, sum_lines, unite_lines
from nextlike.ingest.logs.ratings import replaced_ratings
from nextlike.ingest.logs.reader import in_order, with_baskets_numbered
from nextlike.ingest.logs.returns import undo_returned_purchases
from nextlike.ingest.schema import Schema
from nextlike.parsing import names
from nextlike.parsing.findings import Finding, counted
from nextlike.parsing.groups import firsts, groups


class Merged(NamedTuple):
    events: Events
    dedup: DedupIndex
    new: Array  # which events were not stored before
    revised: Array  # which stored ones have changed
    findings: list[Finding]


class Merger:
    """Holds both sets of events end to end, the stored ones first. Their user codes must not clash."""

    def __init__(self, schema: Schema, named: int, stored: Events, later: Events, dedup: DedupIndex) -> None:
        self.schema, self.dedup, self.stored = schema, dedup, stored
        self.events = replace(stored.followed_by(later), users=later.users)
        # Returns are matched with purchases again, once all are together.
        self.events.kind[self.events.kind == Kind.UNDONE.value] = Kind.TAKEN
        self.old, self.new = slice(len(stored)), slice(len(stored), None)
        none = np.full(len(self.events), -1)
        self.order, self.session = (dedup.marks.get(name, none) for name in ("order", "session"))
        self.digest = dedup.marks.get("lines", np.full(len(self.events), UNKNOWN_LINES))
        self.owner = self._join_visits(named)
        self._continue_orders()

    def merged(self, applied: Array) -> Merged:
        """`applied` says which later events stand in rows that are known to have been applied."""
        twin, findings = self._twins(applied)
        source = self._revise(twin)
        origin = np.append(np.arange(len(source)), len(source) + np.flatnonzero((twin < 0) & ~applied))
        source = np.append(source, origin[self.new])
        stays = ~self._drop_cancelled_lines(origin, source)
        events, origin = self.events[source[stays]], origin[stays]
        if self.schema.one_rating_a_pair:
            stays = ~replaced_ratings(events.user, events.item, events.time, events.taken & (events.level > 0))
            events, origin = events[stays], origin[stays]
        order = in_order(events)
        events, origin = events[order], origin[order]
        if self.schema.has_funnels:
            events, kept = in_funnels(events, self.session[origin], by_gap=self.schema.clock.calendar)
            origin = origin[kept]
        else:
            events = undo_returned_purchases(events)
        new = origin >= len(self.stored)
        findings += self._late(events, new)
        return Merged(
            with_baskets_numbered(events), self.dedup.only(origin), new, self._changed(events, origin, new), findings
        )

    def _join_visits(self, named: int) -> Array:
        """Give an anonymous visit one code in both files, or its user's if either names one. Returns the owners."""
        user, visit = self.events.user, np.where(self.session >= 0, self.session, self.order)
        if (user >= named).any() and len(rows := np.flatnonzero(visit >= 0)):
            group, anonymous = groups(visit[rows]), user[rows] >= named

            def lowest(codes: Array, among: Array) -> Array:
                found = np.full(group.max() + 1, self.events.users, np.int32)
                np.minimum.at(found, group[among], codes[among])
                return found[group[anonymous]]

            one_user = lowest(user[rows], ~anonymous)
            is_theirs = one_user == -lowest(-user[rows], ~anonymous)
            user[rows[anonymous]] = np.where(is_theirs, one_user, lowest(user[rows], anonymous))
        return np.where(user < named, user, -1 - visit)

    def _continue_orders(self) -> None:
        """Put the later events after the stored ones where no time says otherwise, and an order's rest with it."""
        time, basket = self.events.time, self.events.basket
        if self.schema.file_order:
            time[self.new] += time[self.old].max() + SECOND
        if self.schema.file_order or self.schema.tells_by_time:
            basket[:] = 0
        else:
            basket[self.new] += basket[self.old].max() + 1
        rows = np.flatnonzero((self.order >= 0) & np.isin(self.order, np.unique(self.order[self.new])))
        order = groups(self.owner[rows], self.order[rows])
        first = rows[firsts(order)][order]
        rest = (rows >= len(self.stored)) & (first < len(self.stored))
        time[rows[rest]], basket[rows[rest]] = time[first[rest]], basket[first[rest]]

    def _twins(self, applied: Array) -> tuple[Array, list[Finding]]:
        """For each later event, the stored one that it is a copy or a revision of, or -1."""
        events, schema, findings = self.events, self.schema, list[Finding]()
        when = [events.time] if schema.tells_by_time else [self.order, self.session]
        if not schema.sums_different_lines and (schema.roles.strength or "") in names.QUANTITY:
            # Another quantity is another purchase, where a larger play count is the same one, grown.
            when.append(events.strength.view(np.int32))
        line = hash_columns([self.owner, events.item, np.where(events.in_history, Kind.TAKEN, events.kind), *when])
        exact = hash_columns([line, events.level, np.nan_to_num(events.grade).view(np.int32)])
        twin = pair_off(exact[self.old], exact[self.new])
        if schema.guesses_overlap:
            key = exact if schema.has_event_types else line
            equal_is_copy, findings = overlap_without_times(key[self.old], twin, applied, "events")
            if not equal_is_copy:
                return np.full_like(twin, -1), findings
        elif not schema.tells_by_time and (twin >= 0).any():
            text = f"events that equal stored ones ({np.count_nonzero(twin >= 0):,}) are taken as copies"
            findings = [Finding("overlap", text)]
        if not (schema.has_event_types or schema.roles.repeats_rows):
            # What differs only in its rating is the same event, rated again.
            spare, rest = np.flatnonzero(np.bincount(twin + 1, minlength=len(self.stored) + 1)[1:] == 0), twin < 0
            twin[rest] = np.append(spare, -1)[pair_off(line[spare], line[self.new][rest])]
        return np.where(applied, -1, twin), findings

    def _revise(self, twin: Array) -> Array:
        """Give each stored event the lines of its twin. Returns which event stands for it: the later rating holds."""
        events, source = self.events, np.arange(len(self.stored))
        old, new = twin[twin >= 0], len(source) + np.flatnonzero(twin >= 0)
        self._add_lines(old, new)
        for column in (events.strength, events.time, events.basket, events.user):
            column[new] = column[old]
        rerated = np.isfinite(events.grade[new]) & (events.grade[new] != events.grade[old])
        source[old[rerated]] = new[rerated]
        return source

    def _add_lines(self, old: Array, new: Array) -> None:
        strength, digest = self.events.strength, self.digest
        known = (digest[old] != UNKNOWN_LINES) & (digest[new] != UNKNOWN_LINES)
        # Lines that nothing tells apart count as often as in the file that has them most.
        larger = ~known & (strength[new] > strength[old])
        strength[old[larger]], digest[old[larger]] = strength[new[larger]], digest[new[larger]]
        differs = known & (digest[old] != digest[new])
        if differs.any():
            self._store_lines(old[differs], unite_lines(self._lines(old[differs]), self._lines(new[differs])))

    def _lines(self, rows: Array) -> pd.DataFrame:
        return list_lines(self.dedup.lines, self.digest[rows], self.order[rows], self.events.strength[rows])

    def _store_lines(self, rows: Array, lines: pd.DataFrame) -> None:
        totals, table = sum_lines(lines)
        rows = rows[totals.index]
        self.digest[rows], self.events.strength[rows] = totals["digest"], totals["strength"]
        # A one-line event has no row in the table, so its mark must name its order.
        single = lines[lines["event"].isin(totals.index[totals["count"] == 1])].sort_values("event")
        self.order[rows[totals["count"] == 1]] = single["order"]
        self.dedup = replace(self.dedup, lines=join_line_tables([self.dedup.lines, table]))

    def _drop_cancelled_lines(self, origin: Array, source: Array) -> Array:
        """Take from purchases the lines that either file calls cancelled. Returns which of `origin` have none left."""
        events, emptied = self.events, np.zeros(len(origin), bool)
        cancelled = origin[events.kind[origin] == Kind.CANCELLED.value]
        if not len(cancelled):
            return emptied
        key = hash_columns([events.user, events.item, events.time])
        is_placed = (self.order[origin] >= 0) | self.schema.tells_by_time
        at_risk = np.flatnonzero(events.in_history[origin] & is_placed & pd.Index(key[origin]).isin(key[cancelled]))
        rows = origin[at_risk]

        def orders_of(lines: pd.DataFrame, of: Array) -> Array:
            return hash_columns([key[of[lines["event"]]], lines["order"].to_numpy()])

        lines = self._lines(rows)
        is_void = pd.Index(orders_of(lines, rows)).isin(orders_of(self._lines(cancelled), cancelled))
        self._store_lines(rows, lines[~is_void])
        events.strength[source[at_risk]] = events.strength[rows]
        emptied[at_risk] = ~np.isin(np.arange(len(rows)), lines["event"][~is_void])
        return emptied

    def _changed(self, events: Events, origin: Array, new: Array) -> Array:
        changed = np.zeros(len(events), bool)
        for name in ("user", "kind", "label", "grade", "strength"):
            now, before = getattr(events, name)[~new], getattr(self.stored, name)[origin[~new]]
            changed[~new] |= (now != before) & ~np.isnan(now)
        return changed

    def _late(self, events: Events, new: Array) -> list[Finding]:
        if not self.schema.tells_by_time:
            return []
        latest = np.full(events.users, np.iinfo(np.int64).min)
        np.maximum.at(latest, events.user[~new], events.time[~new])
        late = int(np.count_nonzero(events.time[new] < latest[events.user[new]]))
        return [Finding("late", f"{counted(late, 'late event')} put before stored ones, by time")] if late else []
