"""A group of users with all that is known of them: what every model is trained on and asked about."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from nextlike.data.events import Events, spans
from nextlike.data.fields import Array, Fields


@dataclass(frozen=True)
class Histories:
    events: Events
    fields: Fields  # user features, a row a user
    codes: Array  # each user's code in the model's vocabulary; UNKNOWN for a visitor or an anonymous basket

    def __len__(self) -> int:
        return self.events.users

    def select(self, users: Array) -> Self:
        return type(self)(self.events.of_users(users), self.fields[users], self.codes[users])

    def where(self, keep: Array | slice) -> Self:
        """The same users, with only the chosen events."""
        return replace(self, events=self.events[keep])

    def shuffled(self, rng: np.random.Generator) -> Self:
        """Each user's baskets in a random order."""
        basket = self.events.basket_number
        return self._ordered_by(rng.integers(0, 2**31, len(basket))[basket])

    def in_canonical_order(self) -> Self:
        """Each user's baskets in an arbitrary order that depends only on what they hold."""
        events = self.events
        basket = events.basket_number
        scrambled = (events.item.astype(np.int64) + 1) * 2654435761 % 2**31
        return self._ordered_by(np.bincount(basket, scrambled).astype(np.int64)[basket] % 2**31)

    def _ordered_by(self, key: Array) -> Self:
        order = np.argsort(self.events.user.astype(np.int64) << 31 | key, kind="stable")
        return replace(self, events=self.events[order])


def every(events: Events) -> Array:
    return np.ones(len(events), bool)


@dataclass(frozen=True)
class EventView:
    """Some of a cohort's events, such as those that train. They are copied only a block or a few users at a time."""

    whole: Histories
    keep: Array | None = None  # bool, for each event; None keeps all

    def blocks(self) -> Iterator[Events]:
        """The kept events, whole users at a time, under the whole cohort's user codes."""
        for rows, block in self.whole.events.blocks():
            yield block if self.keep is None else block[self.keep[rows]]

    def marked(self) -> Iterator[tuple[Events, Array]]:
        """Views of the whole cohort's blocks, and which events of each are kept: for work on only a few columns."""
        for rows, block in self.whole.events.blocks():
            yield block, every(block) if self.keep is None else self.keep[rows]

    def counts(self, chosen: Callable[[Events], Array], by: Literal["user", "item"], size: int) -> Array:
        """How many of the kept and `chosen` events each user or item has."""
        counts = np.zeros(size, np.int64)
        for block, kept in self.marked():
            np.add.at(counts, getattr(block, by)[kept & chosen(block)], 1)
        return counts

    def any(self, chosen: Callable[[Events], Array]) -> bool:
        return any((kept & chosen(block)).any() for block, kept in self.marked())

    def users_with(self, chosen: Callable[[Events], Array] = every) -> Array:
        """For each user, whether any kept event is `chosen`."""
        return self.counts(chosen, "user", len(self.whole)) > 0

    def select(self, users: Array) -> Histories:
        chosen, offsets = self.whole.select(users), self.whole.events.offsets
        return chosen if self.keep is None else chosen.where(self.keep[spans(offsets[users], offsets[users + 1])[0]])
