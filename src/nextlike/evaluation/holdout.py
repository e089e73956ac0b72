"""Held-out events, with what their users had done before them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from nextlike.data.events import Events
from nextlike.data.fields import Array
from nextlike.data.histories import EventView, Histories
from nextlike.data.splits import VALIDATION_USERS

VALIDATION_LABELS = 100_000
VALIDATION_SCORES, FEWEST_VALIDATED = 1_000_000_000, 2_000
TEST_SCORES, FEWEST_TESTED = 2_000_000_000, 5_000
MOST_EVENTS = 3_000_000  # about so many earlier events are copied, for each of the judged users and the others


def most_tested(histories: Histories, items: int) -> int:
    """How many users' lists a test judges."""
    return max(FEWEST_TESTED, min(TEST_SCORES // items, MOST_EVENTS * len(histories) // max(len(histories.events), 1)))


@dataclass(frozen=True)
class Holdout:
    before: Histories
    events: Events  # of the same users
    items: int  # events may name items beyond these, which no model can recommend
    returning_only: bool = True  # judge lists only for users with a history

    @classmethod
    def for_test(
        cls, before: EventView, held: EventView, items: int, *, table: bool, returning_only: bool = True
    ) -> Self:
        """A fixed random sample of the users if they are too many, and other users for the baselines to learn from."""
        users = len(held.whole) if table else most_tested(before.whole, items)
        chosen = _sampled_users(before, held, users, returning_only)
        everyone = np.union1d(chosen, _raters(before))
        events = held.select(chosen).events
        events = replace(events, users=len(everyone), user=everyone.searchsorted(chosen).astype(np.int32)[events.user])
        return cls(before.select(everyone), events, items, returning_only)

    @classmethod
    def for_validation(cls, before: EventView, held: EventView, items: int, *, reads_history: bool) -> Self:
        users = min(VALIDATION_USERS, max(FEWEST_VALIDATED, VALIDATION_SCORES // items))
        users = users if reads_history else VALIDATION_LABELS  # a row costs far less than a history
        return cls._sampled(before, held, items, users, VALIDATION_LABELS, True)

    def sample(self, users: int, labels: int) -> Self:
        held = EventView(replace(self.before, events=self.events))
        return self._sampled(EventView(self.before), held, self.items, users, labels, self.returning_only)

    @classmethod
    def _sampled(cls, before: EventView, held: EventView, items: int, users: int, labels: int, returning: bool) -> Self:
        """A fixed random sample of the users; or of the rows, where the data has no users."""
        chosen = _sampled_users(before, held, users, returning)
        events = held.select(chosen).events
        if len(chosen) == 1:
            events = events[np.sort(np.random.default_rng(0).permutation(len(events))[:labels])]
        return cls(before.select(chosen), events, items, returning)

    def as_future(self, known_items: Array) -> Self:
        """The labelled events as a model of everything will be asked: of stored users, and some of unknown items."""
        events = self.labelled
        returning = np.diff(self.before.events.offsets)[events.user] > 0
        events = events[returning] if returning.any() else events
        return replace(self, events=replace(events, item=events.item * known_items[events.item]))

    @cached_property
    def judged(self) -> Array:
        held = EventView(replace(self.before, events=self.events))
        return np.flatnonzero(_with_lists(EventView(self.before), held, self.returning_only))

    @cached_property
    def listed(self) -> Histories:
        """The users whose lists are judged."""
        return self.before.select(self.judged)

    @cached_property
    def wanted(self) -> sparse.csr_array:
        """[listed users, items]: what each went on to take."""
        events = self.events.of_users(self.judged)
        return pairs(events[events.taken], max(self.items, int(self.events.item.max(initial=0)) + 1))

    def nearness(self, fade: float) -> sparse.csr_array:
        """`wanted`, with 1 for a user's first held-out basket and `fade` times less for each later one."""
        events = self.events.of_users(self.judged)
        events = events[events.taken]
        basket = np.cumsum(events.opens)
        weight = (fade ** (basket - basket[events.offsets[events.user]]) + 1e-6).astype(np.float32)
        return sparse.csr_array((weight, (events.user, events.item)), shape=self.wanted.shape).minimum(1)

    @cached_property
    def labelled(self) -> Events:
        events = self.events[self.events.labelled]
        events.item[events.item >= self.items] = 0
        return events


def _with_lists(before: EventView, held: EventView, returning_only: bool) -> Array:
    """For each user, whether their list can be judged."""
    took = held.users_with(lambda block: block.taken)
    return took & before.users_with(lambda block: block.in_history) if returning_only else took


def _sampled_users(before: EventView, held: EventView, most: int, returning_only: bool) -> Array:
    """At most so many of the users with a list to judge, and as many of the others with held-out events."""
    rng, listed = np.random.default_rng(0), _with_lists(before, held, returning_only)
    others = held.users_with() & ~listed
    return np.sort(np.concatenate([rng.permutation(np.flatnonzero(group))[:most] for group in (listed, others)]))


def _raters(before: EventView) -> Array:
    """The users with labels, or a fixed random sample of them if their events are too many."""
    users = np.random.default_rng(0).permutation(np.flatnonzero(before.users_with(lambda block: block.labelled)))
    sizes = np.diff(before.whole.events.offsets)[users]
    return users[sizes.cumsum() - sizes < MOST_EVENTS]


def pairs(events: Events, items: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(events), bool), (events.user, events.item)), shape=(events.users, items))
