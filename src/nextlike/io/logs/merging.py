"""Stored events and a later file's, joined as if they had come in one file."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nextlike.data.events import SECOND, Events, Kind
from nextlike.data.fields import Array
from nextlike.io.cells.groups import firsts, groups
from nextlike.io.findings import Finding, counted
from nextlike.io.ledger import Ledger, mixed, overlap_without_times, twins
from nextlike.io.logs.funnels import in_funnels
from nextlike.io.logs.reader import in_order, with_baskets_numbered
from nextlike.io.schema import Schema


class Merged(NamedTuple):
    events: Events
    ledger: Ledger
    new: Array  # which events were not stored before
    revised: Array  # which stored ones have changed
    findings: list[Finding]


class Merger:
    """Holds both sets of events end to end, the stored ones first. Their user codes must not clash."""

    def __init__(self, schema: Schema, named: int, stored: Events, later: Events, ledger: Ledger) -> None:
        self.schema, self.ledger, self.stored = schema, ledger, stored
        self.events = replace(stored.followed_by(later), users=later.users)
        self.old, self.new = slice(len(stored)), slice(len(stored), None)
        none = np.full(len(self.events), -1)
        self.order, self.session = (ledger.marks.get(name, none) for name in ("order", "session"))
        self.owner = self._join_visits(named)
        self._continue_orders()

    def merged(self, applied: Array) -> Merged:
        """`applied` says which later events stand in rows that are known to have been applied."""
        twin, findings = self._twins(applied)
        source = self._revised(twin)
        origin = np.append(np.arange(len(source)), len(source) + np.flatnonzero((twin < 0) & ~applied))
        events = self.events[np.append(source, origin[self.new])]
        order = in_order(events)
        events, origin = events[order], origin[order]
        if self.schema.has_funnels:
            events, kept = in_funnels(events, self.session[origin], by_gap=self.schema.clock.calendar)
            origin = origin[kept]
        new = origin >= len(source)
        findings += self._late(events, new)
        return Merged(
            with_baskets_numbered(events), self.ledger.only(origin), new, self._changed(events, origin, new), findings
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
        line = mixed([self.owner, events.item, np.where(events.in_history, Kind.TAKEN, events.kind), *when])
        exact = mixed([line, events.level, np.nan_to_num(events.grade).view(np.int32)])
        twin = twins(exact[self.old], exact[self.new])
        if not schema.tells_by_time:
            key = exact if schema.has_event_types else line
            equal_is_copy, findings = overlap_without_times(key[self.old], twin, applied, "events")
            if not equal_is_copy:
                return np.full_like(twin, -1), findings
        if not (schema.has_event_types or schema.roles.repeats_rows):
            # What differs only in its rating is the same event, rated again.
            spare, rest = np.flatnonzero(np.bincount(twin + 1, minlength=len(self.stored) + 1)[1:] == 0), twin < 0
            twin[rest] = np.append(spare, -1)[twins(line[spare], line[self.new][rest])]
        return np.where(applied, -1, twin), findings

    def _revised(self, twin: Array) -> Array:
        """Which line stands for each stored event: the later rating holds, with the larger quantity."""
        events, source = self.events, np.arange(len(self.stored))
        old, new = twin[twin >= 0], len(source) + np.flatnonzero(twin >= 0)
        events.strength[old] = events.strength[new] = np.maximum(events.strength[old], events.strength[new])
        events.time[new], events.basket[new], events.user[new] = events.time[old], events.basket[old], events.user[old]
        rerated = np.isfinite(events.grade[new]) & (events.grade[new] != events.grade[old])
        source[old[rerated]] = new[rerated]
        return source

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
