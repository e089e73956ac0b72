"""Target statistics of a table: how many rows are liked and not liked, for combinations of their columns' values."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from nextlike.data.batch import Candidates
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
        distinct = np.array([len(values[:, column].unique()) for column in available])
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

    def look_up(self, candidates: Candidates) -> Tensor:
        """Return [candidates, 2, combinations]: the rows that share each combination, not liked and liked."""
        values = _join_values(candidates.user, candidates.item, candidates.context.tokens)
        wanted = self._make_keys(values).T  # one combination's keys are adjacent, so searching them in turn is faster
        position = np.searchsorted(self.keys, wanted, side="right") - 1
        position[self.keys[position] != wanted] = 0
        counts = self.counts.take(position, axis=0)
        return torch.from_numpy(counts.transpose(1, 2, 0).astype(np.float32, order="C"))

    def measure_typical_counts(self) -> Array:
        """For each combination, the mean over rows of the log of how many rows share their values."""
        rows = self.counts[1:].sum(1)
        number = self.keys[1:] >> (USER_BITS + HASH_BITS)
        size = self.multipliers.shape[1]
        return np.bincount(number, rows * np.log(rows), size) / np.bincount(number, rows, size).clip(min=1)

    def _make_keys(self, values: Tensor) -> Array:
        return _make_keys(values, torch.from_numpy(self.columns), torch.from_numpy(self.multipliers)).numpy()


class CombinationCountsTwin(nn.Module):
    """`CombinationCounts.look_up` for ONNX, which has no operator for a sorted search."""

    def __init__(self, counted: CombinationCounts) -> None:
        super().__init__()
        self.columns = nn.Buffer(torch.tensor(counted.columns))
        self.multipliers = nn.Buffer(torch.tensor(counted.multipliers))
        self.keys = nn.Buffer(torch.tensor(counted.keys))
        self.counts = nn.Buffer(torch.tensor(counted.counts))

    def forward(self, candidates: Candidates) -> Tensor:
        values = _join_values(candidates.user, candidates.item, candidates.context.tokens)
        wanted = _make_keys(values, self.columns, self.multipliers)
        last = len(self.keys) - 1
        position = torch.zeros_like(wanted)
        for bit in reversed(range(last.bit_length())):
            further = (position + 2**bit).clamp(max=last)
            position = torch.where(self.keys[further] <= wanted, further, position)
        position = position * (self.keys[position] == wanted)
        return self.counts[position].transpose(1, 2).float()


def leave_own_label_out(counts: Tensor, label: Array) -> None:
    """Take each training row out of its own `counts`, in place, so that they look like those of a new row."""
    own = nn.functional.one_hot(torch.from_numpy(label).long(), 2)
    counts -= own[:, :, None]


def _read_labelled_rows(view: EventView) -> tuple[Tensor, Array]:
    """Return the rows' values and their labels."""
    histories = view.whole
    is_counted = histories.events.labelled if view.keep is None else histories.events.labelled & view.keep
    events = histories.events[is_counted]
    user = histories.codes[events.user]
    values = _join_values(
        torch.from_numpy(user), torch.from_numpy(events.item), torch.from_numpy(events.context.tokens)
    )
    return values, events.label


def _join_values(user: Tensor, item: Tensor, context_tokens: Tensor) -> Tensor:
    return torch.cat([user[:, None], item[:, None], context_tokens], 1)


def _make_keys(values: Tensor, columns: Tensor, multipliers: Tensor) -> Tensor:
    """Return [rows, combinations]."""
    counted_values = values.index_select(1, columns).long()
    hashes = (counted_values @ multipliers) & (2**HASH_BITS - 1)
    user_multiplier = (multipliers * (columns == USER_COLUMN)[:, None]).sum(0)
    owner = values[:, USER_COLUMN, None].long() * (user_multiplier > 0)
    number = torch.arange(multipliers.shape[1])
    return (number * 2**USER_BITS + owner) * 2**HASH_BITS + hashes
