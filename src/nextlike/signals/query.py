"""What ranking is asked about: some users' histories, and the filters on their lists."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from nextlike.data.events import LATEST, NO_TIME
from nextlike.data.fields import Array
from nextlike.data.histories import Histories


@dataclass(frozen=True)
class Filters:
    """Which items a list may hold. None means no limit."""

    seen: str = "auto"  # what to do with the user's own items: auto, exclude, include or only
    allowed: Array | None = None  # bool [items]
    allowed_pairs: sparse.csr_array | None = None  # [users, items]
    excluded_pairs: sparse.csr_array | None = None  # [users, items]

    def for_users(self, users: Array) -> Self:
        """The filters of some of the users, who are numbered from 0 again."""
        if self.allowed_pairs is None and self.excluded_pairs is None:
            return self
        allowed = None if self.allowed_pairs is None else self.allowed_pairs[users]
        excluded = None if self.excluded_pairs is None else self.excluded_pairs[users]
        return replace(self, allowed_pairs=allowed, excluded_pairs=excluded)


NO_FILTERS = Filters()


class Interactions(NamedTuple):
    """The events of kind `TAKEN`, sorted by user and time."""

    user: Array
    item: Array
    age: Array  # how many of the user's baskets came later


@dataclass(frozen=True)
class Query:
    """A few users to rank items for. They are numbered from 0, in the order of `histories`."""

    histories: Histories
    filters: Filters = NO_FILTERS
    k: int = 10  # the most items in a list

    @cached_property
    def users(self) -> int:
        return len(self.histories)

    @cached_property
    def now(self) -> Array:
        """[users]: counts cover the events before this time. A history's own last event is one of them."""
        asked = self.histories.asked
        if asked is None:
            return np.full(self.users, LATEST)
        return np.where(asked.time == NO_TIME, LATEST, asked.time + np.logical_not(asked.given))

    @cached_property
    def interactions(self) -> Interactions:
        events = self.histories.events
        user, item, basket = events.user, events.item, events.basket
        if np.count_nonzero(events.kind):
            taken = events.taken
            user, item, basket = user[taken], item[taken], basket[taken]
        basket_number = np.zeros(len(basket), np.int64)
        np.add.accumulate(basket[1:] != basket[:-1], dtype=np.int64, out=basket_number[1:])
        last_of_user = slice(-1, None) if self.users == 1 else user.searchsorted(user, "right") - 1
        return Interactions(user, item, basket_number[last_of_user] - basket_number)
