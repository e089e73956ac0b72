"""Held-out events, with what their users had done before them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from nextlike.data.cohort import Cohort
from nextlike.data.events import Events


@dataclass(frozen=True)
class Holdout:
    before: Cohort
    events: Events  # of the same users
    items: int  # events may name items beyond these, which no model can recommend
    returning_only: bool = True  # judge lists only for users with a history

    def sample(self, users: int, labels: int) -> Self:
        """A fixed random sample of the users; or of the rows, where the data has no users."""
        rng = np.random.default_rng(0)
        present = np.unique(self.events.user)
        if len(present) == 1:
            rows = np.sort(rng.permutation(len(self.events))[:labels])
            return type(self)(self.before, self.events[rows], self.items, self.returning_only)
        chosen = np.sort(np.concatenate([rng.permutation(part)[:users] for part in self._judged_and_others(present)]))
        return type(self)(self.before.select(chosen), self.events.of_users(chosen), self.items, self.returning_only)

    def _judged_and_others(self, present: np.ndarray) -> list[np.ndarray]:
        return [self._judged, np.setdiff1d(present, self._judged)]

    @cached_property
    def _judged(self) -> np.ndarray:
        users = np.unique(self.events.user[self.events.taken])
        past = self.before.events
        return np.intersect1d(users, past.user[past.in_history]) if self.returning_only else users

    @cached_property
    def listed(self) -> Cohort:
        """The users whose lists are judged."""
        return self.before.select(self._judged)

    @cached_property
    def wanted(self) -> sparse.csr_array:
        """[listed users, items]: what each went on to take."""
        events = self.events.of_users(self._judged)
        return pairs(events[events.taken], max(self.items, int(self.events.item.max(initial=0)) + 1))

    def nearness(self, fade: float) -> sparse.csr_array:
        """`wanted`, with 1 for a user's first held-out basket and `fade` times less for each later one."""
        events = self.events.of_users(self._judged)
        events = events[events.taken]
        basket = np.cumsum(events.opens)
        weight = (fade ** (basket - basket[events.offsets[events.user]]) + 1e-6).astype(np.float32)
        return sparse.csr_array((weight, (events.user, events.item)), shape=self.wanted.shape).minimum(1)

    @cached_property
    def labelled(self) -> Events:
        events = self.events[self.events.label >= 0]
        events.item[events.item >= self.items] = 0
        return events


def pairs(events: Events, items: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(events), bool), (events.user, events.item)), shape=(events.users, items))
