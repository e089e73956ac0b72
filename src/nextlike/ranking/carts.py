"""Complete carts: a linear score from the counts of orders, and then a learned ranker on its best items."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from nextlike.data.events import Events, pack_pairs, spans
from nextlike.data.fields import Array, Fields
from nextlike.data.histories import EventView, Histories
from nextlike.data.orders import SMOOTHING, OrderCounts, Orders
from nextlike.data.spectral import spectral_vectors
from nextlike.ranking.columns import ALL_ITEMS, Candidates, Columns, Sample
from nextlike.ranking.learned import CANDIDATES, HistoryDescriber, LearnedRanker, RankerWeights, normalise_candidates
from nextlike.ranking.second_stage import Shortlist
from nextlike.ranking.selection import top_k
from nextlike.ranking.visitors import find_past_requests
from nextlike.signals import Signals
from nextlike.signals.content import Content
from nextlike.signals.describing import Describer, ItemTables, Profiles, find_places, repeat_for_candidates
from nextlike.signals.item_graph import pack_graph, unpack_graph
from nextlike.signals.query import Query
from nextlike.signals.trend import Trend

PRIOR_ORDERS = 20.0  # an item in fewer orders than this is mostly completed with what is popular
POPULARITY_DISCOUNT = 0.3  # 0 ranks by P(item | cart), and a half by the cosine
TREND_WEIGHT = 0.2
OWN_WEIGHT = 1.0
OWN_DECAYS = np.array([0.8, 0.98], np.float32)  # for each later basket of the customer
FLOOR = 1e-3
WIDTH = 32
USUAL_CANDIDATES = 512
SAMPLED_ITEMS = 512


@dataclass(frozen=True, eq=False)
class CartModel:
    """What a model keeps to answer carts. None of it belongs to one user."""

    counts: OrderCounts
    vectors: Array  # [items, width]: a factorisation of the counts for the ranker; without one, the width is 0
    weights: RankerWeights | None = None  # None ranks by the linear score alone

    @classmethod
    def count(cls, view: EventView, items: int, *, calendar: bool, order_keys: Array | None = None) -> Self:
        """Count the orders of `view`, which `order_keys` group as in `Orders.collect`."""
        counts = OrderCounts.count(Orders.collect(view, order_keys), items, calendar=calendar)
        return cls(counts, np.zeros((items, 0), np.float32))

    def factorise(self) -> Self:
        """Add the vectors, by which the ranker relates items that have shared few orders or none."""
        scale = sparse.diags_array((self.counts.totals + SMOOTHING) ** -0.5)
        cosines = (scale @ self.counts.together @ scale).tocsr()
        return replace(self, vectors=spectral_vectors(cosines, WIDTH, np.random.default_rng(0)).astype(np.float32))

    def with_weights(self, weights: RankerWeights | None) -> Self:
        return self if weights is None else replace(self.factorise(), weights=weights)

    def to_arrays(self) -> dict[str, Array]:
        arrays = {"totals": self.counts.totals, "vectors": self.vectors, **pack_graph("together", self.counts.together)}
        if self.weights is not None:
            arrays |= {f"ranker.{key}": array for key, array in self.weights.to_arrays().items()}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], items: int) -> Self:
        """Raises ValueError if an array is missing or of the wrong shape."""
        try:
            counts = OrderCounts(arrays["totals"], unpack_graph("together", arrays))
            vectors = arrays["vectors"]
        except KeyError as error:
            raise ValueError(f"carts.{error.args[0]} is missing") from error
        if counts.totals.shape != (items,) or counts.together.shape != (items, items) or vectors.shape[:-1] != (items,):
            raise ValueError("the counts of orders are not of the model's items")
        weights = {key.removeprefix("ranker."): array for key, array in arrays.items() if key.startswith("ranker.")}
        return cls(counts, vectors, RankerWeights.from_arrays(weights) if weights else None)


def make_carts(count: int, cart: Array, item: Array) -> Events:
    """Each cart as a history of one basket. `cart` numbers them from 0, and an item may be given twice."""
    lines = np.sort(pack_pairs(cart, item))
    lines = lines[lines != np.append(-1, lines[:-1])]
    return Events.build(count, lines >> 32, lines.astype(np.int32), basket=lines >> 32)


class _Partners(NamedTuple):
    """An entry for each item of a cart and each of its partners."""

    line: Array  # the position of the cart's item among the carts' events
    pair: Array  # the cart and the partner, as cart * columns + column
    orders: Array  # that hold both
    columns: Columns = ALL_ITEMS


class CartScoring:
    """Scores the catalogue for a few carts. Each method takes the carts, and a query with a history for each.

    Args:
        model: The counts and the weights.
        signals: The model's, of which the trend and the content are read.
        fields: The item features.
        recommendable: Which items may be listed.
    """

    def __init__(self, model: CartModel, signals: Signals, fields: Fields, recommendable: Array) -> None:
        self.together, self.totals = model.counts.together, model.counts.totals
        self.item_count = len(self.totals)
        self.recommendable = recommendable
        self.inverse_roots = (self.totals + SMOOTHING) ** -0.5
        # The chance of each item in the order of another, were the two unrelated.
        partners_per_line = self.together.data.sum() / max(self.totals.sum(), FLOOR)
        self.chance = (self.totals + 0.1) / (self.totals + 0.1).sum() * max(partners_per_line, FLOOR)
        priors = np.log(self.chance) - POPULARITY_DISCOUNT * np.log(self.totals + SMOOTHING)
        self.priors = np.where(recommendable, priors, -np.inf).astype(np.float32)
        trend = signals.get(Trend.name)
        self.trend = trend if isinstance(trend, Trend) else None
        self.newest_trends = np.zeros((1, 2, self.item_count), np.float32)
        if self.trend is not None:
            self.newest_trends[0] = self.trend.short_term, self.trend.long_term

        self.describers: list[Describer] = []
        self.names = ["linear", "linear_best", "cosine", "cosine_share", "lift_mean", "chance_max", "linked"]
        self.names += ["popularity", "short_term", "long_term", "own_recent", "own_usual", "own_any"]
        self.names += ["cart_size", "cart_popularity", "own_baskets", "own_in_cart"]
        items = ItemTables(fields, model.vectors, self.totals, ordered=False)  # a cart is a set
        found = {name: signals[name].describer(items) for name in (Trend.name, Content.name) if name in signals}
        found["history"] = HistoryDescriber(items)
        for name, describer in found.items():
            if describer is not None:
                self.describers.append(describer)
                self.names += [f"{name}.{feature}" for feature in describer.names]
        self.ranker = None if model.weights is None else LearnedRanker(model.weights, self.names)

    def score(self, carts: Events, query: Query) -> Tensor:
        """[carts, items]: the log probability up to a constant; minus infinity for a cart's own items."""
        return self._score(carts, query, self._find_partners(carts))

    def score_candidates(self, carts: Events, query: Query, joined: Array) -> tuple[Candidates, Tensor] | None:
        """`Scorer.score_candidates`. Any item but a partner or a customer's own has a score that no cart changes."""
        is_served = ~find_past_requests(query, None if self.trend is None else self.trend.counts)
        if not is_served.any():
            return None
        partners, events = self._find_partners(carts), query.histories.events
        usual_items, sample = self._usual_candidates
        usual = (np.arange(carts.users)[:, None] * self.item_count + usual_items).ravel()
        own = events.user * np.int64(self.item_count) + events.item
        columns = Candidates([joined, partners.pair, usual, own], joined[:0], carts.users, self.item_count, sample)
        scores = self._score(carts, query, partners._replace(pair=columns.locate_pairs(partners.pair), columns=columns))
        scores.numpy()[~is_served] = -np.inf
        return columns, scores

    @cached_property
    def _usual_candidates(self) -> tuple[Array, Sample]:
        """The best items for an empty cart, and a sample of all."""
        scores = torch.from_numpy(self.priors + TREND_WEIGHT * self.newest_trends[:, 1])
        _, _, best = top_k(scores, USUAL_CANDIDATES)
        return best, Sample.draw(scores[0].softmax(0).numpy(), SAMPLED_ITEMS)

    def _score(self, carts: Events, query: Query, partners: _Partners) -> Tensor:
        if self.ranker is None:
            return torch.from_numpy(self._score_linear(carts, query, partners))
        scores, shortlist = self.make_shortlist(carts, query, partners)
        changes = self.ranker.compute_changes(shortlist.features, shortlist.log_probability)
        scores.reshape(-1)[shortlist.pairs] += changes.ravel()
        return torch.from_numpy(scores)

    def score_cosine(self, carts: Events, query: Query) -> Tensor:
        """[carts, items] by the simple method: the sum of each item's cosines with the cart's items."""
        partners = self._find_partners(carts)
        terms = partners.orders * self.inverse_roots[carts.item][partners.line]
        sums = np.bincount(partners.pair, terms, carts.users * self.item_count).reshape(carts.users, -1)
        scores = np.where(self.recommendable, sums * self.inverse_roots, -np.inf).astype(np.float32)
        scores[carts.user, carts.item] = -np.inf
        return torch.from_numpy(scores)

    def make_shortlist(self, carts: Events, query: Query, partners: _Partners | None = None) -> tuple[Array, Shortlist]:
        """The linear scores of all items, and the best ones as the learned ranker sees them."""
        partners = partners or self._find_partners(carts)
        scores = self._score_linear(carts, query, partners)
        size = min(CANDIDATES, self.item_count)
        cart, rank, column = top_k(torch.from_numpy(scores), size)
        places = np.zeros((carts.users, size), np.int64)
        places[cart, rank - 1] = column
        pairs = (places + np.arange(carts.users)[:, None] * scores.shape[1]).ravel()
        items = partners.columns.to_items(places)
        log_probability = normalise_candidates(scores.take(pairs).reshape(items.shape))

        sizes = np.bincount(carts.user, minlength=carts.users).clip(min=1)
        trends = self._get_trends(query)
        rows = np.arange(len(trends))[:, None]
        columns = [log_probability, log_probability[:, :1].repeat(size, 1)]
        columns += self._describe_partners(carts, sizes, partners, items, pairs, scores.size)
        columns.append(np.log(self.totals[items] + 0.1))
        columns += [trend[rows, items] for trend in trends.swapaxes(0, 1)]
        columns += _describe_own_items(query, items)
        cart_popularity = np.bincount(carts.user, np.log(self.totals[carts.item] + 0.1), carts.users) / sizes
        of_customer = _describe_customers(carts, sizes, query, self.item_count)
        of_cart = np.column_stack([np.log(sizes), cart_popularity, *of_customer])

        blocks = [np.stack(columns, 2), repeat_for_candidates(of_cart, items)]
        as_histories = Histories(carts, Fields.blank(carts.users), query.histories.codes, query.histories.asked)
        profiles = Profiles.of_query(Query(as_histories), ordered=False)
        for describer in self.describers:
            blocks += describer.describe(profiles, items)
        return scores, Shortlist(items, pairs, log_probability, np.concatenate(blocks, 2, dtype=np.float32))

    def _find_partners(self, carts: Events) -> _Partners:
        graph = self.together
        entries, line = spans(graph.indptr[carts.item], graph.indptr[carts.item + 1])
        pair = carts.user[line] * np.int64(self.item_count) + graph.indices[entries]
        return _Partners(line, pair, graph.data[entries])

    def _get_trends(self, query: Query) -> Array:
        """[carts or 1, 2, items]: the short and the long term at the time of each request."""
        trend = self.trend
        if query.histories.asked is None or trend is None or trend.counts is None:
            return self.newest_trends
        if trend.counts.is_past(query.now).any():
            return trend.by_period[trend.find_periods(query.now)]
        return self.newest_trends

    def _score_linear(self, carts: Events, query: Query, partners: _Partners) -> Array:
        """The log of a smoothed P(item | cart), with less weight on popularity, and more on trend and own items."""
        columns = partners.columns
        usual = columns.select(self.priors) + TREND_WEIGHT * columns.select(self._get_trends(query)[:, 1])
        scores = np.empty((carts.users, usual.shape[1]), np.float32)
        scores[:] = usual
        columns.mask_others(scores)
        flat = scores.reshape(-1)

        line_weight = self.inverse_roots[carts.item]
        mean_weight = np.bincount(carts.user, line_weight) / np.bincount(carts.user).clip(min=1)
        line_weight = line_weight / mean_weight[carts.user]
        pairs, sums = _sum_by_pair(partners.pair, partners.orders * line_weight[partners.line])
        flat[pairs] += np.log1p(sums / (PRIOR_ORDERS * self.chance[columns.to_items(pairs % scores.shape[1])]))

        if len(query.histories.events):
            user, item, age = query.interactions
            pairs, counts = _sum_by_pair(user * np.int64(self.item_count) + item, OWN_DECAYS[-1] ** age)
            flat[columns.locate_pairs(pairs)] += OWN_WEIGHT * np.log1p(counts)
        scores[carts.user, columns.locate(carts.item)] = -np.inf
        return scores

    def _describe_partners(
        self, carts: Events, sizes: Array, partners: _Partners, items: Array, pairs: Array, all_pairs: int
    ) -> list[Array]:
        """Each as [carts, candidates]."""
        places = np.zeros(all_pairs, np.int32)
        places[pairs] = np.arange(1, len(pairs) + 1)
        place = places[partners.pair]
        found = place.nonzero()[0]
        place, orders, source = place[found] - 1, partners.orders[found], carts.item[partners.line[found]]

        def average(values: Array | None) -> Array:
            return np.bincount(place, values, len(pairs)).reshape(items.shape) / sizes[:, None]

        cosine = average(orders * self.inverse_roots[source]) * self.inverse_roots[items]
        expected = (self.totals[source] + PRIOR_ORDERS) * self.chance[items.ravel()[place]]
        highest_chance = np.zeros(len(pairs), np.float32)
        np.maximum.at(highest_chance, place, orders / (self.totals[source] + SMOOTHING))
        return [
            np.log(cosine + FLOOR),
            cosine / (cosine.max(1, keepdims=True) + FLOOR),
            average(np.log1p(orders / expected)),
            np.log(highest_chance + FLOOR).reshape(items.shape),
            average(None),
        ]


def _sum_by_pair(pairs: Array, values: Array) -> tuple[Array, Array]:
    distinct, index = np.unique(pairs, return_inverse=True)
    return distinct, np.bincount(index, values, len(distinct))


def _describe_own_items(query: Query, items: Array) -> list[Array]:
    """Each as [carts, candidates]: how often the customer took the candidate, lately and usually, and if ever."""
    if not len(query.histories.events):
        return [np.zeros(items.shape, np.float32)] * 3
    user, item, age = query.interactions
    place = find_places(user, item, items)
    counts = [np.bincount(place, decay**age, items.size + 1)[1:].reshape(items.shape) for decay in OWN_DECAYS]
    return [*map(np.log1p, counts), counts[-1] > 0]


def _describe_customers(carts: Events, sizes: Array, query: Query, item_count: int) -> list[Array]:
    """Each as [carts]: how many baskets the customer has, and the share of the cart that they took before."""
    if not len(query.histories.events):
        return [np.zeros(carts.users)] * 2
    user, item, age = query.interactions
    baskets = np.zeros(carts.users, np.int64)
    np.maximum.at(baskets, user, age + 1)
    is_own = np.isin(carts.user * np.int64(item_count) + carts.item, user * np.int64(item_count) + item)
    return [np.log1p(baskets), np.bincount(carts.user, is_own, carts.users) / sizes]
