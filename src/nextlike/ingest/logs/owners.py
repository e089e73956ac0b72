"""Decide whose history each row of a log is in. A visit is a session, or else an order."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.fields import Array
from nextlike.ingest.roles.roles import Roles
from nextlike.ingest.vocabulary import distinct_ids
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.table import TEXT, Table
from nextlike.parsing.values import blank_missing, holds_only_characters, to_numpy

GUESTS = ("guest", "anonymous", "anon", "unknown", "(not set)", "-1", "-1.0")
ZEROS = ("0", "0.0")
_MIN_USERS_TO_SUSPECT_ZERO = 21
_ZERO_LEAD = 5  # user 0 is a guest if it has over this many times the rows of any other


def find_guests(users: pa.Array, counts: Array) -> list[str]:
    """Ids that a shop gives to everyone who is not signed in. 0 is one only if it dwarfs every other user."""
    guests = users.filter(pc.is_in(pc.utf8_lower(users), pa.array(GUESTS, TEXT))).to_pylist()
    if len(users) >= _MIN_USERS_TO_SUSPECT_ZERO:
        second, busiest = np.argsort(counts)[-2:]
        if users[busiest].as_py() in ZEROS and counts[busiest] > _ZERO_LEAD * counts[second]:
            guests.append(users[busiest].as_py())
    return guests


def may_be_anonymous(users: pa.Array) -> bool:
    """Whether any of a column's cells is blank, or an id that `find_guests` might take."""
    if blank_missing(users).null_count:
        return True
    if holds_only_characters(users, "0", "9"):
        return bool(pc.equal(users, "0").true_count)
    return bool(pc.is_in(pc.utf8_lower(users), pa.array(GUESTS + ZEROS, TEXT)).true_count)


def read_ids(table: Table, name: str | None) -> Distinct:
    """A column's ids, all missing if the table has no such column."""
    if name is None or name not in table.columns:
        return Distinct(pa.array([], TEXT), np.full(len(table), -1, np.int32))
    return distinct_ids(table.columns[name])


class Owners:
    """Each row's order, session and user. A guest is no user."""

    def __init__(self, table: Table, roles: Roles, guests: list[str]) -> None:
        self.orders = read_ids(table, roles.basket)
        self.sessions = read_ids(table, roles.session)
        users = read_ids(table, roles.user)
        is_guest = to_numpy(pc.is_in(users.values, pa.array(guests, TEXT)))
        self.user = self._fill_from_visits(users.where(~is_guest))

    @property
    def _visit(self) -> Array:
        """Each row's session or else its order, as one range of numbers; -1 for neither."""
        session, order = self.sessions.index, self.orders.index
        return np.where(session >= 0, session + np.int64(order.max() + 1), order)

    def _fill_from_visits(self, users: Distinct) -> Distinct:
        """A blank user is the one named elsewhere in the same order or session."""
        if (users.index >= 0).all():
            return users
        visit = self._visit
        named = (users.index >= 0) & (visit >= 0)
        user_of_visit = np.full(visit.max() + 2, -1, np.int32)
        user_of_visit[visit[named]] = users.index[named]
        is_shared = named & (user_of_visit[visit] != users.index)
        user_of_visit[visit[is_shared]] = -1
        return replace(users, index=np.where(users.index >= 0, users.index, user_of_visit[visit]))

    def number_owners(self, *, own_visits: bool) -> Array:
        """Each row's user, or else its anonymous visit, as one range of numbers.

        A row with neither gets -1, or with `own_visits` is a visit of its own.
        """
        if (self.user.index >= 0).all():
            return self.user.index
        visit = self._visit
        if own_visits:
            visit = np.where(visit >= 0, visit, visit.max() + 1 + np.arange(len(visit)))
        anonymous_owner = np.where(visit >= 0, visit + len(self.user), -1)
        return np.where(self.user.index >= 0, self.user.index, anonymous_owner)
