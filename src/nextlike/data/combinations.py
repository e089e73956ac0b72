"""Target statistics of a table: how many rows are liked and not liked, for combinations of their columns' values."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, Self

import numpy as np

from nextlike.data.events import UNKNOWN
from nextlike.data.fields import Array
from nextlike.data.histories import EventView

MOST_COLUMNS = 10  # those with the most values
MOST_COMBINATIONS = 64

# From its highest bits down, a key holds the combination's number, its user if it has one, and a hash of its values.
# The user is in the clear so that their counts can be found and erased.
USER_BITS = 27
HASH_BITS = 29
LOWEST_KEY = -(2**62)  # of no user and with no rows; every search finds at least this key
USER_COLUMN = 0  # the item is next
FIRST_CONTEXT_COLUMN = 2


def list_combinations(columns: int, limit: int) -> list[tuple[int, ...]]:
    """List single columns, pairs, all columns but one of the first two, and triples, up to `limit`.

    Rows that differ in one column alone are a row's nearest neighbours, such as the other items of one request.
    """
    every = range(min(columns, MOST_COLUMNS))
    singles, pairs, triples = (sorted(combinations(every, size), key=max) for size in (1, 2, 3))
    all_but_one = [tuple(column for column in every if column != left_out) for left_out in (0, 1)]
    distinct = dict.fromkeys(singles + pairs + all_but_one + triples)
    return [members for members in distinct if members][:limit]


@dataclass(frozen=True)
class CombinationCounts:
    """A number, a date or a list takes part by its first token, which for a number is a quantile."""

    columns: Array  # [columns]: which of the user, the item and the context's slots are counted
    multipliers: Array  # [columns, combinations]: of the hash; 0 where a column is not in a combination
    keys: Array  # [keys], ascending
    counts: Array  # [keys, 2]: rows that are not liked, and rows that are

    @classmethod
    def choose(cls, view: EventView, limit: int, *, has_users: bool, has_items: bool) -> Self:
        """Choose up to `limit` combinations of the columns that have the most values in `view`. Nothing is counted."""
        values, _ = _read_labelled_rows(view)
        slots = view.whole.events.context.layout.slots
        first_slots = FIRST_CONTEXT_COLUMN + np.cumsum([0, *slots])[:-1]
        available = np.append(np.flatnonzero([has_users, has_items]), first_slots)
        distinct = np.array([len(np.unique(values[:, column])) for column in available])
        columns = available[np.argsort(-distinct, kind="stable")][:MOST_COLUMNS]

        chosen = list_combinations(len(columns), limit)
        multipliers = np.zeros((len(columns), len(chosen)), np.int64)
        rng = np.random.default_rng(0)
        for number, members in enumerate(chosen):
            multipliers[list(members), number] = rng.integers(2**HASH_BITS, size=len(members)) | 1
        return cls(columns, multipliers, np.array([LOWEST_KEY]), np.zeros((1, 2), np.int32))

    @property
    def needs_context(self) -> Array:
        """Which combinations have a column besides the user and the item."""
        return np.asarray(self.multipliers[self.columns >= FIRST_CONTEXT_COLUMN].any(0))

    def count(self, view: EventView) -> Self:
        """Return the counts of the same combinations in the labelled rows of `view` alone."""
        values, label = _read_labelled_rows(view)
        row_keys = self._make_keys(values)
        keys, rows = np.unique(np.append(LOWEST_KEY, row_keys), return_counts=True)
        liked_keys, liked_rows = np.unique(row_keys[label > 0], return_counts=True)
        counts = np.zeros((len(keys), 2), np.int32)
        counts[np.searchsorted(keys, liked_keys), 1] = liked_rows
        counts[1:, 0] = rows[1:] - counts[1:, 1]
        return replace(self, keys=keys, counts=counts)

    def add(self, other: Self) -> Self:
        """Return the sum of two counts of the same combinations."""
        keys = np.union1d(self.keys, other.keys)
        counts = np.zeros((len(keys), 2), np.int32)
        for part in (self, other):
            counts[np.searchsorted(keys, part.keys)] += part.counts
        return replace(self, keys=keys, counts=counts)

    def keep_users(self, users: Array) -> Self:
        """Drop the combinations that include any other user than these rows of the user table."""
        owner = (self.keys >> HASH_BITS) % 2**USER_BITS
        kept = (owner == UNKNOWN) | np.isin(owner, users)
        return replace(self, keys=self.keys[kept], counts=self.counts[kept])

    def look_up(self, user: Array, item: Array, context_tokens: Array) -> Array:
        """Return [candidates, 2, combinations]: the rows that share each combination, not liked and liked."""
        values = np.column_stack([user, item, context_tokens])
        wanted = self._make_keys(values).T  # one combination's keys are adjacent, so searching them in turn is faster
        position = np.searchsorted(self.keys, wanted, side="right") - 1
        position[self.keys[position] != wanted] = 0
        counts = self.counts.take(position, axis=0)
        return counts.transpose(1, 2, 0).astype(np.float32, order="C")

    def measure_typical_counts(self) -> Array:
        """For each combination, the mean over rows of the log of how many rows share their values."""
        rows = self.counts[1:].sum(1)
        number = self.keys[1:] >> (USER_BITS + HASH_BITS)
        size = self.multipliers.shape[1]
        return np.bincount(number, rows * np.log(rows), size) / np.bincount(number, rows, size).clip(min=1)

    def _make_keys(self, values: Array) -> Array:
        numbers = np.arange(self.multipliers.shape[1])
        return make_keys(values.astype(np.int64), self.columns, self.multipliers, numbers)


def _read_labelled_rows(view: EventView) -> tuple[Array, Array]:
    """Return the rows' values and their labels."""
    histories = view.whole
    is_counted = histories.events.labelled if view.keep is None else histories.events.labelled & view.keep
    events = histories.events[is_counted]
    user = histories.codes[events.user]
    return np.column_stack([user, events.item, events.context.tokens]), events.label


def make_keys(values: Any, columns: Any, multipliers: Any, numbers: Any) -> Any:
    """Return [rows, combinations], from int64 arrays or tensors. `numbers` counts the combinations from 0."""
    hashes = (values[:, columns] @ multipliers) & (2**HASH_BITS - 1)
    user_multiplier = (multipliers * (columns == USER_COLUMN)[:, None]).sum(0)
    owner = values[:, USER_COLUMN, None] * (user_multiplier > 0)
    return (numbers * 2**USER_BITS + owner) * 2**HASH_BITS + hashes
