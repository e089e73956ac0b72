"""The steps from a log's rows to its events."""

from dataclasses import replace

import numpy as np
import pandas as pd

from nextlike.data.events import DAY, NO_TIME, UNKNOWN, Events, Kind
from nextlike.data.fields import Array
from nextlike.ingest.forgotten import Evidence, ForgottenUsers, gather_evidence
from nextlike.ingest.hashing import hash_columns, hash_ids
from nextlike.ingest.logs.batches import RowBatch
from nextlike.ingest.logs.duplicates import find_duplicate_rows, find_revised_rows
from nextlike.ingest.logs.funnels import join_funnels
from nextlike.ingest.logs.lines import UNKNOWN_LINES, empty_line_table, sum_lines
from nextlike.ingest.logs.ordering import argsort_events, number_baskets
from nextlike.ingest.logs.owners import Owners, read_ids
from nextlike.ingest.logs.parsed import ParsedBatch, find_time_span
from nextlike.ingest.logs.ratings import find_replaced_ratings
from nextlike.ingest.logs.reactions import read_reactions, read_statuses
from nextlike.ingest.logs.report import IngestReport
from nextlike.ingest.logs.returns import undo_returned_purchases
from nextlike.ingest.packing import Arrays
from nextlike.ingest.schema import Schema
from nextlike.ingest.vocabulary import Vocabulary
from nextlike.parsing.groups import mark_changes, number_groups

_MAX_INT = np.iinfo(np.int64).max


class LogReader:
    """The arrays that the steps of `read_batch` share. Each has an entry for every row."""

    own_visits = False  # whether a row with no user, session or order is an anonymous visit of its own
    result_class = ParsedBatch

    def __init__(self, batch: RowBatch, schema: Schema, time: Array | None) -> None:
        table, roles = batch.table, schema.roles
        self.batch = batch
        self.table = table
        self.schema = schema
        self.roles = roles
        self.report = IngestReport(len(table))
        self.keep = np.ones(len(table), bool)

        owners = Owners(table, roles, schema.guests)
        self.item = read_ids(table, roles.item)
        self.user = owners.user
        self.owner = owners.number_owners(own_visits=self.own_visits)
        self.order = owners.orders.index
        self.session = owners.sessions.index

        self.has_times = time is not None
        self.line_time = np.full(len(table), NO_TIME) if time is None else time
        self.time = self._find_order_times()

        self.lines = empty_line_table()
        self.marks: Arrays = {}
        if roles.basket:
            self.marks["order"] = hash_ids(owners.orders)
        if roles.session:
            self.marks["session"] = hash_ids(owners.sessions)

    def drop_forgotten(self, forgotten: ForgottenUsers) -> None:
        is_old = forgotten.covers(hash_ids(self.user), self._gather_evidence())
        self._drop(is_old, "from before their user was forgotten", expected=True)

    def read(self, users: Vocabulary, items: Vocabulary, *, funnels: bool) -> ParsedBatch:
        columns = self._read_columns()
        self._handle_unusable(columns)
        columns["strength"][columns["strength"] == 0] = 1
        if self.schema.sums_different_lines:
            self.marks["lines"] = self._hash_lines(columns["strength"])

        rows = np.flatnonzero(self.keep)
        items, item = items.encode(self.item.among(rows))
        users, user = users.encode(self.user.among(rows))
        user_count = self._number_anonymous(user, rows, start=len(users))
        row_numbers = self.batch.row_numbers[rows]
        first_user_rows = _find_minima(user, row_numbers, user_count)
        first_item_rows = _find_minima(item, row_numbers, len(items))

        kept = {name: column[rows] for name, column in columns.items()}
        events = Events.build(user_count, user, item, time=self.time[rows], basket=self._find_baskets(rows), **kept)
        order = argsort_events(events)
        events, rows = events[order], rows[order]
        if not self.roles.repeats_rows:
            events, rows = self._merge_lines(events, rows)
        if not (self.schema.has_funnels and self._has_event_types):
            events = self._undo_returns(events, rows)
        elif funnels:
            events, rows = self._join_funnels(events, rows)
        return self.result_class(
            batch=self.batch,
            schema=self.schema,
            events=number_baskets(events),
            rows=rows,
            users=users,
            items=items,
            first_user_rows=first_user_rows,
            first_item_rows=first_item_rows,
            row_marks=self.marks,
            lines=self.lines,
            time_span=find_time_span(self.line_time),
            report=self.report,
        )

    def _gather_evidence(self) -> Evidence:
        order = self.marks["order"] if self._has(self.roles.basket) else None
        item = hash_ids(self.item) if self._has(self.roles.item) else None
        return gather_evidence(self.schema, time=self.time, order=order, item=item)

    def _has(self, name: str | None) -> bool:
        return name in self.table.columns

    @property
    def _has_event_types(self) -> bool:
        return self.schema.has_event_types and self._has(self.roles.label)

    def _find_order_times(self) -> Array:
        """Each row's time, where all lines of an order take that of its first."""
        rows = np.flatnonzero(self.order >= 0)
        if not len(rows) or not self.has_times:
            return self.line_time
        order = number_groups(self.owner[rows], self.order[rows])
        line_time = self.line_time[rows]
        earliest = _find_minima(order, np.where(line_time == NO_TIME, _MAX_INT, line_time), len(rows))
        time = self.line_time.copy()
        time[rows] = np.where(earliest == _MAX_INT, NO_TIME, earliest)[order]
        return time

    def _read_columns(self) -> Arrays:
        """The columns of `Events` that say what happened."""
        reactions, strength = read_reactions(self.table, self.schema)
        self.report.notes = reactions.findings
        kind, liked = reactions.kind, reactions.liked
        if any(map(self._has, self.roles.status)):
            cancelled, unpaid = read_statuses(
                self.table, self.roles.status, owner=self.owner, order=self.order, time=self.time, item=self.item.index
            )
            kind[cancelled & (kind == Kind.TAKEN.value)] = Kind.CANCELLED
            self._drop(unpaid & (kind == Kind.TAKEN.value), "whose payment failed", "--ignore", expected=True)
        label = liked.copy()
        label[kind == Kind.SHOWN.value] = 0
        label[kind >= Kind.RETURNED.value] = -1
        kind[self.item.index < 0] = Kind.SHOWN
        if not self.schema.has_like:
            liked = label = np.full(len(self.table), -1, np.int8)
        return {
            "kind": kind,
            "level": reactions.level,
            "grade": reactions.grade,
            "liked": liked,
            "label": label,
            "strength": strength,
        }

    def _hash_lines(self, strength: Array) -> Array:
        """A hash of what tells a line from others of its item and basket. A status may change, so it is no part."""
        roles = self.roles
        if not all(self._has(name) for name in (roles.basket, roles.strength, roles.line) if name):
            return np.full(len(self.table), UNKNOWN_LINES)
        parts = [strength.view(np.int32)]
        if roles.basket:
            parts += [self.marks["order"], hash_ids(read_ids(self.table, roles.line))]
        if roles.basket and self.schema.tells_by_time:
            parts.append(self.line_time)
        return hash_columns(parts)

    def _drop(self, mask: Array, reason: str, option: str | None = None, *, expected: bool = False) -> None:
        """`expected` says that a later file may hold only such rows, and be no mistake."""
        self.report.record("dropped", np.flatnonzero(mask & self.keep), reason, option)
        self.report.has_expected_drops |= expected and bool(mask.any())
        self.keep &= ~mask

    def _handle_unusable(self, columns: Arrays) -> None:
        """Drop the rows that cannot be placed in a history, and the copies of others."""
        is_taken = columns["kind"] == Kind.TAKEN.value
        is_return = columns["kind"] == Kind.RETURNED.value
        self._drop(self.item.index < 0, "with no item", "--item-col")
        self._drop(self.owner < 0, "with no user", "--user-col")
        if self.has_times:
            self._drop(self.schema.clock.find_broken(self.table, self.time), "with digits missing from the time")
            self._drop(self.time == NO_TIME, "with no time", "--time-col")
        if self.table.export is not None:
            self._drop(self._find_revised(self.table.export, columns), "that a later file has again, with changes")
        if self.schema.has_ratings and not self.schema.file_order:
            duplicates = find_duplicate_rows(self.table, self.owner, self.item.index, self.time)
            self._drop(duplicates, "exactly the same as an earlier one")
        if self.schema.one_rating_a_pair:
            rated = self.keep & is_taken & (columns["level"] > 0)
            replaced = find_replaced_ratings(self.owner, self.item.index, self.time, rated)
            self._drop(replaced, "replaced by the user's later rating of the item")
        self._drop(is_return & (self.user.index < 0), "returned by no known user")
        if self.schema.rule is None:
            self._drop(is_taken & (columns["strength"] == 0), f"where {self.roles.strength} is 0", "--ignore")
        returns = np.flatnonzero(self.keep & is_return)
        self.report.record("returns", returns, "read as returns, not purchases", "--strength-col")
        cancelled = np.flatnonzero(self.keep & (columns["kind"] == Kind.CANCELLED.value))
        self.report.record("cancelled", cancelled, "cancelled or refunded, and so not counted as purchases")

    def _find_revised(self, export: Array, columns: Arrays) -> Array:
        """Lines are compared as in `update`. A date alone tells too little, unless the log has statuses."""
        is_compared = self.order >= 0
        if self.schema.tells_by_time and all(map(self._has, self.schema.clock.columns)):
            is_compared |= bool(self.roles.status or (self.line_time[self.keep] % DAY).any())
        kind = np.where(columns["kind"] == Kind.CANCELLED.value, Kind.TAKEN.value, columns["kind"])
        parts = [self.owner, self.item.index, self.session, kind, columns["level"]]
        if self.schema.tells_by_time:
            parts.append(self.line_time)
        line = hash_columns([*parts, self._hash_lines(columns["strength"])])
        return find_revised_rows(export, line, is_compared & self.keep)

    def _number_anonymous(self, user: Array, rows: Array, start: int) -> int:
        """Give each anonymous visit a code in `user`, from `start`. Returns the count of all codes."""
        is_anonymous = user == UNKNOWN
        visit = number_groups(self.owner[rows[is_anonymous]])
        user[is_anonymous] = start + visit
        visits = int(visit.max(initial=-1)) + 1
        self.report.record_anonymous(rows[is_anonymous], visits)
        return start + visits

    def _find_baskets(self, rows: Array) -> Array:
        """What tells baskets apart besides user and time. Without a time it is the order, or else the row itself."""
        basket = np.zeros(len(rows), np.int64)
        is_untimed = self.time[rows] == NO_TIME
        untimed = rows[is_untimed]
        basket[is_untimed] = np.where(self.order[untimed] >= 0, self.order[untimed], self.order.max() + 1 + untimed)
        return basket

    def _merge_lines(self, events: Events, rows: Array) -> tuple[Events, Array]:
        """Make one event of the lines of one item in one basket. Of two ratings, the later line's holds."""
        keys = [events.user, events.time, events.basket, events.item, events.kind]
        if self._has_event_types:
            keys.append(events.level)
        opens_event = mark_changes(*keys)
        reason = "merged with another line of the same item in the same basket"
        if opens_event.all():
            self.report.record("merged", rows[:0], reason)
            return events, rows
        starts = np.flatnonzero(opens_event)
        event = opens_event.cumsum() - 1
        priority = rows + len(self.table) * (events.level > 0)  # rated lines come before all others
        is_chosen = priority == np.maximum.reduceat(priority, starts)[event]
        self.report.record("merged", rows[~is_chosen], reason)
        if "lines" in self.marks:
            self._record_lines(rows, event, events.strength, chosen_rows=rows[is_chosen])
        merged = replace(events[is_chosen], strength=np.add.reduceat(events.strength, starts))
        return merged, rows[is_chosen]

    def _record_lines(self, rows: Array, event: Array, strength: Array, chosen_rows: Array) -> None:
        """Put the events of several lines in the line table, and give the row chosen for each its digest."""
        key = self.marks["lines"]
        is_merged = (np.bincount(event)[event] > 1) & (key[rows] != UNKNOWN_LINES)
        rows = rows[is_merged]
        lines = pd.DataFrame(
            {
                "event": event[is_merged],
                "key": key[rows],
                "order": self.marks["order"][rows] if "order" in self.marks else -1,
                "strength": strength[is_merged].astype(float),
            }
        )
        totals, self.lines = sum_lines(lines.value_counts(sort=False).reset_index(name="count"))
        key[chosen_rows[totals.index]] = totals["digest"]

    def _undo_returns(self, events: Events, rows: Array) -> Events:
        events = undo_returned_purchases(events)
        undone = rows[events.kind == Kind.UNDONE.value]
        self.report.record("returns", undone, "returned in full later, and so not counted as purchases")
        return events

    def _join_funnels(self, events: Events, rows: Array) -> tuple[Events, Array]:
        by_gap = self.has_times and self.schema.clock.calendar
        events, kept = join_funnels(
            events, self.session[rows], by_gap=by_gap, revisits=self.schema.revisits_are_targets
        )
        self.report.record("merged", np.delete(rows, kept), "showing an item again, or one that was taken")
        return events, rows[kept]


def _find_minima(group: Array, values: Array, count: int) -> Array:
    """The lowest value in each of `count` groups; the largest int64 for an empty one."""
    minima = np.full(count, _MAX_INT)
    np.minimum.at(minima, group, values)
    return minima
