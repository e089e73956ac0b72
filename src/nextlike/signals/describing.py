"""What the learned ranker's features are computed from. They are tensor code, which serves requests and ONNX alike."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from nextlike.data.events import NO_TIME
from nextlike.data.fields import Fields
from nextlike.data.tensor_events import TensorEvents, to_microseconds
from nextlike.signals.query import Query

# Summaries of a history, each by how much an interaction fades with every later basket.
ORDERED_PROFILES = {"last": 0.0, "recent": 0.7, "usual": 0.97}
UNORDERED_PROFILES = {"usual": 1.0}
MAX_AGE = 100  # baskets


def get_profiles(*, ordered: bool) -> dict[str, float]:
    return ORDERED_PROFILES if ordered else UNORDERED_PROFILES


class ItemTables(NamedTuple):
    """What a model knows of each item code, which a signal need not store again."""

    fields: Fields
    vectors: Tensor  # [items, width]
    counts: Tensor  # [items]
    ordered: bool  # whether the log has an order

    @property
    def profiles(self) -> dict[str, float]:
        return get_profiles(ordered=self.ordered)


@dataclass(frozen=True)
class Profiles:
    """Some users' recent interactions, weighted for each profile, and the times of their requests."""

    users: int
    user: Tensor  # [events], sorted
    item: Tensor  # [events]
    time: Tensor  # [events]: microseconds, or NO_TIME
    weights: Tensor  # [events, profiles]: each user's add up to 1 in each profile, or are all 0
    length: Tensor  # [users]: the interactions of the whole history
    last_time: Tensor  # [users]: of the last interaction, or NO_TIME
    now: Tensor  # [users]: as `Query.now`
    is_timed: Tensor  # [users]: whether the request named its time

    @classmethod
    def of_query(cls, query: Query, *, ordered: bool) -> Self:
        events = query.histories.events
        user, item, age = query.interactions
        time = events.time[events.taken]
        length = np.bincount(user, minlength=query.users)
        last_time = np.full(query.users, NO_TIME)
        np.maximum.at(last_time, user, time)
        if ordered:
            recent = (age < MAX_AGE).nonzero()[0]
            user, item, age, time = user[recent], item[recent], age[recent], time[recent]

        decays = np.array(list(get_profiles(ordered=ordered).values()), np.float32)
        weights = torch.from_numpy(decays ** age.astype(np.float32)[:, None])
        user_index = torch.from_numpy(user.astype(np.int64))
        asked = query.histories.asked
        return cls(
            users=query.users,
            user=user_index,
            item=torch.from_numpy(item.astype(np.int64)),
            time=torch.from_numpy(time),
            weights=_normalise(weights, user_index, query.users),
            length=torch.from_numpy(length),
            last_time=torch.from_numpy(last_time),
            now=torch.from_numpy(query.now),
            is_timed=torch.from_numpy(np.full(query.users, False if asked is None else asked.given)),
        )

    @classmethod
    def of_tensors(cls, events: TensorEvents, *, ordered: bool) -> Self:
        """`of_query` for one history."""
        age, _ = events.ages(ordered=ordered)
        counted = events.taken & (age < MAX_AGE)
        decays = torch.tensor(list(get_profiles(ordered=ordered).values()))
        user = torch.zeros_like(events.item)
        time = to_microseconds(events.time)
        return cls(
            users=1,
            user=user,
            item=events.item,
            time=time,
            weights=_normalise(decays ** age[:, None] * counted[:, None], user, 1),
            length=events.taken.sum()[None],
            last_time=time.masked_fill(~events.taken, NO_TIME).max()[None],
            now=events.now,
            is_timed=~events.at.isnan(),
        )

    def average(self, values: Tensor) -> Tensor:
        """[users, profiles, columns]: the weighted means of [events, columns]."""
        if self.users == 1:
            return (self.weights.T @ values)[None]
        index = torch.arange(len(self.user))
        starts = torch.searchsorted(self.user, torch.arange(self.users))
        means = [
            nn.functional.embedding_bag(index, values, starts, mode="sum", per_sample_weights=weights)
            for weights in self.weights.T.contiguous()
        ]
        return torch.stack(means, dim=1)


class Describer(nn.Module):
    """Computes features of given candidates for the learned ranker."""

    names: list[str]

    def forward(self, profiles: Profiles, items: Tensor) -> list[Tensor]:
        """Blocks of [users, candidates, features], for `items` of [users, candidates]. Joined, they follow `names`."""
        raise NotImplementedError


def repeat_for_candidates(values: Tensor, items: Tensor) -> Tensor:
    """A block of features from [users, features]."""
    return values[:, None].expand(-1, items.shape[1], -1)


def look_up(table: Tensor, items: Tensor) -> Tensor:
    """`table[items]` for a table of two dimensions, in a third of the time."""
    return nn.functional.embedding(items, table)


def _normalise(weights: Tensor, user: Tensor, users: int) -> Tensor:
    totals = weights.new_zeros(users, weights.shape[1]).index_add(0, user, weights)
    return weights / totals.clamp(min=1e-9).index_select(0, user)
