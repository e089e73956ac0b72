"""The wide half of the model: counts of what follows what, of what is popular now, and of a user's own items."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from torch import Tensor

from nextlike.data import popularity
from nextlike.data.cooccurrence import neighbours, ties
from nextlike.data.events import DAY, NO_TIME, Events, Kind
from nextlike.data.fields import Array
from nextlike.data.histories import EventView

FAINTEST = 0.02  # a basket that has faded below this is left out
OWN_SIGNALS = 12


class Own(NamedTuple):
    """The items that users took before."""

    row: Array
    item: Array
    signals: Array  # [pairs, OWN_SIGNALS]


class Votes(NamedTuple):
    """For one tie, log(1 + an item's share of the history's neighbours / the floor), wherever that is not 0."""

    pair: Array  # distinct flat places in [users, items]
    values: Array

    def at(self, pair: Array, size: int) -> Array:
        """For any places among `size`."""
        values = np.zeros(size, np.float32)
        values[self.pair] = self.values
        return values[pair]


def add_votes(scores: Tensor, votes: Sequence[Votes], weights: Sequence[float]) -> Tensor:
    for (pair, values), weight in zip(votes, weights, strict=False):
        np.add.at(scores.view(-1).numpy(), pair, values * weight)
    return scores


@dataclass(frozen=True)
class Memory:
    neighbours: list[sparse.csr_array]  # [items, items] for each tie
    item_signals: Array  # [ITEM_SIGNALS, items]: the log count, then the log of the recent counts against it
    loyalty: Array  # [items]: the log of how often a user who takes it does so
    ordered: bool

    @classmethod
    def of(cls, view: EventView, items: int, *, ordered: bool, calendar: bool) -> Self:
        counts = view.counts(lambda block: block.taken, "item", items)
        signals = popularity.item_signals(view, counts, calendar=calendar)
        return cls(neighbours(view, counts, ordered=ordered), signals, popularity.loyalty(view, counts), ordered)

    def nearness(self) -> sparse.csr_array:
        """One graph to place items by: taste and succession in equal parts."""
        around, *others = self.neighbours
        return around * (others[0].sum() / around.sum()) + others[0] if others and around.nnz else around

    def votes(self, events: Events) -> list[Votes]:
        row, item, age = _ages(events)
        votes = []
        for graph, tie in zip(self.neighbours, ties(ordered=self.ordered), strict=True):
            weight = np.float32(tie.fade) ** age.astype(np.float32)
            near = (weight > FAINTEST).nonzero()[0]
            voters = graph, item[near], weight[near]
            pair, shares = _shares(*voters, row[near], events.users) if events.users > 1 else _shares_of_one(*voters)
            shares *= 1 / tie.floor
            votes.append(Votes(pair, np.log(np.add(shares, 1, out=shares), out=shares)))
        return votes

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


def _shares(graph: sparse.csr_array, item: Array, weight: Array, row: Array, users: int) -> tuple[Array, Array]:
    """The pairs that the histories vote for, and their shares."""
    voters, column = np.unique(item, return_inverse=True)
    graph = graph[voters]
    totals = np.bincount(row, weight * graph.sum(1)[column]).astype(np.float32)
    starts = np.searchsorted(row, np.arange(users + 1)).astype(np.int32)
    scaled = sparse.csr_array((weight * _scale(totals)[row], column.astype(np.int32), starts), (users, len(voters)))
    votes = scaled @ graph
    return (np.arange(users) * graph.shape[1]).repeat(np.diff(votes.indptr)) + votes.indices, votes.data


def _shares_of_one(graph: sparse.csr_array, item: Array, weight: Array) -> tuple[Array, Array]:
    """`_shares` for one user, for whom SciPy's checks would cost more than the product."""
    first, stop = graph.indptr[item], graph.indptr[item + 1]
    rows = [slice(0), *map(slice, first.tolist(), stop.tolist())]
    others, votes = (np.concatenate([column[each] for each in rows]) for column in (graph.indices, graph.data))
    votes *= weight.repeat(stop - first)
    votes *= _scale(votes.sum())
    if len(item) == 1:
        return others, votes
    shares = np.zeros(graph.shape[1], np.float32)
    np.add.at(shares, others, votes)
    voted = (shares > 0).nonzero()[0]
    return voted, shares[voted]


def _scale(totals: Array) -> Array:
    return 1 / (totals + np.float32(1e-30))


def _ages(events: Events) -> tuple[Array, Array, Array]:
    """The taken events' users and items, and how many of the user's baskets came after each."""
    taken = events.taken
    row, basket = events.user[taken], events.basket[taken]
    number = np.zeros(len(basket), np.int64)
    (basket[1:] != basket[:-1]).cumsum(out=number[1:])
    return row, events.item[taken], number[row.searchsorted(row, "right") - 1] - number
