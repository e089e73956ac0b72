"""The simple methods that a model has to beat to be worth shipping."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from nextlike.data.events import Events
from nextlike.data.fields import Array
from nextlike.models.base import Sizes
from nextlike.models.counts import COUNTER_WEIGHTS, EASE_WEIGHTS
from nextlike.ranking.blend import NETWORK
from nextlike.ranking.chunking import allocate_scores
from nextlike.ranking.scorer import Scorer
from nextlike.ranking.scoring import add_sparse_features, find_candidates
from nextlike.signals import Signals
from nextlike.signals.base import Signal, TrainingEvents
from nextlike.signals.cooccurrence import Cooccurrence
from nextlike.signals.ease import Ease
from nextlike.signals.query import Query
from nextlike.signals.repeats import Repeats
from nextlike.signals.trend import Trend

BIAS_PRIOR = 1.0  # the precision of the normal prior on each bias
BIAS_SWEEPS = 15
TIE_BREAK = 1e-4  # a weight so small that it only orders items whose scores are otherwise equal
OWN_ITEM_LEAD = 10  # puts every item of a user's own before all others


def fit_baseline_signals(events: TrainingEvents, fitted: Signals | None = None, *, ease: bool = True) -> Signals:
    """The signals that `make_list_baselines` needs. Those in `fitted`, which are of the same events, are reused."""
    fitted = fitted or {}
    kinds: list[type[Signal]] = [Cooccurrence, Trend, Repeats]
    if ease and not events.ordered:
        kinds.append(Ease)
    return {kind.name: fitted.get(kind.name) or kind.fit(events) for kind in kinds}


def make_list_baselines(signals: Signals, item_counts: Array, sizes: Sizes) -> dict[str, Scorer]:
    """The baselines that suit the log and whose signals are given, by name. They list only items with interactions."""
    trend = signals[Trend.name].item_features()
    popular = torch.from_numpy(np.where(item_counts > 0, trend["popularity"], -np.inf))
    recently_popular = popular + torch.from_numpy(trend["short_term"])

    def score_by_signal(name: str, weights: Mapping[str, float], query: Query) -> Tensor:
        scores = _repeat_for_users(popular * weights[NETWORK], query)
        add_sparse_features(scores, find_candidates({name: signals[name]}, query), weights)
        return scores

    def score_own_items(query: Query) -> Tensor:
        """The user's own items by their count, halved every 60 days; then what is popular now."""
        scores = _repeat_for_users(recently_popular * TIE_BREAK, query)
        own = signals[Repeats.name].candidates(query)["count_60_days"]
        scores.view(-1).numpy()[own.pairs] += own.values + OWN_ITEM_LEAD
        return scores

    methods: dict[str, Callable[[Query], Tensor]] = {"popular": partial(_repeat_for_users, popular)}
    if Cooccurrence.name in signals:
        methods["counter"] = partial(score_by_signal, Cooccurrence.name, COUNTER_WEIGHTS)
    if Ease.name in signals and not sizes.ordered:
        methods["ease"] = partial(score_by_signal, Ease.name, EASE_WEIGHTS)
    if trend["short_term"].any():
        methods["recently-popular"] = partial(_repeat_for_users, recently_popular)
    if sizes.repeats:
        methods["buy-again"] = score_own_items
    return {name: Scorer(score, item_counts, sizes.repeats) for name, score in methods.items()}


def _repeat_for_users(item_scores: Tensor, query: Query) -> Tensor:
    return allocate_scores(query.users, len(item_scores)).copy_(item_scores)


def fit_bias_model(labelled: Events, items: int) -> Callable[[Array, Array], Array]:
    """Logistic regression on the user and the item alone, by Newton steps on each in turn.

    Returns a function from user and item codes to the like probability.
    """
    like_rate = (labelled.label.sum() + 0.5) / (len(labelled) + 1)
    intercept = float(np.log(like_rate / (1 - like_rate)))
    user_biases, item_biases = np.zeros(labelled.users), np.zeros(items)

    def predict(user: Array, item: Array) -> Array:
        return expit(intercept + user_biases[user] + item_biases[item])

    for _ in range(BIAS_SWEEPS):
        for biases, codes in ((user_biases, labelled.user), (item_biases, labelled.item)):
            like = predict(labelled.user, labelled.item)
            gradient = np.bincount(codes, labelled.label - like, len(biases)) - BIAS_PRIOR * biases
            curvature = np.bincount(codes, like * (1 - like), len(biases)) + BIAS_PRIOR
            biases += np.clip(gradient / curvature, -1, 1)
    return predict
