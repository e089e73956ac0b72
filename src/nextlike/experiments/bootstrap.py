"""The figures on resampled users. Every method meets the same resamples, so differences between them are paired."""

from collections.abc import Iterator

import numpy as np

from nextlike.data.events import Events
from nextlike.data.fields import Array
from nextlike.evaluation.evaluate import Answers
from nextlike.evaluation.metrics import log_losses

DRAWS = 1_000
LEVEL = 0.95
CELLS_AT_ONCE = 2_000_000


def resampled(answers: Answers, labelled: Events) -> dict[str, Array]:
    """Each of ndcg@10, auc and logloss that the answers have, once for each draw."""
    figures = {}
    if users := len(answers.ndcg):
        figures["ndcg@10"] = np.concatenate([times @ answers.ndcg / users for times in _draws(users, users)])
    if len(answers.like):
        figures |= _likes(answers.like, labelled.label > 0, units(labelled))
    return {name: draws for name, draws in figures.items() if name in answers.figures}


def units(labelled: Events) -> Array:
    """What each label is drawn with: the rest of its user's, or alone where there are no users to tell apart."""
    users, unit = np.unique(labelled.user, return_inverse=True)
    return unit if len(users) > 1 else np.arange(len(labelled))


def interval(draws: Array) -> tuple[float, float]:
    """A draw of one class has no AUC, and is left out."""
    low, high = np.nanquantile(draws, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return float(low), float(high)


def _draws(count: int, rows: int) -> Iterator[Array]:
    """[some draws, count]: how often each unit was drawn. The same `count` always gives the same draws."""
    rng, size = np.random.default_rng(0), max(1, CELLS_AT_ONCE // rows)
    for start in range(0, DRAWS, size):
        drawn = rng.integers(0, count, (min(size, DRAWS - start), count))
        yield np.array([np.bincount(each, minlength=count) for each in drawn], float)


def _likes(like: Array, liked: Array, unit: Array) -> dict[str, Array]:
    order = np.argsort(like)
    yes, no = order[liked[order]], order[~liked[order]]
    below, up_to = np.searchsorted(like[no], like[yes], "left"), np.searchsorted(like[no], like[yes], "right")
    losses, sizes = np.bincount(unit, log_losses(liked, like)), np.bincount(unit)
    auc, logloss = [], []
    for times in _draws(len(sizes), len(unit)):
        likes, dislikes_so_far = times.take(unit[yes], 1), np.pad(times.take(unit[no], 1).cumsum(1), ((0, 0), (1, 0)))
        won = (likes * (dislikes_so_far.take(below, 1) + dislikes_so_far.take(up_to, 1))).sum(1) / 2  # a tie is half
        pairs = likes.sum(1) * dislikes_so_far[:, -1]
        auc.append(won / np.where(pairs > 0, pairs, np.nan))
        logloss.append(times @ losses / (times @ sizes))
    return {"auc": np.concatenate(auc), "logloss": np.concatenate(logloss)}
