"""From a table's rows to events: who owns each row, which rows go, and what makes a basket."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from nextlike.data.events import NO_TIME, SECOND, UNKNOWN, Events, Kind
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.io.cells.distinct import Distinct, distinct
from nextlike.io.cells.groups import changes, firsts, groups, sorted_by
from nextlike.io.cells.numbers import parse_numbers
from nextlike.io.cells.values import blank_missing
from nextlike.io.findings import Finding
from nextlike.io.labels.rules import Reactions
from nextlike.io.labels.words import answer, label_key
from nextlike.io.logs.account import Account
from nextlike.io.logs.funnels import in_funnels
from nextlike.io.logs.owners import Owners, ids_in
from nextlike.io.logs.roles import Roles
from nextlike.io.schema import Schema
from nextlike.io.table import Table
from nextlike.io.vocabulary import Vocabulary

_SCATTER = np.int64(0x2545F4914F6CDD1D)  # any large odd number
_LATEST = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Reading:
    events: Events
    users: Vocabulary
    items: Vocabulary
    findings: list[Finding]
    visits: dict[str, Distinct]  # each row's "order" and "session", where the training data had them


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

    def __init__(self, table: Table, schema: Schema, time: Array | None) -> None:
        self.table, self.schema, self.roles = table, schema, schema.roles
        self.account = Account(len(table))
        self.keep = np.ones(len(table), bool)
        self.timed = time is not None
        self.item, owners = ids_in(table, self.roles.item), Owners(table, self.roles, schema.guests)
        self.order, self.session = owners.orders.index, owners.sessions.index
        self.visits = {"order": owners.orders} if self.roles.basket else {}
        self.visits |= {"session": owners.sessions} if self.roles.session else {}
        self.user, self.owner = owners.user, owners.numbered()
        self.time = self._order_times(np.full(len(table), NO_TIME) if time is None else time)

    def read(self, users: Vocabulary, items: Vocabulary, *, funnels: bool = True) -> tuple[Reading, Array]:
        """The events, with blank context and details, and the row that each came from. There may be none."""
        columns = self._reactions()
        if not self.roles.keeps_every_row:
            self._drop_unusable(columns["kind"], columns["strength"])
        elif self._has(self.roles.item):
            itemless = np.flatnonzero(self.item.index < 0)
            self.account.record("no item", itemless, "kept, with the item unknown", "--item-col")
        columns["strength"][columns["strength"] == 0] = 1
        rows = np.flatnonzero(self.keep)
        items, item = items.coded(self.item.among(rows))
        users, user = users.coded(self.user.among(rows))
        owners = len(users) if self.roles.is_table else self._number_anonymous(user, rows, len(users))
        given = {name: column[rows] for name, column in columns.items()}
        events = Events.build(owners, user, item, time=self.time[rows], basket=self._baskets(rows), **given)
        self._unsorted = rows, user, item
        order = in_order(events)
        events, rows = events[order], rows[order]
        if not self.roles.keeps_every_row:
            events, rows = self._merge_lines(events, rows)
        if funnels and self.schema.has_funnels and self._has_event_types:
            events, rows = self._join_funnels(events, rows)
        findings = self.account.findings(self.table, self.roles)
        return Reading(with_baskets_numbered(events), users, items, findings, self.visits), rows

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

    def _reactions(self) -> dict[str, Array]:
        table, rule = self.table, self.schema.rule
        reactions = rule.read(table) if rule and self._has(rule.column) else Reactions.none(len(table))
        self.account.notes = reactions.findings
        kind, liked, strength = reactions.kind, reactions.liked, np.ones(len(table), np.float32)
        if self.roles.strength and self._has(self.roles.strength):
            strength = np.nan_to_num(parse_numbers(table, self.roles.strength), nan=1).clip(-1e30, 1e30)
            kind[strength < 0] = Kind.RETURNED
        if self._has(self.roles.clicked):
            clicks = ids_in(table, self.roles.clicked)
            no = [answer(label_key(value)) is False for value in clicks.values.to_pylist()]
            kind[clicks.spread(np.array(no, bool), False)] = Kind.SHOWN
        label = np.select([kind == Kind.SHOWN, kind == Kind.RETURNED], [0, -1], liked).astype(np.int8)
        kind[(self.item.index < 0) | self.roles.is_table] = Kind.SHOWN
        if not self.schema.has_like:
            liked = label = np.full(len(table), -1, np.int8)
        columns = {"kind": kind, "level": reactions.level, "grade": reactions.grade, "liked": liked, "label": label}
        return columns | {"strength": np.abs(strength).astype(np.float32)}

    def _drop(self, rows: Array, reason: str, option: str | None = None) -> None:
        self.account.record("dropped", np.flatnonzero(rows & self.keep), reason, option)
        self.keep &= ~rows

    def _drop_unusable(self, kind: Array, strength: Array) -> None:
        self._drop(self.item.index < 0, "with no item", "--item-col")
        self._drop(self.owner < 0, "with no user", "--user-col")
        if self.timed:
            self._drop(self.time == NO_TIME, "with no time", "--time-col")
        # An equal row is a repeat where the order is real, and another showing where impressions have no times.
        if not self.schema.file_order and (self.timed or not self.roles.repeats_rows):
            self._drop(self._duplicates(), "exactly the same as an earlier one")
        self._drop((kind == Kind.RETURNED) & (self.user.index < 0), "returned by no known user")
        if self.schema.rule is None:
            self._drop((strength == 0) & (kind == Kind.TAKEN), f"where {self.roles.strength} is 0", "--ignore")
        returned = np.flatnonzero(self.keep & (kind == Kind.RETURNED))
        self.account.record("returns", returned, "read as returns, not purchases", "--strength-col")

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
        self.account.record_anonymous(rows[anonymous], count)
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
            self.account.record("merged", rows[:0], what)
            return events, rows
        starts = np.flatnonzero(opens)
        standing = rows + len(self.table) * (events.level > 0)
        chosen = standing == np.maximum.reduceat(standing, starts)[opens.cumsum() - 1]
        self.account.record("merged", rows[~chosen], what)
        return replace(events[chosen], strength=np.add.reduceat(events.strength, starts)), rows[chosen]

    @property
    def _has_event_types(self) -> bool:
        return self.schema.has_event_types and self._has(self.roles.label)

    def _join_funnels(self, events: Events, rows: Array) -> tuple[Events, Array]:
        events, kept = in_funnels(events, self.session[rows], by_gap=self.timed and self.schema.clock.calendar)
        what = "showing an item again, or one that was taken"
        self.account.record("merged", np.delete(rows, kept), what)
        return events, rows[kept]


def in_order(events: Events) -> Array:
    """The order that sorts the events. Within a basket it does not depend on the order of the rows."""
    kind = events.kind * ~events.in_history
    return sorted_by(events.user, events.time, events.basket, events.item, kind, events.level)


def with_baskets_numbered(events: Events) -> Events:
    return replace(events, basket=changes(events.user, events.time, events.basket).cumsum() - 1)


def row_times(table: Table) -> Array:
    return np.arange(len(table), dtype=np.int64) * SECOND
