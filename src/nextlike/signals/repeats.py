"""Repeats: how often and how lately a user interacted with each of their own items."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from nextlike.data.events import DAY, NO_TIME, SECOND, Events, Kind, pack_pairs
from nextlike.data.fields import Array
from nextlike.data.tensor_events import TensorEvents, positions
from nextlike.signals.base import Prior, Signal, SparseFeature, TrainingEvents
from nextlike.signals.query import Query

SMOOTHING = 0.05  # added to a decayed count before its log
MAX_STRENGTH = 1e6
IS_CANDIDATE = "is_candidate"  # in the twin's answer, beside the features
# Amounts are on a log scale, and divided so that they vary by about 1.
FEATURES = (
    "count",
    "user_baskets",
    "count_few_baskets",
    "count_many_baskets",
    "count_60_days",
    "baskets_since_last",
    "days_since_last",
    "days_since_first",
    "strength",
    "loyalty",
    "returned",
    "followed_up",
)


@dataclass(frozen=True, eq=False)
class Repeats(Signal):
    """All its features are on the same pairs. The blend reads them with a small network, not with linear weights."""

    name: ClassVar[str] = "repeats"
    features: ClassVar[dict[str, Prior]] = dict.fromkeys(FEATURES, Prior())

    loyalty: Array  # [items]: the log of the item's interactions for each of its users
    ordered: bool

    @classmethod
    def fit(cls, events: TrainingEvents) -> Self:
        users_of_item = events.item_counts.copy()
        for block, kept in events.view.marked():
            np.subtract.at(users_of_item, _find_repeated_items(block, kept & block.taken), 1)
        loyalty = np.log((events.item_counts + 3) / (users_of_item + 3))
        return cls(loyalty.astype(np.float32), events.ordered)

    def candidates(self, query: Query) -> dict[str, SparseFeature]:
        events, items = query.histories.events, len(self.loyalty)
        user, item, age = query.interactions
        pairs, pair_index = np.unique(user * np.int64(items) + item, return_inverse=True)

        def sum_by_pair(values: Array) -> Array:
            return np.bincount(pair_index, values)

        def has_event(kind: Kind) -> Array:
            chosen = events.kind == kind
            return np.isin(pairs, events.user[chosen] * np.int64(items) + events.item[chosen])

        position = np.arange(len(user))
        last, first = np.zeros(len(pairs), np.int64), np.full(len(pairs), len(user))
        np.maximum.at(last, pair_index, position)
        np.minimum.at(first, pair_index, position)

        user_baskets = age[np.searchsorted(user, user)] + 1
        age = age * self.ordered
        days = _find_days_ago(events, user)
        count = np.bincount(pair_index)
        strength = np.minimum(events.strength[events.taken], MAX_STRENGTH)
        features = {
            "count": np.log(count),
            "user_baskets": np.log(user_baskets[last]) / 2,
            **{name: np.log(sum_by_pair(weight) + SMOOTHING) for name, weight in _weigh_by_recency(age, days).items()},
            "baskets_since_last": np.log1p(age[last]) / 2,
            "days_since_last": np.log1p(days[last]) / 3,
            "days_since_first": np.log1p(days[first]) / 3,
            "strength": np.log1p(sum_by_pair(strength) / count) / 2,
            "loyalty": self.loyalty[pairs % items] * 2,
            "returned": has_event(Kind.RETURNED),
            "followed_up": has_event(Kind.FOLLOW_UP),
        }
        return {name: SparseFeature(pairs, values.astype(np.float32)) for name, values in features.items()}

    def twin(self) -> nn.Module:
        return RepeatsTwin(self)


class RepeatsTwin(nn.Module):
    """`Repeats.candidates` for one user. Every item gets values, and `IS_CANDIDATE` says which ones count."""

    def __init__(self, signal: Repeats) -> None:
        super().__init__()
        self.ordered = signal.ordered
        self.loyalty = nn.Buffer(torch.tensor(signal.loyalty))

    def forward(self, events: TensorEvents) -> dict[str, Tensor]:
        taken = events.taken

        def sum_by_item(values: Tensor) -> Tensor:
            return torch.zeros_like(self.loyalty).index_add(0, events.item, values.float())

        def max_by_item(values: Tensor) -> Tensor:
            zeros = torch.zeros_like(self.loyalty, dtype=torch.int64)
            return zeros.scatter_reduce(0, events.item, values * taken, "amax")

        age, user_baskets = events.ages(ordered=self.ordered)
        timed = taken & ~events.time.isnan()
        now = events.time.masked_fill(~timed, -math.inf).max()
        days = (now - events.time).float().masked_fill(~timed, 0) / (DAY / SECOND)

        position, end = positions(age), age.shape[0] - 1
        last = max_by_item(position)
        first = end - max_by_item(end - position)
        count = sum_by_item(taken)
        strength = events.strength.clamp(max=MAX_STRENGTH)
        recency = _weigh_by_recency(age, days)
        return {
            IS_CANDIDATE: count > 0,
            "count": count.clamp(min=1.0).log(),
            "user_baskets": user_baskets.clamp(min=1).float().log().expand_as(count) / 2,
            **{name: (sum_by_item(taken * weight) + SMOOTHING).log() for name, weight in recency.items()},
            "baskets_since_last": age.index_select(0, last).log1p() / 2,
            "days_since_last": days.index_select(0, last).log1p() / 3,
            "days_since_first": days.index_select(0, first).log1p() / 3,
            "strength": (sum_by_item(taken * strength) / count.clamp(min=1.0)).log1p() / 2,
            "loyalty": self.loyalty * 2,
            "returned": sum_by_item(events.kind == int(Kind.RETURNED)).clamp(max=1.0),
            "followed_up": sum_by_item(events.kind == int(Kind.FOLLOW_UP)).clamp(max=1.0),
        }


def _weigh_by_recency(baskets: Any, days: Any) -> dict[str, Any]:
    """Recency weights of a purchase, by baskets and by days since. Takes arrays or tensors."""
    return {"count_few_baskets": 0.7**baskets, "count_many_baskets": 0.93**baskets, "count_60_days": 0.5 ** (days / 60)}


def _find_days_ago(events: Events, user: Array) -> Array:
    """Days from each interaction to its user's last known time. An item given with the request has no time, and 0."""
    time = events.time[events.taken]
    now = np.full(events.users, NO_TIME)
    np.maximum.at(now, user, time)
    return np.where(time == NO_TIME, 0, now[user] - time) / DAY


def _find_repeated_items(events: Events, counted: Array) -> Array:
    """The item of every `counted` event but a user's first with that item."""
    pairs = pack_pairs(events.user[counted], events.item[counted])
    pairs.sort()
    repeated = pairs[1:][pairs[1:] == pairs[:-1]]
    return repeated & 0xFFFFFFFF
