"""The wide half of the model: counts of what follows what, of what is popular now, and of a user's own items."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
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
    """For each fade, log(1 + an item's share of the history's neighbours / FLOOR), wherever one is not 0."""

    pair: Array  # distinct flat places in [users, items]
    values: Array  # [fades, pairs]

    def add_to(self, scores: Tensor, weights: Sequence[float]) -> Tensor:
        weighted = sum(weight * values for weight, values in zip(weights, self.values, strict=False))
        np.add.at(scores.view(-1).numpy(), self.pair, weighted)
        return scores

    def at(self, pair: Array, size: int) -> Array:
        """[fades, pairs], for any places among `size`."""
        place = np.zeros(size, np.int32)
        place[self.pair] = np.arange(1, len(self.pair) + 1, dtype=np.int32)
        found, values = place[pair], np.zeros((len(self.values), len(pair)), np.float32)
        values[:, found > 0] = self.values[:, found[found > 0] - 1]
        return values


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

    def follows(self, events: Events, fades: tuple[float, ...] = FADES) -> Votes:
        """For one or two rising `fades`; without order, for one that does not fade."""
        row, item, age = _ages(events)
        weights = np.array(fades if self.ordered else (1,), np.float32)[:, None] ** age.astype(np.float32)
        weights[weights <= FAINTEST] = 0
        near = weights[-1].nonzero()[0]
        row, item, weights = row[near], item[near], weights.take(near, axis=1)
        pair, shares = self._shares(row, item, weights, events.users) if events.users > 1 else self._one(item, weights)
        return Votes(pair, np.log(np.add(shares, 1, out=shares), out=shares))

    def _shares(self, row: Array, item: Array, weights: Array, users: int) -> tuple[Array, Array]:
        """The pairs that the histories vote for, and for each row of `weights` their shares over `FLOOR`."""
        voters, column = np.unique(item, return_inverse=True)
        graph = self.neighbours[voters]
        totals = np.array([np.bincount(row, each) for each in weights * graph.sum(1)[column]], np.float32)
        # Finding the pairs costs more than summing. As the parts of a complex number, two fades share that work.
        kind = np.complex64 if len(weights) == 2 else np.float32
        joined = np.ascontiguousarray((weights * _scale(totals)[:, row]).T).view(kind).ravel()
        starts = np.searchsorted(row, np.arange(users + 1)).astype(np.int32)
        votes = sparse.csr_array((joined, column.astype(np.int32), starts), (users, len(voters))) @ graph
        pair = (np.arange(users) * graph.shape[1]).repeat(np.diff(votes.indptr)) + votes.indices
        return pair, votes.data.view(np.float32).reshape(-1, len(weights)).T

    def _one(self, item: Array, weights: Array) -> tuple[Array, Array]:
        """`_shares` for one user, for whom SciPy's checks would cost more than the product."""
        graph = self.neighbours
        first, stop = graph.indptr[item], graph.indptr[item + 1]
        rows = [slice(0), *map(slice, first.tolist(), stop.tolist())]
        others, votes = (np.concatenate([column[each] for each in rows]) for column in (graph.indices, graph.data))
        counts = np.zeros((len(weights), graph.shape[1]), np.float32)
        for weight, count in zip(weights, counts, strict=True):
            faded = np.count_nonzero(weight == 0)  # the oldest
            spread = weight[faded:].repeat((stop - first)[faded:])
            latest = slice(len(votes) - len(spread), None)
            np.add.at(count, others[latest], votes[latest] * spread)
        voted = (counts[-1] > 0).nonzero()[0]
        counts = counts.take(voted, axis=1)
        return voted, counts * _scale(counts.sum(1, keepdims=True))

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


def _scale(totals: Array) -> Array:
    return 1 / (totals * np.float32(FLOOR) + np.float32(1e-30))


def _ages(events: Events) -> tuple[Array, Array, Array]:
    """The taken events' users and items, and how many of the user's baskets came after each."""
    taken = events.taken
    row, basket = events.user[taken], events.basket[taken]
    number = np.zeros(len(basket), np.int64)
    (basket[1:] != basket[:-1]).cumsum(out=number[1:])
    return row, events.item[taken], number[row.searchsorted(row, "right") - 1] - number
