"""The stacked like: what rates and the user's own reactions add to the logit of the network's head."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from nextlike.data.events import UNKNOWN, Events, Kind
from nextlike.data.fields import Array, Fields
from nextlike.data.histories import EventView
from nextlike.data.like_rates import PRIOR_COUNT, LikeRates, compute_odds_ratio, mark_outcomes
from nextlike.data.pair_index import PairIndex
from nextlike.data.statistics import ALL_FOLDS, PRIOR_EVENTS, Statistics

# Each feature's weight before validation has a say. The head and the bias model start with half the vote each.
HEAD_PRIOR = 0.5
RATE_PRIORS = {"user_bias": 0.5, "item_bias": 0.5, "column_bias": 0.5, "column_count": 0.0, "newcomer": 0.0}
FUNNEL_PRIORS = {"user_trials": 0.0, "user_carts": 0.0, "own_events": 0.0, "own_carts": 0.0, "own_likes": 0.0}
RATING_PRIORS = {"similar_ratings": 0.5}

NEIGHBOURS = 32
SHARPNESS = 4  # the power of a neighbour's similarity, as a share of the nearest one's
NEIGHBOUR_SHRINKAGE = 0.5  # a mean over neighbours is shrunk as if so many more had been rated as usual
MILD_DISLIKE = 0.5  # standard deviations below the mean rating; up to there, a dislike pushes nothing down
ROWS_AT_ONCE = 50_000


class Evidence(NamedTuple):
    """An entry for each pair of a user and an item."""

    features: dict[str, Array]
    dislike: Array  # how far the user's ratings of the item's neighbours fell below a mild dislike


@dataclass(frozen=True, eq=False)
class LikeStack:
    """Rates of the items, and a weight for each feature. It holds nothing of any user.

    In a log of funnels or impressions, a history counts by what the user did with the item itself. In a log of ratings,
    it counts by how they rated the item's neighbours.
    """

    has_funnels: bool
    weights: dict[str, float]
    rates: LikeRates
    neighbours: Array  # [items, neighbours]: the item itself, and those that it co-occurs with most
    similarity: Array  # [items, neighbours], from 0 to 1

    @classmethod
    def start(cls, view: EventView, item_fields: Fields, graph: sparse.csr_array) -> Self:
        """Count the events of `view`, whose co-occurrence is `graph`. The weights are the priors."""
        has_funnels = view.any(lambda block: (block.kind == Kind.FOLLOW_UP.value) | (block.kind == Kind.SHOWN.value))
        priors = RATE_PRIORS | (FUNNEL_PRIORS if has_funnels else RATING_PRIORS)
        neighbours, similarity = _find_neighbours(graph, count=0 if has_funnels else NEIGHBOURS)
        return cls(has_funnels, priors, LikeRates.of(view, item_fields), neighbours, similarity)

    def recount(self, view: EventView, item_fields: Fields, graph: sparse.csr_array) -> Self:
        """The same weights, on the rates of other events."""
        neighbours, similarity = _find_neighbours(graph, count=0 if self.has_funnels else NEIGHBOURS)
        return replace(self, rates=LikeRates.of(view, item_fields), neighbours=neighbours, similarity=similarity)

    @cached_property
    def expected_likes(self) -> Array:
        return self.rates.compute_expected_likes()

    def combine(self, features: dict[str, Array]) -> Array:
        """What the features add to the logit."""
        weights = np.array([self.weights.get(name, 0.0) for name in features], np.float32)
        return weights @ np.array(list(features.values()), np.float32)


class HistorySummary:
    """Some users' histories, summed up once for the stack's features of any items."""

    def __init__(self, stack: LikeStack, statistics: Statistics, events: Events) -> None:
        self._stack = stack
        outcomes = mark_outcomes(events)
        user = events.user.astype(np.intp)  # or each use would convert it

        def sum_by_user(values: Array) -> Array:
            return np.bincount(user, values, events.users)

        trials = sum_by_user(outcomes.trial)
        expected_likes = sum_by_user(outcomes.trial * stack.expected_likes.take(events.item))
        self._user_features = {
            "user_bias": np.log(compute_odds_ratio(sum_by_user(outcomes.like), trials, expected_likes)),
            "newcomer": trials == 0,
        }

        if stack.has_funnels:
            expected_carts = trials * stack.rates.carts_per_trial
            cart_ratio = (sum_by_user(outcomes.cart) + PRIOR_COUNT) / (expected_carts + PRIOR_COUNT)
            self._user_features["user_carts"] = np.log(cart_ratio)
            self._user_features["user_trials"] = np.log1p(trials) / 2
            values = [events.seen & (events.item != UNKNOWN), outcomes.cart, outcomes.like]
        else:
            is_rated = outcomes.trial & (events.kind != Kind.SHOWN.value)
            grade = np.where(is_rated, statistics.standardize(events.grade), 0)
            residual = is_rated * (grade - statistics.of_items(events.item, ALL_FOLDS)[:, 0])
            user_mean = sum_by_user(residual) / (sum_by_user(is_rated) + PRIOR_EVENTS)
            dislike = np.maximum(-grade - MILD_DISLIKE, 0) * ~outcomes.like
            values = [is_rated, residual - is_rated * user_mean[user], dislike]

        self._pairs = PairIndex(events, items=len(stack.neighbours))
        slot = self._pairs.find(events.user, events.item)
        sums = [np.bincount(slot, column, len(events) + 1) for column in values]
        self._sums = np.array(sums, np.float32).T.copy()  # [slots, values]

    def describe(self, user: Array, item: Array) -> Evidence:
        """The features of these pairs."""
        stack, rates = self._stack, self._stack.rates
        features = {name: values[user] for name, values in self._user_features.items()}
        features["item_bias"] = rates.item_bias[item]
        features["column_bias"] = rates.column_bias[item]
        features["column_count"] = rates.column_count[item]

        slot = self._pairs.find(user[:, None], stack.neighbours.take(item, axis=0))
        weights = stack.similarity.take(item, axis=0)
        sums = np.matmul(weights[:, None], self._sums.take(slot, axis=0))[:, 0].T
        if stack.has_funnels:
            features["own_events"], features["own_carts"], features["own_likes"] = np.log1p(sums)
            return Evidence(features, dislike=np.zeros(len(item), np.float32))
        features["similar_ratings"], dislike = sums[1:] / (sums[0] + NEIGHBOUR_SHRINKAGE)
        return Evidence(features, dislike)


def _find_neighbours(graph: sparse.csr_array, count: int) -> tuple[Array, Array]:
    """Each item and its `count` strongest neighbours, with their weights. A row with fewer is padded with weight 0."""
    items = graph.shape[0]
    row_lengths = np.diff(graph.indptr)
    longest = int(row_lengths.max(initial=0))
    count = min(count, longest)
    neighbours = np.zeros((items, 1 + count), np.int32)
    similarity = np.zeros((items, 1 + count), np.float32)
    neighbours[:, 0] = np.arange(items)
    similarity[:, 0] = 1
    if not count:
        return neighbours, similarity

    for start in range(0, items, ROWS_AT_ONCE):
        rows = slice(start, min(start + ROWS_AT_ONCE, items))
        is_entry = np.arange(longest) < row_lengths[rows, None]
        entries = np.where(is_entry, graph.indptr[rows, None] + np.arange(longest), 0)
        is_other_item = is_entry & (graph.indices[entries] != neighbours[rows, :1])
        strength = graph.data[entries] * is_other_item
        strongest = np.argpartition(-strength, count - 1, axis=1)[:, :count]
        strongest.sort(axis=1)  # lookups in ascending order are quicker
        relative_strength = strength / np.maximum(strength.max(1, keepdims=True), 1e-30)
        neighbours[rows, 1:] = graph.indices[np.take_along_axis(entries, strongest, 1)]
        similarity[rows, 1:] = np.take_along_axis(relative_strength, strongest, 1) ** SHARPNESS
    return neighbours, similarity
