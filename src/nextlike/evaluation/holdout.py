"""Held-out events, with what their users had done before them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy import sparse

from nextlike.data.events import NO_TIME, UNKNOWN, Events
from nextlike.data.fields import Array
from nextlike.data.histories import EventView, Histories, RequestTimes
from nextlike.data.splits import VALIDATION_USERS
from nextlike.specs.base import LIKE, NEXT

if TYPE_CHECKING:
    from nextlike.models.base import Model

# Users are sampled so that scoring the catalogue for them all takes about so many scores.
VALIDATION_SCORES = 1_000_000_000
TEST_SCORES = 500_000_000
FEWEST_VALIDATED = 2_000
FEWEST_TESTED = 5_000
VALIDATION_LABELS = 100_000
MOST_EVENTS = 3_000_000  # about so many earlier events are copied for the tested users, and as many for the others


def most_tested(histories: Histories, items: int) -> int:
    """The most users whose lists a test evaluates."""
    by_time = TEST_SCORES // items
    by_memory = MOST_EVENTS * len(histories) // max(len(histories.events), 1)
    return max(FEWEST_TESTED, min(by_time, by_memory))


@dataclass(frozen=True)
class Holdout:
    before: Histories
    events: Events  # the held-out ones, of the same users
    items: int  # events may name items beyond these, which no model can recommend
    returning_only: bool = True  # evaluate lists only for users with a history
    source_users: Array | None = None  # of a test: each user's number in the views that it was sampled from

    @classmethod
    def for_test(
        cls,
        before: EventView,
        held: EventView,
        items: int,
        *,
        table: bool,
        returning_only: bool = True,
        most: int | None = None,
    ) -> Self:
        """A fixed random sample of the users if they are too many, and other users for the baselines to learn from."""
        most_users = len(held.whole) if table else most_tested(before.whole, items)
        tested = _sample_users(before, held, min(most_users, most or most_users), returning_only)
        everyone = np.union1d(tested, _sample_raters(before))
        events = held.select(tested).events
        new_codes = everyone.searchsorted(tested).astype(np.int32)
        events = replace(events, users=len(everyone), user=new_codes[events.user])
        return cls(before.select(everyone), events, items, returning_only, source_users=everyone)

    @classmethod
    def for_validation(cls, before: EventView, held: EventView, items: int, *, reads_history: bool) -> Self:
        """A sample that is small enough to evaluate after every epoch."""
        if reads_history:
            users = min(VALIDATION_USERS, max(FEWEST_VALIDATED, VALIDATION_SCORES // items))
        else:
            users = VALIDATION_LABELS  # a row costs far less than a history
        return cls._sample(before, held, items, users=users, labels=VALIDATION_LABELS, returning_only=True)

    def sample(self, users: int, labels: int) -> Self:
        """A fixed random sample of so many `users`; or of so many `labels`, where the data has no users."""
        before = EventView(self.before)
        return self._sample(
            before, self._held_view(), self.items, users=users, labels=labels, returning_only=self.returning_only
        )

    @classmethod
    def _sample(
        cls, before: EventView, held: EventView, items: int, *, users: int, labels: int, returning_only: bool
    ) -> Self:
        chosen = _sample_users(before, held, users, returning_only)
        events = held.select(chosen).events
        if len(chosen) == 1:
            rows = np.random.default_rng(0).permutation(len(events))[:labels]
            events = events[np.sort(rows)]
        return cls(before.select(chosen), events, items, returning_only)

    def _held_view(self) -> EventView:
        return EventView(replace(self.before, events=self.events))

    def asked_before_targets(self, newest: int) -> Self:
        """Ask each user at their last event; or at the model's `newest` time, if their targets come after that."""
        first_target = np.full(len(self.before), np.iinfo(np.int64).max)
        np.minimum.at(first_target, self.events.user, self.events.time)
        last_event = self.before.at_last_events().asked_times
        time = np.where(first_target >= newest, np.maximum(last_event, newest), last_event)
        time[first_target < last_event] = NO_TIME  # a random split has no time between history and targets
        return replace(self, before=replace(self.before, asked=RequestTimes(time, given=False)))

    def as_future(self, known_items: Array) -> Self:
        """The labelled events as future requests will be: from stored users, and some for items that are unknown."""
        events = self.labelled
        is_returning = np.diff(self.before.events.offsets)[events.user] > 0
        if is_returning.any():
            events = events[is_returning]
        item = np.where(known_items[events.item], events.item, UNKNOWN)
        return replace(self, events=replace(events, item=item))

    def tests_lists(self, model: Model) -> bool:
        return NEXT in model.learns and len(self.listed) > 0

    def tests_likes(self, model: Model) -> bool:
        return LIKE in model.learns and len(self.labelled) > 0

    def tests(self, model: Model) -> bool:
        """Whether it can evaluate any of the model's tasks."""
        return self.tests_lists(model) or self.tests_likes(model)

    @cached_property
    def listed_users(self) -> Array:
        """The users whose lists are evaluated."""
        return np.flatnonzero(_can_evaluate_list(EventView(self.before), self._held_view(), self.returning_only))

    @cached_property
    def listed(self) -> Histories:
        """The histories of `listed_users`."""
        return self.before.select(self.listed_users)

    @cached_property
    def wanted(self) -> sparse.csr_array:
        """[listed users, items]: the items that each went on to interact with."""
        events = self.events.of_users(self.listed_users)
        items = max(self.items, int(self.events.item.max(initial=0)) + 1)
        return to_pair_matrix(events[events.taken], items)

    @property
    def wanted_counts(self) -> Array:
        return np.diff(self.wanted.indptr)

    def weigh_wanted(self, decay: float) -> sparse.csr_array:
        """`wanted`, with 1 for a user's first held-out basket, multiplied by `decay` for each later one."""
        events = self.events.of_users(self.listed_users)
        events = events[events.taken]
        basket = np.cumsum(events.opens)
        baskets_after_first = basket - basket[events.offsets[events.user]]
        weight = (decay**baskets_after_first + 1e-6).astype(np.float32)
        weights = sparse.csr_array((weight, (events.user, events.item)), shape=self.wanted.shape)
        return weights.minimum(np.float32(1))  # with a plain 1, SciPy 1.14 returns float64

    @cached_property
    def labelled(self) -> Events:
        """The held-out events that have a like label."""
        events = self.events[self.events.labelled]
        events.item[events.item >= self.items] = UNKNOWN
        return events


def to_pair_matrix(events: Events, items: int) -> sparse.csr_array:
    """[users, items]: which pairs have an event."""
    return sparse.csr_array((np.ones(len(events), bool), (events.user, events.item)), shape=(events.users, items))


def _can_evaluate_list(before: EventView, held: EventView, returning_only: bool) -> Array:
    """One bool for each user."""
    has_target = held.users_with(lambda block: block.taken)
    if not returning_only:
        return has_target
    return has_target & before.users_with(lambda block: block.in_history)


def _sample_users(before: EventView, held: EventView, most: int, returning_only: bool) -> Array:
    """At most so many of the users with a list to evaluate, and as many of the others with held-out events."""
    rng = np.random.default_rng(0)
    with_list = _can_evaluate_list(before, held, returning_only)
    others = held.users_with() & ~with_list
    samples = [rng.permutation(np.flatnonzero(group))[:most] for group in (with_list, others)]
    return np.sort(np.concatenate(samples))


def _sample_raters(before: EventView) -> Array:
    """The users with labels, or a fixed random sample of them if their events are too many."""
    raters = np.flatnonzero(before.users_with(lambda block: block.labelled))
    raters = np.random.default_rng(0).permutation(raters)
    lengths = np.diff(before.whole.events.offsets)[raters]
    return raters[lengths.cumsum() - lengths < MOST_EVENTS]
