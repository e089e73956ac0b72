"""The one rule for "already seen?": which stored event a later one is a copy or a revision of.

`update` skips or revises by it, and `evaluate` leaves out of its test what it matches.
"""

from dataclasses import replace

import numpy as np

from nextlike.data.events import DAY, SECOND, Events, Kind
from nextlike.data.fields import Array
from nextlike.ingest.hashing import hash_columns, pair_off
from nextlike.ingest.logs.dedup import DedupIndex, guess_overlap
from nextlike.ingest.logs.live_matching import LIVE_MARK, Origin, align_live_times, hash_live_keys
from nextlike.ingest.schema import Schema
from nextlike.parsing import names
from nextlike.parsing.findings import Finding
from nextlike.parsing.groups import mark_firsts, number_groups


class CombinedEvents:
    """Stored events and later ones end to end, with the visits and orders that span both joined up.

    Args:
        schema: How both were read.
        stored: The stored events.
        later: The later events. Their anonymous users' codes must not clash with the stored ones.
        dedup: The marks of both, end to end.
        named: The first user code that is anonymous.
    """

    def __init__(self, schema: Schema, stored: Events, later: Events, dedup: DedupIndex, named: int) -> None:
        self.schema = schema
        self.stored = stored
        self.dedup = dedup
        self.events = replace(stored.followed_by(later), users=later.users)
        # Returns are matched with purchases again, once all are together.
        self.events.kind[self.events.kind == Kind.UNDONE.value] = Kind.TAKEN
        self.old = slice(len(stored))
        self.new = slice(len(stored), None)
        no_ids = np.full(len(self.events), -1)
        self.order = dedup.marks.get("order", no_ids)
        self.session = dedup.marks.get("session", no_ids)
        visit = np.where(self.session >= 0, self.session, self.order)
        self._join_visits(visit, named)
        self._owner = np.where(self.events.user < named, self.events.user, -1 - visit)
        self._place_later_events()
        # Posted events that an export sums into one: those that go, and the one that stays for each.
        self.surplus = self.sums = np.zeros(0, np.int64)
        has_live_events = LIVE_MARK in dedup.marks and schema.tells_by_time
        if has_live_events and self._has_bare_dates():  # an exported event may then stand for several orders
            self._align_live_events()
        self._continue_orders()
        if has_live_events:
            self._align_live_events()

    def match(self, applied: Array) -> tuple[Array, list[Finding]]:
        """For each later event, the stored one that it is a copy or a revision of, or -1.

        `applied` says which later events are in a file that was applied before. They get -1, and are not new either.
        """
        schema = self.schema
        loose_key = self._hash_events()
        exact_key = hash_columns([loose_key, self.events.level, np.nan_to_num(self.events.grade).view(np.int32)])
        match = pair_off(exact_key[self.old], exact_key[self.new])
        findings: list[Finding] = []
        if schema.guesses_overlap:
            key = exact_key if schema.has_event_types else loose_key
            equal_is_copy, findings = guess_overlap(key[self.old], match, applied, "events")
            if not equal_is_copy:
                return np.full_like(match, -1), findings
        elif not schema.tells_by_time and (match >= 0).any():
            text = f"events that equal stored ones ({np.count_nonzero(match >= 0):,}) are taken as copies"
            findings = [Finding("overlap", text)]
        if not (schema.has_event_types or schema.roles.repeats_rows):
            self._match_new_ratings(match, loose_key)
        return np.where(applied, -1, match), findings

    def _hash_events(self) -> Array:
        """A hash of each event but for its rating or event type."""
        events, schema = self.events, self.schema
        parts = [self._owner, events.item, np.where(events.in_history, Kind.TAKEN, events.kind)]
        parts += [events.time] if schema.tells_by_time else [self.order, self.session]
        if not schema.sums_different_lines and (schema.roles.strength or "") in names.QUANTITY:
            # Another quantity is another purchase, whereas a larger play count is the same one, grown.
            parts.append(events.strength.view(np.int32))
        return hash_columns(parts)

    def _match_new_ratings(self, match: Array, loose_key: Array) -> None:
        """An event that differs from a stored one only in its rating is that event, rated again."""
        is_free = np.ones(len(self.stored), bool)
        is_free[match[match >= 0]] = False
        free = np.flatnonzero(is_free)
        is_unmatched = match < 0
        among_free = pair_off(loose_key[free], loose_key[self.new][is_unmatched])
        match[is_unmatched] = np.append(free, -1)[among_free]

    def _join_visits(self, visit: Array, named: int) -> None:
        """Give an anonymous visit one code in both files, or its user's code if they name just one."""
        user = self.events.user
        if not (user >= named).any() or not (visit >= 0).any():
            return
        rows = np.flatnonzero(visit >= 0)
        group = number_groups(visit[rows])
        is_anonymous = user[rows] >= named

        def lowest_in_visit(codes: Array, among: Array) -> Array:
            """For each anonymous row."""
            lowest = np.full(group.max() + 1, self.events.users, np.int32)
            np.minimum.at(lowest, group[among], codes[among])
            return lowest[group[is_anonymous]]

        lowest_named = lowest_in_visit(user[rows], ~is_anonymous)
        highest_named = -lowest_in_visit(-user[rows], ~is_anonymous)
        lowest_anonymous = lowest_in_visit(user[rows], is_anonymous)
        user[rows[is_anonymous]] = np.where(lowest_named == highest_named, lowest_named, lowest_anonymous)

    def _place_later_events(self) -> None:
        """Put the later events after the stored ones, unless real times say otherwise."""
        time, basket = self.events.time, self.events.basket
        if self.schema.file_order:
            time[self.new] += time[self.old].max(initial=0) + SECOND
        if self.schema.file_order or self.schema.tells_by_time:
            basket[:] = 0
        else:
            basket[self.new] += basket[self.old].max(initial=0) + 1

    def _has_bare_dates(self) -> bool:
        times = self.events.time[self.dedup.marks[LIVE_MARK] == Origin.EXPORTED.value]
        return self.schema.clock.calendar and len(times) > 0 and not (times % DAY).any()

    def _align_live_events(self) -> None:
        events = self.events
        key = hash_live_keys(events, self._owner, by_type=self.schema.has_event_types)
        origin = self.dedup.marks[LIVE_MARK]
        calendar = self.schema.clock.calendar
        summed = calendar and not (self.schema.has_ratings or self.schema.roles.repeats_rows)
        surplus = align_live_times(key, events.time, origin, stored=len(self.stored), calendar=calendar, summed=summed)
        self.surplus = np.append(self.surplus, surplus[:, 0])
        self.sums = np.append(self.sums, surplus[:, 1])

    def _continue_orders(self) -> None:
        """Move the later lines of a stored order to its time and basket."""
        if not (self.order[self.new] >= 0).any():
            return
        later_orders = np.unique(self.order[self.new])
        rows = np.flatnonzero((self.order >= 0) & np.isin(self.order, later_orders))
        order = number_groups(self._owner[rows], self.order[rows])
        first_row = rows[mark_firsts(order)][order]
        continues = (rows >= len(self.stored)) & (first_row < len(self.stored))
        if LIVE_MARK in self.dedup.marks:  # one that has found its twin stays with it
            continues &= self.dedup.marks[LIVE_MARK][rows] != Origin.BOTH.value
        for column in (self.events.time, self.events.basket):
            column[rows[continues]] = column[first_row[continues]]
