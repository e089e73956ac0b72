"""The wide half of the model: counts of what follows what, of what is popular now, and of a user's own items."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from nextlike.data import popularity
from nextlike.data.cohort import Excerpt
from nextlike.data.cooccurrence import neighbours
from nextlike.data.events import DAY, NO_TIME, Events, Kind
from nextlike.data.fields import Array

FADES = (0.75, 0.98)  # how much a basket still counts after each later one: the moment, and the taste
FLOOR = 1e-3
FAINTEST = 0.02  # a basket that has faded below this is left out
OWN_SIGNALS = 12


class Own(NamedTuple):
    """The items that users took before."""

    row: Array
    item: Array
    signals: Array  # [pairs, OWN_SIGNALS]


class Votes(NamedTuple):
    """The log of the share of a history's neighbours that each item has, over `FLOOR` and plus 1. It is mostly 0."""

    pair: Array  # distinct flat places in [users, items]
    value: Array

    def add_to(self, scores: Tensor, weight: float = 1.0) -> Tensor:
        scores.view(-1).index_add_(0, torch.from_numpy(self.pair), torch.from_numpy(self.value), alpha=weight)
        return scores

    def at(self, pair: Array, pairs: int) -> Array:
        every = np.zeros(pairs, np.float32)
        every[self.pair] = self.value
        return every[pair]


@dataclass(frozen=True)
class Memory:
    neighbours: sparse.csr_array  # [items, items]
    item_signals: Array  # [ITEM_SIGNALS, items]: the log count, then the log of the recent counts against it
    loyalty: Array  # [items]: the log of how often a user who takes it does so
    ordered: bool

    @classmethod
    def of(cls, excerpt: Excerpt, items: int, *, ordered: bool, calendar: bool) -> Self:
        counts = excerpt.counts(lambda block: block.taken, "item", items)
        signals = popularity.item_signals(excerpt, counts, calendar=calendar)
        return cls(neighbours(excerpt, counts, ordered=ordered), signals, popularity.loyalty(excerpt, counts), ordered)

    def follows(self, events: Events, fades: tuple[float, ...] = FADES) -> tuple[Votes, ...]:
        """For each fade; without order, for none."""
        row, item, age = _ages(events)
        weights = np.array(fades if self.ordered else (1,), np.float32)[:, None] ** age.astype(np.float32)
        weights[weights <= FAINTEST] = 0
        shares = self._shares(row, item, weights, events.users) if events.users > 1 else self._one_users(item, weights)
        return tuple(Votes(pair, np.log(np.add(share, 1, out=share), out=share)) for pair, share in shares)

    def _shares(self, row: Array, item: Array, weights: Array, users: int) -> Iterator[tuple[Array, Array]]:
        """For each row of `weights`: the pairs that the weighted histories vote for, and their shares over `FLOOR`."""
        items = self.neighbours.shape[0]
        for weight in weights:
            near = weight > 0
            starts = np.searchsorted(row[near], np.arange(users + 1)).astype(np.int32)
            votes = sparse.csr_array((weight[near], item[near], starts), (users, items)) @ self.neighbours
            sizes = np.diff(votes.indptr)
            yield (
                (np.arange(users) * items).repeat(sizes) + votes.indices,
                votes.data * _scale(votes.sum(1)).repeat(sizes),
            )

    def _one_users(self, item: Array, weights: Array) -> Iterator[tuple[Array, Array]]:
        """`_shares` without SciPy, whose checks would cost more than the product."""
        graph, near = self.neighbours, weights.any(0)
        first, stop = graph.indptr[item[near]], graph.indptr[item[near] + 1]
        rows = [slice(0), *map(slice, first.tolist(), stop.tolist())]
        others, votes = (np.concatenate([column[each] for each in rows]) for column in (graph.indices, graph.data))
        for weight in weights[:, near]:
            faded = np.count_nonzero(weight == 0)  # the oldest
            spread, counts = weight[faded:].repeat((stop - first)[faded:]), np.zeros(graph.shape[0], np.float32)
            latest = slice(len(votes) - len(spread), None)
            np.add.at(counts, others[latest], votes[latest] * spread)
            voted = (counts > 0).nonzero()[0]
            counts = counts[voted]
            yield voted, counts * _scale(counts.sum())

    def own(self, events: Events) -> Own:
        """How often and how lately, in baskets and in days, each user took each of their items."""
        row, item, age = _ages(events)
        items, taken = len(self.loyalty), events.taken
        pairs, pair = np.unique(row * np.int64(items) + item, return_inverse=True)
        time = events.time[taken]
        now = np.full(events.users, NO_TIME)  # the last known time: items added at call time have none
        np.maximum.at(now, row, time)
        days = np.where(time == NO_TIME, 0, now[row] - time) / DAY
        baskets = age[np.searchsorted(row, row)] + 1
        latest, earliest = np.zeros(len(pairs), np.int64), np.full(len(pairs), len(pair))
        np.maximum.at(latest, pair, np.arange(len(pair)))
        np.minimum.at(earliest, pair, np.arange(len(pair)))
        age = age * self.ordered

        def keys(kind: Kind) -> Array:
            return (events.user * np.int64(items) + events.item)[events.kind == kind]

        count = np.bincount(pair)
        signals = [
            np.log(count),
            np.log(baskets[latest]) / 2,
            *(np.log(np.bincount(pair, fading) + 0.05) for fading in own_fadings(age, days)),
            np.log1p(age[latest]) / 2,
            np.log1p(days[latest]) / 3,
            np.log1p(days[earliest]) / 3,
            np.log1p(np.bincount(pair, np.minimum(events.strength[taken], 1e6)) / count) / 2,
            self.loyalty[pairs % items] * 2,
            np.isin(pairs, keys(Kind.RETURNED)),
            np.isin(pairs, keys(Kind.FOLLOW_UP)),
        ]
        return Own(pairs // items, pairs % items, np.stack(signals, axis=1, dtype=np.float32))


def own_fadings(age: Any, days: Any) -> tuple[Any, ...]:
    """What a purchase still counts for, by the baskets and the days since. The last is halved every 60 days."""
    return 0.7**age, 0.93**age, 0.5 ** (days / 60)


def _scale(total: Any) -> Any:
    return 1 / (total * np.float32(FLOOR) + np.float32(1e-30))


def _ages(events: Events) -> tuple[Array, Array, Array]:
    """The taken events' users and items, and how many of the user's baskets came after each."""
    taken = events.taken
    row, basket = events.user[taken], events.basket[taken]
    number = np.zeros(len(basket), np.int64)
    (basket[1:] != basket[:-1]).cumsum(out=number[1:])
    return row, events.item[taken], number[row.searchsorted(row, "right") - 1] - number
