"""Which item each column of [users, columns] stands for: every item, or in a large catalogue only candidates."""

from typing import NamedTuple, Self

import numpy as np

from nextlike.data.events import UNKNOWN
from nextlike.data.fields import Array


class Columns:
    """A column for every item, at its code."""

    log_weights: Array | None = None

    def select(self, values: Array) -> Array:
        """[..., items] to [..., columns]."""
        return values

    def to_items(self, column: Array) -> Array:
        return column

    def locate(self, item: Array) -> Array:
        """Each item's column. One that has none gets the unknown item's, which is 0 and is never listed."""
        return item

    def locate_pairs(self, pairs: Array) -> Array:
        """From user * items + item to user * columns + column, for pairs that have columns."""
        return pairs

    def mask_others(self, scores: Array) -> None:
        """Give each user's scores of other users' candidates minus infinity."""


ALL_ITEMS = Columns()


class Sample(NamedTuple):
    """Items that stand for a whole catalogue in a sum of probabilities."""

    items: Array
    log_weights: Array  # the log of how many items each stands for

    @classmethod
    def draw(cls, shares: Array, size: int, order: Array | None = None) -> Self:
        """Draw by `shares`, which add up to 1, at even steps through the `order`."""
        order = np.arange(len(shares)) if order is None else order
        chance = np.minimum(size * shares[order], 1)
        is_drawn = np.diff(np.floor(np.cumsum(chance, dtype=np.float64) + 0.5), prepend=0) > 0
        return cls(order[is_drawn], -np.log(chance[is_drawn], dtype=np.float32))


class Candidates(Columns):
    """A column for each item that is a candidate of any of a few users, in the order of the codes.

    Args:
        pairs: Arrays of the users' candidates, each as user * items + item.
        far: Further such pairs, from the edge of what was searched.
        users: How many there are.
        item_count: The size of the catalogue.
        sample: Further candidates of every user, which stand for the items that are left out.

    Attributes:
        items: [columns].
        log_weights: [users, columns]: the log of how many items a pair stands for. It is minus infinity where the item
            is only another user's candidate, so that a list does not depend on who else is asked about.
        is_near: [users, columns]: which are among the `pairs`. If others score well, so may items that are left out.
    """

    log_weights: Array

    def __init__(self, pairs: list[Array], far: Array, users: int, item_count: int, sample: Sample | None) -> None:
        self._users, self._item_count = users, item_count
        chosen = np.concatenate([far, *pairs], dtype=np.intp)
        sampled = chosen[:0] if sample is None else sample.items
        items = np.concatenate([chosen if users == 1 else chosen % item_count, sampled, [UNKNOWN]], dtype=np.int32)
        items.sort()
        self.items = np.append(UNKNOWN, items[1:][items[1:] != items[:-1]])
        self._column = np.empty(item_count, np.int32)  # clearing it would take longer than all else here
        self._column[self.items] = np.arange(len(self.items), dtype=np.int32)

        self.log_weights = np.full((users, len(self.items)), -np.inf, np.float32)
        if sample is not None:
            self.log_weights[:, self.locate(sample.items)] = sample.log_weights
        located = self.locate_pairs(chosen)
        self.log_weights.reshape(-1)[located] = 0
        self.is_near = np.zeros(self.log_weights.shape, bool)
        self.is_near.reshape(-1)[located[len(far) :]] = True

    def select(self, values: Array) -> Array:
        return values.take(self.items, axis=-1)

    def to_items(self, column: Array) -> Array:
        return self.items.take(column)

    def locate(self, item: Array) -> Array:
        column = self._column.take(item)
        return column * (self.items.take(column, mode="clip") == item)

    def locate_pairs(self, pairs: Array) -> Array:
        if self._users == 1:
            return self._column.take(pairs).astype(np.intp)
        user, item = np.divmod(pairs, self._item_count)
        return user * len(self.items) + self._column.take(item)

    def mask_others(self, scores: Array) -> None:
        if self._users > 1:
            np.putmask(scores, self.log_weights == -np.inf, -np.inf)
