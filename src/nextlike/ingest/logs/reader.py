"""From a table's rows to events: who owns each row, which rows go, and what makes a basket."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from nextlike.data.events import NO_TIME, SECOND, UNKNOWN, Events, Kind
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.forgotten import ForgottenUsers, gather_evidence
from nextlike.ingest.hashing import hash_columns, hash_ids, hash_rows
from nextlike.ingest.labels.rules import Reactions
from nextlike.ingest.labels.words import answer, label_key
from nextlike.ingest.logs.funnels import in_funnels
from nextlike.ingest.logs.lines import UNKNOWN_LINES, empty_line_table, sum_lines
from nextlike.ingest.logs.owners import Owners, ids_in
from nextlike.ingest.logs.ratings import replaced_ratings
from nextlike.ingest.logs.report import IngestReport
from nextlike.ingest.logs.returns import undo_returned_purchases
from nextlike.ingest.packing import Arrays
from nextlike.ingest.roles.cancellations import flag_rows, in_any_row, says_cancelled, says_unpaid
from nextlike.ingest.roles.roles import Roles
from nextlike.ingest.schema import Schema
from nextlike.ingest.vocabulary import Vocabulary
from nextlike.parsing.distinct import distinct
from nextlike.parsing.findings import Finding
from nextlike.parsing.groups import changes, firsts, groups, sorted_by
from nextlike.parsing.numbers import parse_numbers
from nextlike.parsing.table import Table
from nextlike.parsing.values import blank_missing

_SCATTER = np.int64(0x2545F4914F6CDD1D)  # any large odd number
_LATEST = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Reading:
    events: Events
    users: Vocabulary
    items: Vocabulary
    findings: list[Finding]
    marks: Arrays  # the ledger's, for each row of the table
    lines: Array  # the line table
    guests: list[str]


def blank_itemless_rows(table: Table, roles: Roles, *, is_piece: bool = False) -> Table:
    """Done before any cell is parsed, since a row of totals has no item and no proper time or rating either."""
    if roles.keeps_every_row or roles.item is None:
        return table
    given = blank_missing(table.columns[roles.item]).is_valid()
    if not given.true_count and not is_piece:
        raise NextlikeError(
            f"Column {roles.item} of {table.name} is empty. Name the items' column with --item-col, "
            "or for a plain table its yes/no column with --label-col."
        )
    if not given.false_count:
        return table
    return replace(table, columns={name: pc.if_else(given, column, None) for name, column in table.columns.items()})


class LogReader:
    """Reads one table. Only the item column need be there: any other role may be absent from a later file."""

    def __init__(
        self, table: Table, schema: Schema, time: Array | None, forgotten: ForgottenUsers | None = None
    ) -> None:
        self.table, self.schema, self.roles = table, schema, schema.roles
        self.report = IngestReport(len(table))
        self.keep = np.ones(len(table), bool)
        self.timed = time is not None
        self.item, owners = ids_in(table, self.roles.item), Owners(table, self.roles, schema.guests)
        self.order, self.session = owners.orders.index, owners.sessions.index
        self.marks = {"order": hash_ids(owners.orders)} if self.roles.basket else {}
        self.marks |= {"session": hash_ids(owners.sessions)} if self.roles.session else {}
        self.lines = empty_line_table()
        self.user, self.owner = owners.user, owners.numbered()
        self.line_time = np.full(len(table), NO_TIME) if time is None else time
        self.time = self._order_times(self.line_time)
        if forgotten:
            self._drop(self._old_rows(forgotten), "from before their user was forgotten")
        self.drops_by_design = not self.keep.all()  # then a later file with no row left is no mistake

    def read(self, users: Vocabulary, items: Vocabulary, *, funnels: bool = True) -> tuple[Reading, Array]:
        """The events, with blank context and details, and the row that each came from. There may be none."""
        columns = self._reactions()
        if not self.roles.keeps_every_row:
            self._drop_unusable(columns)
        elif self._has(self.roles.item):
            itemless = np.flatnonzero(self.item.index < 0)
            self.report.record("no item", itemless, "kept, with the item unknown", "--item-col")
        columns["strength"][columns["strength"] == 0] = 1
        if self.schema.sums_different_lines:
            self.marks["lines"] = self._line_keys(columns["strength"])
        rows = np.flatnonzero(self.keep)
        items, item = items.coded(self.item.among(rows))
        users, user = users.coded(self.user.among(rows))
        owners = len(users) if self.roles.is_table else self._number_anonymous(user, rows, len(users))
        given = {name: column[rows] for name, column in columns.items()}
        events = Events.build(owners, user, item, time=self.time[rows], basket=self._baskets(rows), **given)
        self._unsorted = rows, user, item
        order = in_order(events)
        events, rows = events[order], rows[order]
        if not self.roles.repeats_rows:
            events, rows = self._merge_lines(events, rows)
        if self.schema.has_funnels and self._has_event_types:
            events, rows = self._join_funnels(events, rows) if funnels else (events, rows)
        else:
            events = undo_returned_purchases(events)
            undone = rows[events.kind == Kind.UNDONE.value]
            self.report.record("returns", undone, "returned in full later, and so not counted as purchases")
        findings = self.report.findings(self.table, self.roles)
        events = with_baskets_numbered(events)
        return Reading(events, users, items, findings, self.marks, self.lines, self.schema.guests), rows

    def first_rows(self) -> tuple[Array, Array]:
        """After a log is read into empty vocabularies: the first row kept of each user and each item, by code."""
        rows, user, item = self._unsorted
        first = np.full(user.max(initial=0) + 1, _LATEST)
        np.minimum.at(first, user, rows)
        return first[1:], rows[firsts(item - 1)]

    def _has(self, name: str | None) -> bool:
        return name in self.table.columns

    def _order_times(self, time: Array) -> Array:
        """An order takes the time of its first line."""
        rows = np.flatnonzero(self.order >= 0)
        if not len(rows) or not self.timed:
            return time
        order, first = groups(self.owner[rows], self.order[rows]), np.full(len(rows), _LATEST)
        np.minimum.at(first, order, np.where(time[rows] == NO_TIME, _LATEST, time[rows]))
        time = time.copy()
        time[rows] = np.where(first == _LATEST, NO_TIME, first)[order]
        return time

    def _old_rows(self, forgotten: ForgottenUsers) -> Array:
        evidence = gather_evidence(
            self.schema,
            time=self.time,
            order=self.marks["order"] if self._has(self.roles.basket) else None,
            item=hash_ids(self.item) if self._has(self.roles.item) else None,
            row=hash_rows(self.table, self.roles.columns) if self.roles.is_table else None,
        )
        return forgotten.covers(hash_ids(self.user), evidence)

    def _reactions(self) -> dict[str, Array]:
        table, rule = self.table, self.schema.rule
        reactions = rule.read(table) if rule and self._has(rule.column) else Reactions.none(len(table))
        self.report.notes = reactions.findings
        kind, liked, strength = reactions.kind, reactions.liked, np.ones(len(table), np.float32)
        if self.roles.strength and self._has(self.roles.strength):
            strength = np.nan_to_num(parse_numbers(table, self.roles.strength), nan=1).clip(-1e30, 1e30)
            kind[strength < 0] = Kind.RETURNED
        if self._has(self.roles.clicked):
            clicks = ids_in(table, self.roles.clicked)
            no = [answer(label_key(value)) is False for value in clicks.values.to_pylist()]
            kind[clicks.spread(np.array(no, bool), False)] = Kind.SHOWN
        if any(map(self._has, self.roles.status)):
            self._apply_statuses(kind)
        label = np.select([kind == Kind.SHOWN, kind >= Kind.RETURNED], [0, -1], liked).astype(np.int8)
        kind[(self.item.index < 0) | self.roles.is_table] = Kind.SHOWN
        if not self.schema.has_like:
            liked = label = np.full(len(table), -1, np.int8)
        columns = {"kind": kind, "level": reactions.level, "grade": reactions.grade, "liked": liked, "label": label}
        return columns | {"strength": np.abs(strength).astype(np.float32)}

    def _apply_statuses(self, kind: Array) -> None:
        """Mark the cancelled lines in `kind`, and drop the unpaid ones."""
        is_alone = (self.order < 0) & (self.time == NO_TIME)
        order = groups(self.owner, self.order, self.time, np.where(is_alone, np.arange(len(self.table)), -1))
        cancelled = flag_rows(says_cancelled, self.table, self.roles.status, order)
        # One cancelled line stands for all of that item in its order, since some logs have a row for each status.
        cancelled = in_any_row(cancelled, groups(order, self.item.index))
        kind[cancelled & (kind == Kind.TAKEN)] = Kind.CANCELLED
        unpaid = flag_rows(says_unpaid, self.table, self.roles.status, order) & (kind == Kind.TAKEN)
        self._drop(unpaid, "whose payment failed", "--ignore")
        self.drops_by_design |= bool(unpaid.any())

    def _line_keys(self, strength: Array) -> Array:
        """A hash of what tells a line from others of its item and basket. Cells such as a status change, and do not."""
        roles = self.roles
        if not all(self._has(name) for name in (roles.basket, roles.strength, roles.line) if name):
            return np.full(len(self.table), UNKNOWN_LINES)
        parts = [strength.view(np.int32)]
        if roles.basket:
            parts += [self.marks["order"], hash_ids(ids_in(self.table, roles.line))]
        if roles.basket and self.schema.tells_by_time:
            parts.append(self.line_time)
        return hash_columns(parts)

    def _drop(self, rows: Array, reason: str, option: str | None = None) -> None:
        self.report.record("dropped", np.flatnonzero(rows & self.keep), reason, option)
        self.keep &= ~rows

    def _drop_unusable(self, columns: Arrays) -> None:
        kind, strength = columns["kind"], columns["strength"]
        self._drop(self.item.index < 0, "with no item", "--item-col")
        self._drop(self.owner < 0, "with no user", "--user-col")
        if self.timed:
            self._drop(self.schema.clock.find_broken(self.table, self.time), "with digits missing from the time")
            self._drop(self.time == NO_TIME, "with no time", "--time-col")
        if self.schema.has_ratings and not self.schema.file_order:
            self._drop(self._duplicates(), "exactly the same as an earlier one")
        if self.schema.one_rating_a_pair:
            rated = self.keep & (kind == Kind.TAKEN) & (columns["level"] > 0)
            replaced = replaced_ratings(self.owner, self.item.index, self.time, rated)
            self._drop(replaced, "replaced by the user's later rating of the item")
        self._drop((kind == Kind.RETURNED) & (self.user.index < 0), "returned by no known user")
        if self.schema.rule is None:
            self._drop((strength == 0) & (kind == Kind.TAKEN), f"where {self.roles.strength} is 0", "--ignore")
        returned = np.flatnonzero(self.keep & (kind == Kind.RETURNED))
        self.report.record("returns", returned, "read as returns, not purchases", "--strength-col")
        cancelled = np.flatnonzero(self.keep & (kind == Kind.CANCELLED))
        self.report.record("cancelled", cancelled, "cancelled or refunded, and so not counted as purchases")

    def _duplicates(self) -> Array:
        # Only rows that share a hash of these three need all their cells compared.
        hashes = (self.owner * np.int64(len(self.item) + 1) + self.item.index) * _SCATTER + self.time
        ordered = np.sort(hashes)
        duplicate = np.zeros(len(self.table), bool)
        if len(shared := ordered[~changes(ordered)]):
            rows = np.flatnonzero(pd.Index(hashes).isin(shared))
            cells = (distinct(column.take(rows))[1] for column in self.table.columns.values())
            duplicate[rows] = ~firsts(groups(*cells))
        return duplicate

    def _number_anonymous(self, user: Array, rows: Array, start: int) -> int:
        """Give each anonymous visit a user code from `start`, and return the count of all codes."""
        anonymous = user == UNKNOWN
        visits = groups(self.owner[rows[anonymous]])
        user[anonymous] = start + visits
        count = int(visits.max(initial=-1)) + 1
        self.report.record_anonymous(rows[anonymous], count)
        return start + count

    def _baskets(self, rows: Array) -> Array:
        """What tells baskets apart, besides user and time."""
        if self.roles.is_table:
            return rows
        untimed = np.where(self.order[rows] >= 0, self.order[rows], self.order.max() + 1 + rows)
        return np.where(self.time[rows] == NO_TIME, untimed, 0)

    def _merge_lines(self, events: Events, rows: Array) -> tuple[Events, Array]:
        """Lines of one item in one basket are one event. Of two ratings, the later line holds."""
        keys = [events.user, events.time, events.basket, events.item, events.kind]
        opens = changes(*keys, *([events.level] if self._has_event_types else []))
        what = "merged with another line of the same item in the same basket"
        if opens.all():
            self.report.record("merged", rows[:0], what)
            return events, rows
        starts = np.flatnonzero(opens)
        standing = rows + len(self.table) * (events.level > 0)
        chosen = standing == np.maximum.reduceat(standing, starts)[opens.cumsum() - 1]
        self.report.record("merged", rows[~chosen], what)
        if "lines" in self.marks:
            self._record_lines(rows, opens.cumsum() - 1, events.strength, rows[chosen])
        return replace(events[chosen], strength=np.add.reduceat(events.strength, starts)), rows[chosen]

    def _record_lines(self, rows: Array, event: Array, strength: Array, event_rows: Array) -> None:
        """Give each event of several lines its digest, in the row that stands for it."""
        key = self.marks["lines"]
        merged = (np.bincount(event)[event] > 1) & (key[rows] != UNKNOWN_LINES)
        rows = rows[merged]
        order = self.marks["order"][rows] if "order" in self.marks else -1
        lines = pd.DataFrame({"event": event[merged], "key": key[rows], "order": order})
        lines = lines.assign(strength=strength[merged].astype(float)).value_counts(sort=False).reset_index(name="count")
        totals, self.lines = sum_lines(lines)
        key[event_rows[totals.index]] = totals["digest"]

    @property
    def _has_event_types(self) -> bool:
        return self.schema.has_event_types and self._has(self.roles.label)

    def _join_funnels(self, events: Events, rows: Array) -> tuple[Events, Array]:
        events, kept = in_funnels(events, self.session[rows], by_gap=self.timed and self.schema.clock.calendar)
        what = "showing an item again, or one that was taken"
        self.report.record("merged", np.delete(rows, kept), what)
        return events, rows[kept]


def in_order(events: Events) -> Array:
    """The order that sorts the events. Within a basket it does not depend on the order of the rows."""
    kind = events.kind * ~events.in_history
    return sorted_by(events.user, events.time, events.basket, events.item, kind, events.level)


def with_baskets_numbered(events: Events) -> Events:
    return replace(events, basket=changes(events.user, events.time, events.basket).cumsum() - 1)


def row_times(table: Table) -> Array:
    return np.arange(len(table), dtype=np.int64) * SECOND
