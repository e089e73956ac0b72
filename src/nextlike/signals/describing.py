"""What the learned ranker's features are computed from. One code serves arrays, and tensors for ONNX."""

from functools import cache
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy import sparse

from nextlike.data.array_or_tensor import Values, multiply_matrices, sum_by_index
from nextlike.data.events import NO_TIME, Events, pack_pairs
from nextlike.data.fields import Array, Fields
from nextlike.data.tensor_events import TensorEvents, to_microseconds
from nextlike.signals.query import Query

# Summaries of a history, each by how much an interaction fades with every later basket.
ORDERED_PROFILES = {"last": 0.0, "recent": 0.7, "usual": 0.97}
UNORDERED_PROFILES = {"usual": 1.0}
MAX_AGE = 100  # baskets
LEAST_TOTAL = 1e-9  # of a profile's weights


def get_profiles(*, ordered: bool) -> dict[str, float]:
    return ORDERED_PROFILES if ordered else UNORDERED_PROFILES


@cache
def _tabulate_weights(*, ordered: bool) -> Array:
    """[profiles, ages]"""
    decays = np.array(list(get_profiles(ordered=ordered).values()), np.float32)
    return decays[:, None] ** np.arange(MAX_AGE, dtype=np.float32)


class ItemTables(NamedTuple):
    """What a model knows of each item code, which a signal need not store again."""

    fields: Fields
    vectors: Array  # [items, width]
    counts: Array  # [items]
    ordered: bool  # whether the log has an order

    @property
    def profiles(self) -> dict[str, float]:
        return get_profiles(ordered=self.ordered)


class Profiles(NamedTuple):
    """Some users' recent interactions, weighted for each profile, and the times of their requests."""

    users: int
    user: Values  # [events], sorted
    item: Values  # [events]
    time: Values  # [events]: microseconds, or NO_TIME
    age: Values  # [events]: how many of the user's baskets came later
    is_counted: Values  # [events]: tensors hold other events too, which have no weight
    weights: Values  # [profiles, events]: each user's add up to 1 in each profile, or are all 0
    length: Values  # [users]: the interactions of the whole history
    last_time: Values  # [users]: of the last interaction, or NO_TIME
    now: Values  # [users]: as `Query.now`
    is_timed: Values  # [users]: whether the request named its time
    events: Events | TensorEvents  # the whole histories, with events of every kind
    event_user: Values  # the user of each of those

    @classmethod
    def of_query(cls, query: Query, *, ordered: bool) -> Self:
        users, events = query.users, query.histories.events
        user, item, age = query.interactions
        time = events.time[events.taken]
        if users == 1:  # the usual request, in half the operations
            length, last_time = np.array([len(user)]), time.max(initial=NO_TIME, keepdims=True)
        else:
            length, last_time = np.bincount(user, minlength=users), np.full(users, NO_TIME)
            np.maximum.at(last_time, user, time)
        if ordered and len(age) > MAX_AGE:
            recent = slice(np.count_nonzero(age >= MAX_AGE), None) if users == 1 else age < MAX_AGE
            user, item, age, time = user[recent], item[recent], age[recent], time[recent]

        weights = _tabulate_weights(ordered=ordered).take(age, axis=1, mode="clip")
        if users == 1:
            totals = weights.sum(1, keepdims=True)
        else:
            cell = user + np.arange(0, len(weights) * users, users)[:, None]
            totals = sum_by_index(weights, cell, len(weights) * users).take(cell)
        weights /= np.maximum(totals, LEAST_TOTAL)
        asked = query.histories.asked
        is_timed = np.full(users, False if asked is None else asked.given)
        return cls(
            users=users,
            user=user,
            item=item,
            time=time,
            age=age,
            is_counted=np.ones(len(user), bool),
            weights=weights,
            length=length,
            last_time=last_time,
            now=query.now,
            is_timed=is_timed,
            events=events,
            event_user=events.user,
        )

    @classmethod
    def of_tensors(cls, events: TensorEvents, *, ordered: bool) -> Self:
        """`of_query` for one history."""
        age, _ = events.ages(ordered=ordered)
        counted = events.taken & (age < MAX_AGE)
        decays = torch.tensor(list(get_profiles(ordered=ordered).values()))
        weights = decays[:, None] ** age * counted
        user = torch.zeros_like(events.item)
        time = to_microseconds(events.time)
        return cls(
            users=1,
            user=user,
            item=events.item,
            time=time,
            age=age,
            is_counted=counted,
            weights=weights / weights.sum(1, keepdim=True).clamp(min=LEAST_TOTAL),
            length=events.taken.sum()[None],
            last_time=time.masked_fill(~events.taken, NO_TIME).max()[None],
            now=events.now,
            is_timed=~events.at.isnan(),
            events=events,
            event_user=user,
        )

    def average(self, values: Values) -> Values:
        """[users, profiles, columns]: the weighted means of [events, columns]."""
        if self.users == 1:
            return multiply_matrices(self.weights, values)[None]
        events = np.arange(len(self.user))
        starts = self.user.searchsorted(np.arange(self.users + 1))
        shape = self.users, len(events)
        return np.stack([sparse.csr_array((row, events, starts), shape) @ values for row in self.weights], axis=1)

    def find_nearest(self, candidates: Values, values: Values) -> Values:
        """[users, candidates]: the largest product of [users, candidates, columns] with a row of [events, columns].

        An event counts less with age, as in the last profile. The result is at least 0.
        """
        weights = self.weights[-1]
        if not isinstance(values, np.ndarray):
            faded = values * (weights / weights.max().clamp(min=LEAST_TOTAL))[:, None]
            return (candidates @ faded.T).amax(2)
        nearest = np.zeros(candidates.shape[:2], np.float32)
        starts = [0, len(values)] if self.users == 1 else self.user.searchsorted(np.arange(self.users + 1)).tolist()
        for user, (start, stop) in enumerate(pairwise(starts)):
            if stop > start:
                faded = values[start:stop] * (weights[start:stop, None] / weights[stop - 1])
                nearest[user] = multiply_matrices(faded, candidates[user].T).max(0, initial=0)
        return nearest


class Describer:
    """Computes features of given candidates for the learned ranker.

    For an export, its attributes that are arrays become tensors, and so do the arguments of `describe`. So that method
    is written in the operations of `data.array_or_tensor`.
    """

    names: list[str]

    def describe(self, profiles: Profiles, items: Values) -> list[Values]:
        """Blocks of [users, candidates, features], for `items` of [users, candidates]. Joined, they follow `names`."""
        raise NotImplementedError


def repeat_for_candidates(values: Values, items: Values) -> Values:
    """A block of features from [users, features]."""
    if isinstance(values, np.ndarray):
        return values[:, None].repeat(items.shape[1], axis=1)
    return values[:, None].expand(-1, items.shape[1], -1)


def find_places(user: Values, item: Values, items: Values) -> Values:
    """Each event's place among the flattened candidates, counted from 1; or 0 if its item is not one of its user's."""
    if not isinstance(items, np.ndarray):  # one user
        return ((item[:, None] == items) * (torch.arange(items.shape[1]) + 1)).amax(1)
    candidates = pack_pairs(np.arange(len(items))[:, None], items).ravel()
    order = candidates.argsort()
    pairs = pack_pairs(user, item)
    nearest = order.take(candidates[order].searchsorted(pairs), mode="clip")
    return (nearest + 1) * (candidates[nearest] == pairs)


def take_candidates(values: Values, items: Values) -> Values:
    """A block of features from the values of each place of `find_places`, which may be flattened."""
    places = items.shape[0] * items.shape[1] + 1
    return values.reshape(places, -1)[1:].reshape(*items.shape, -1)
