"""The named users' events, timed in days, as an audience is learned from them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from nextlike.data.content import ContentVectors
from nextlike.data.events import DAY, NO_TIME, Events, spans
from nextlike.data.fields import Array, Fields


@dataclass(frozen=True, eq=False)
class EventLog:
    """One entry an event in every array, sorted by user and time."""

    users: int
    user: Array
    item: Array
    age: Array  # days before the end of the log
    opens_basket: Array
    opens_visit: Array  # a visit is a user's events of one day
    item_fields: Fields

    @classmethod
    def of(cls, events: Events, named_users: int, item_fields: Fields, end: int) -> Self:
        """The dated events of the first `named_users` user codes, up to the time `end`."""
        is_dated = (events.time != NO_TIME) & (events.time <= end)
        rows = np.flatnonzero(events.seen & is_dated & (events.user < named_users))
        user, time = events.user[rows], events.time[rows]
        opens_user = np.diff(user, prepend=-1) != 0
        return cls(
            users=named_users,
            user=user,
            item=events.item[rows],
            age=((end - time) / DAY).astype(np.float32),
            opens_basket=opens_user | (np.diff(events.basket[rows], prepend=-1) != 0),
            opens_visit=opens_user | (np.diff(time // DAY, prepend=-1) != 0),
            item_fields=item_fields,
        )

    @property
    def items(self) -> int:
        return len(self.item_fields)

    @cached_property
    def span(self) -> float:
        """The days that the log covers, less a few stray early events."""
        return float(np.quantile(self.age, 0.995)) if len(self.age) else 0.0

    @cached_property
    def _by_item(self) -> tuple[Array, Array]:
        order = np.argsort(self.item, kind="stable")
        return order, np.searchsorted(self.item[order], np.arange(self.items + 1))

    def find_events_of(self, items: Array) -> tuple[Array, Array]:
        """These items' events, and for each the position of its item among them."""
        order, offsets = self._by_item
        places, position = spans(offsets[items], offsets[items + 1])
        return order[places], position

    @cached_property
    def pairs(self) -> tuple[Array, sparse.csr_array]:
        """Each event's entry in a [users, items] matrix of the distinct pairs, and that matrix."""
        keys, entry = np.unique(self.user.astype(np.int64) * self.items + self.item, return_inverse=True)
        coordinates = (keys // self.items).astype(np.int32), (keys % self.items).astype(np.int32)
        return entry, sparse.csr_array((np.ones(len(keys), np.float32), coordinates), (self.users, self.items))

    @cached_property
    def content(self) -> sparse.csr_array:
        """[items, tokens], with rows of unit length, in which a rare token outweighs a common one of any column."""
        vectors = ContentVectors.of(self.item_fields)
        item, slot = vectors.weights.nonzero()
        token = vectors.tokens[item, slot]
        weight = vectors.weights[item, slot] * np.log1p(self.items / np.bincount(token)[token])
        weight /= np.sqrt(np.bincount(item, weight**2))[item]
        shape = (self.items, max(vectors.token_count, 1))
        return sparse.csr_array((weight.astype(np.float32), (item, token)), shape)

    def time_first_visits(self, cut: float) -> Array:
        """[users]: the days from `cut` days before the end to each user's next event, or infinity."""
        later = self.age < cut
        waits = np.full(self.users, np.inf, np.float32)
        np.minimum.at(waits, self.user[later], cut - self.age[later])
        return waits

    def time_first_takes(self, cut: float, items: Array) -> Array:
        """[users, items]: the days from `cut` days before the end to each pair's next event, or infinity."""
        rows, position = self.find_events_of(items)
        later = self.age[rows] < cut
        rows, position = rows[later], position[later]
        waits = np.full((self.users, len(items)), np.inf, np.float32)
        np.minimum.at(waits, (self.user[rows], position), cut - self.age[rows])
        return waits
