"""Whose history each row of a log is in."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.fields import Array
from nextlike.ingest.roles.roles import Roles
from nextlike.ingest.vocabulary import distinct_ids
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.table import TEXT, Table
from nextlike.parsing.values import to_numpy

GUESTS = ("guest", "anonymous", "anon", "unknown", "(not set)", "-1", "-1.0")
ZEROS = ("0", "0.0")


def find_guests(users: pa.Array, counts: Array) -> list[str]:
    """Ids that a shop gives to everyone who is not signed in. 0 is one only if it dwarfs every other user."""
    guests = users.filter(pc.is_in(pc.utf8_lower(users), pa.array(GUESTS, TEXT))).to_pylist()
    if len(users) > 20:
        second, busiest = np.argsort(counts)[-2:]
        if users[busiest].as_py() in ZEROS and counts[busiest] > 5 * counts[second]:
            guests.append(users[busiest].as_py())
    return guests


def ids_in(table: Table, name: str | None) -> Distinct:
    """All missing if the table has no such column."""
    if name is None or name not in table.columns:
        return Distinct(pa.array([], TEXT), np.full(len(table), -1, np.int32))
    return distinct_ids(table.columns[name])


class Owners:
    def __init__(self, table: Table, roles: Roles, guests: list[str]) -> None:
        self.orders, self.sessions = ids_in(table, roles.basket), ids_in(table, roles.session)
        users = ids_in(table, roles.user)
        self.user = self._filled(users.where(~to_numpy(pc.is_in(users.values, pa.array(guests, TEXT)))))
        self.keeps_every_row = roles.keeps_every_row

    @property
    def _visit(self) -> Array:
        """Each row's session or else its order, as one range of numbers; -1 for neither."""
        session, order = self.sessions.index, self.orders.index
        return np.where(session >= 0, session + np.int64(order.max() + 1), order)

    def _filled(self, users: Distinct) -> Distinct:
        """A blank user is the one named elsewhere in the same order or session."""
        if (users.index >= 0).all():
            return users
        visit = self._visit
        named = (users.index >= 0) & (visit >= 0)
        of_visit = np.full(visit.max() + 2, -1, np.int32)
        of_visit[visit[named]] = users.index[named]
        of_visit[visit[named & (of_visit[visit] != users.index)]] = -1  # shared by several users
        return replace(users, index=np.where(users.index >= 0, users.index, of_visit[visit]))

    def number_owners(self) -> Array:
        """Each row's user, or else its anonymous visit, as one range of numbers; -1 for nobody's."""
        if (self.user.index >= 0).all():
            return self.user.index
        visit = self._visit
        if self.keeps_every_row:
            visit = np.where(visit >= 0, visit, visit.max() + 1 + np.arange(len(visit)))
        return np.where(self.user.index >= 0, self.user.index, np.where(visit >= 0, visit + len(self.user), -1))
