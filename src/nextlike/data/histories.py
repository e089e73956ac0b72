"""Users' histories and features, and views of a subset of their events."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from nextlike.data.events import NO_TIME, Events, spans
from nextlike.data.fields import Array, Fields


class RequestTimes(NamedTuple):
    """When each user is asked about."""

    time: Array  # int64 microseconds; NO_TIME is the newest time that the model knows
    given: bool | Array  # for all or for each: whether the request named the time, so that it says when they came back

    def select(self, users: Array) -> "RequestTimes":
        return RequestTimes(self.time[users], self.given if isinstance(self.given, bool) else self.given[users])


@dataclass(frozen=True)
class Histories:
    """Some users' events and features: what a model is trained on and asked about."""

    events: Events
    fields: Fields  # user features, a row a user
    codes: Array  # each user's code in the model's vocabulary; UNKNOWN for a visitor or an anonymous basket
    # None asks about everyone at the newest time that the model knows.
    asked: RequestTimes | None = field(default=None, metadata={"stored": False})

    def __len__(self) -> int:
        return self.events.users

    def select(self, users: Array) -> Self:
        asked = None if self.asked is None else self.asked.select(users)
        return type(self)(self.events.of_users(users), self.fields[users], self.codes[users], asked)

    @property
    def asked_times(self) -> Array:
        """[users]: NO_TIME for one who is asked about at the newest time."""
        return np.full(len(self), NO_TIME) if self.asked is None else self.asked.time

    def at_last_events(self) -> Self:
        """The same histories, each asked about at its own last known time."""
        time = np.full(len(self), NO_TIME)
        np.maximum.at(time, self.events.user, self.events.time)
        return replace(self, asked=RequestTimes(time, given=False))

    def where(self, keep: Array | slice) -> Self:
        """The same users, with only the chosen events."""
        return replace(self, events=self.events[keep])

    def shuffled(self, rng: np.random.Generator) -> Self:
        """Each user's baskets in a random order."""
        basket = self.events.basket_number
        basket_keys = rng.integers(0, 2**31, len(basket))
        return self._sort_by(basket_keys[basket])

    def in_canonical_order(self) -> Self:
        """Each user's baskets in an arbitrary order that depends only on what they hold."""
        events = self.events
        basket = events.basket_number
        item_hashes = (events.item.astype(np.int64) + 1) * 2654435761 % 2**31
        basket_keys = np.bincount(basket, item_hashes).astype(np.int64) % 2**31
        return self._sort_by(basket_keys[basket])

    def _sort_by(self, key: Array) -> Self:
        order = np.argsort(self.events.user.astype(np.int64) << 31 | key, kind="stable")
        return replace(self, events=self.events[order])


def every(events: Events) -> Array:
    """The filter that chooses every event."""
    return np.ones(len(events), bool)


@dataclass(frozen=True)
class EventView:
    """A subset of the events, such as those that train. They are copied only a block or a few users at a time."""

    whole: Histories
    keep: Array | None = None  # bool, for each event; None keeps all

    def blocks(self) -> Iterator[Events]:
        """Yield copies of the kept events, whole users at a time. User codes stay those of `whole`."""
        for rows, block in self.whole.events.blocks():
            yield block if self.keep is None else block[self.keep[rows]]

    def marked(self) -> Iterator[tuple[Events, Array]]:
        """Yield each block uncopied, with a mask of its kept events. Cheaper than `blocks` for a few columns."""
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
        """Return these users' histories, with only the kept events."""
        histories = self.whole.select(users)
        if self.keep is None:
            return histories
        offsets = self.whole.events.offsets
        rows, _ = spans(offsets[users], offsets[users + 1])
        return histories.where(self.keep[rows])
