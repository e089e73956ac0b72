"""The users that a model has forgotten, as hashes, so that later files cannot bring their old events back."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from nextlike.data.fields import Array
from nextlike.ingest.hashing import hash_columns, hash_texts
from nextlike.ingest.schema import Schema
from nextlike.parsing.table import TEXT

_USER, _BASIS = 0, 1  # columns of `ForgottenUsers.entries`


class Basis(IntEnum):
    """The test that tells a forgotten user's old events from later ones. Model files store these numbers."""

    NOTHING = 0  # no test: all their events count as old
    NO_EVENTS = 1  # only lists the user: none of their events counts as old. The value is a removal's time, or 0.
    DATE = 2  # those up to this time are old
    COUNTER = 3  # those up to this position are old
    ORDER = 4  # those of the order with this hash are old
    ITEM = 5  # those with this item are old


Evidence = dict[int, Array]  # for each basis that the data can supply, each event's value


def gather_evidence(schema: Schema, *, time: Array, order: Array | None, item: Array | None) -> Evidence:
    """File the events' times, and the hashes of their orders and items, each under its basis."""
    evidence: dict[int, Array | None] = {Basis.ORDER: order, Basis.ITEM: item}
    if schema.clock.columns:
        evidence[Basis.DATE if schema.clock.calendar else Basis.COUNTER] = time
    return {basis: values for basis, values in evidence.items() if values is not None}


def row_basis(schema: Schema) -> int:
    """Hashes of a table's rows compare only if the columns are the same, so each set of columns is a basis."""
    return int(hash_texts(pa.array(["\t".join(schema.roles.columns)], TEXT))[0])


@dataclass(frozen=True, eq=False)
class ForgottenUsers:
    """Each row of `entries` holds the hash of a user id, a basis, and the value that marks old events by it."""

    entries: Array = field(default_factory=lambda: np.zeros((0, 3), np.int64))

    def __len__(self) -> int:
        return len(self.user_hashes)

    @property
    def user_hashes(self) -> Array:
        return np.unique(self.entries[:, _USER])

    def list_values(self, basis: int) -> set[tuple[int, int]]:
        """The user's hash and the value of each entry with this basis."""
        return {(user, value) for user, _, value in self.entries[self.entries[:, _BASIS] == basis].tolist()}

    def with_entries(self, user: Array, basis: int, values: Array) -> Self:
        """Add an entry for each `user` hash and its value."""
        stored = values if basis <= Basis.COUNTER else hash_columns([user, values])
        entries = np.column_stack([user, np.full(len(user), basis), stored])
        return self.union(type(self)(entries))

    def union(self, other: "ForgottenUsers") -> Self:
        return type(self)(np.unique(np.vstack([self.entries, other.entries]), axis=0))

    def includes(self, user: Array) -> Array:
        """Which of these hashes are of forgotten users."""
        return pd.Index(user).isin(self.entries[:, _USER])

    def covers(self, user: Array, evidence: Evidence) -> Array:
        """Which events are a forgotten user's old ones. Where the data lacks the basis to tell, all of theirs are."""
        old = np.zeros(len(user), bool)
        for basis in np.unique(self.entries[:, _BASIS]).tolist():
            if basis == Basis.NO_EVENTS:
                continue
            listed, _, values = self.entries[self.entries[:, _BASIS] == basis].T
            theirs = np.flatnonzero(pd.Index(user).isin(listed))
            if basis not in evidence:
                old[theirs] = True
            elif basis in (Basis.DATE, Basis.COUNTER):
                latest = pd.Series(values).groupby(listed).max()
                old[theirs] |= evidence[basis][theirs] <= latest.loc[user[theirs]].to_numpy()
            else:
                old[theirs] |= np.isin(hash_columns([user[theirs], evidence[basis][theirs]]), values)
        return old
