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


class Basis(IntEnum):
    """What tells a forgotten user's old events from later ones. Model files store these numbers."""

    NOTHING = 0  # none of their events is known to be later
    NO_EVENTS = 1  # none is known to be old
    DATE = 2  # those up to this time are old
    COUNTER = 3  # those up to this position are old
    ORDER = 4  # those of the order with this hash are old
    ITEM = 5  # those with this item are old


Evidence = dict[int, Array]  # for each basis that some data has, a value an event


def gather_evidence(
    schema: Schema, *, time: Array, order: Array | None, item: Array | None, row: Array | None
) -> Evidence:
    """The events' times, and the hashes of their orders, items and table rows, under the bases that they serve."""
    evidence: dict[int, Array | None] = {Basis.ORDER: order, Basis.ITEM: item, row_basis(schema): row}
    if schema.clock.columns:
        evidence[time_basis(schema)] = time
    return {basis: values for basis, values in evidence.items() if values is not None}


def time_basis(schema: Schema) -> Basis:
    return Basis.DATE if schema.clock.calendar else Basis.COUNTER


def row_basis(schema: Schema) -> int:
    """Hashes of a table's rows compare only if the columns are the same, so each set of columns is a basis."""
    return int(hash_texts(pa.array(["\t".join(schema.roles.columns)], TEXT))[0])


@dataclass(frozen=True, eq=False)
class ForgottenUsers:
    entries: Array = field(default_factory=lambda: np.zeros((0, 3), np.int64))  # the id's hash, a basis, a value

    def __len__(self) -> int:
        return len(np.unique(self.entries[:, 0]))

    def adding(self, user: Array, basis: int, values: Array) -> Self:
        """With these values of the users with these hashes marked as old."""
        stored = values if basis <= Basis.COUNTER else hash_columns([user, values])
        return self.joined(type(self)(np.column_stack([user, np.full(len(user), basis), stored])))

    def joined(self, other: "ForgottenUsers") -> Self:
        return type(self)(np.unique(np.vstack([self.entries, other.entries]), axis=0))

    def lists(self, user: Array) -> Array:
        """Which of these hashes are of forgotten users."""
        return pd.Index(user).isin(self.entries[:, 0])

    def covers(self, user: Array, evidence: Evidence) -> Array:
        """Which events are a forgotten user's old ones. Where the data lacks the basis to tell, all of theirs are."""
        old = np.zeros(len(user), bool)
        for basis in np.unique(self.entries[:, 1]).tolist():
            listed, _, values = self.entries[self.entries[:, 1] == basis].T
            theirs = np.flatnonzero(pd.Index(user).isin(listed))
            if basis == Basis.NO_EVENTS:
                continue
            if basis not in evidence:
                old[theirs] = True
            elif basis in (Basis.DATE, Basis.COUNTER):
                latest = pd.Series(values).groupby(listed).max()
                old[theirs] |= evidence[basis][theirs] <= latest.loc[user[theirs]].to_numpy()
            else:
                old[theirs] |= np.isin(hash_columns([user[theirs], evidence[basis][theirs]]), values)
        return old
