"""The simple methods that a model has to beat to be worth shipping."""

from collections.abc import Callable

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from nextlike.data.events import Events
from nextlike.data.fields import Array
from nextlike.data.histories import Histories
from nextlike.models.counts import Counter
from nextlike.ranking.chunking import blank_scores
from nextlike.ranking.memory import Memory, add_votes

Scorer = Callable[[Histories], Tensor]
BIAS_PRIOR = 1.0  # the precision of the normal prior on each bias
BIAS_SWEEPS = 15


def list_baselines(memory: Memory, known: Array, *, repeats: bool) -> dict[str, Scorer]:
    signals = torch.from_numpy(np.where(known, memory.item_signals, -np.inf))
    popular, recent = signals[0], signals[0] + signals[1]

    def for_each(scores: Tensor, histories: Histories) -> Tensor:
        return blank_scores(len(histories), len(scores)).copy_(scores)

    def counter(histories: Histories) -> Tensor:
        popularity, *weights = Counter.fixed_blend
        return add_votes(for_each(popular * popularity, histories), memory.votes(histories.events), weights)

    def buy_again(histories: Histories) -> Tensor:
        """The user's own items by their count, halved every 60 days; then what is popular now."""
        own, scores = memory.own(histories.events), for_each(recent * 1e-4, histories)
        scores.numpy()[own.row, own.item] += own.signals[:, 4] + 10
        return scores

    baselines: dict[str, Scorer] = {"popular": lambda histories: for_each(popular, histories), "counter": counter}
    if memory.item_signals[1].any():
        baselines["recently-popular"] = lambda histories: for_each(recent, histories)
    if repeats:
        baselines["buy-again"] = buy_again
    return baselines


def bias_model(rated: Events, items: int) -> Callable[[Array, Array], Array]:
    """Logistic regression on the user and the item alone, by Newton steps on each in turn."""
    rate = (rated.label.sum() + 0.5) / (len(rated) + 1)
    mean, users, item_biases = float(np.log(rate / (1 - rate))), np.zeros(rated.users), np.zeros(items)

    def like(user: Array, item: Array) -> Array:
        return expit(mean + users[user] + item_biases[item])

    for _ in range(BIAS_SWEEPS):
        for biases, owner in ((users, rated.user), (item_biases, rated.item)):
            guess = like(rated.user, rated.item)
            slope = np.bincount(owner, rated.label - guess, len(biases)) - BIAS_PRIOR * biases
            biases += np.clip(slope / (np.bincount(owner, guess * (1 - guess), len(biases)) + BIAS_PRIOR), -1, 1)
    return like
