"""The figures, from lists and from probabilities."""

import math

import numpy as np

from nextlike.data.fields import Array

Metrics = dict[str, float]
CALIBRATION_BINS = 10


def per_user(row: Array, rank: Array, hit: Array, wanted: Array, k: int) -> dict[str, Array]:
    """Each user's figures, from every listed item's user, rank and success, and how many items each user took."""
    found = np.bincount(row, hit, len(wanted))
    gain = np.bincount(row, hit / np.log2(rank + 1), len(wanted))
    ideal = np.cumsum(1 / np.log2(np.arange(k) + 2))[np.minimum(wanted, k) - 1]
    return {f"hr@{k}": found > 0, f"ndcg@{k}": gain / ideal, f"precision@{k}": found / k, f"recall@{k}": found / wanted}


def spread(listed: Array, item_counts: Array, k: int) -> Metrics:
    """How much of the catalogue the lists show. The tail is all but the most popular fifth of the items."""
    known = item_counts[item_counts > 0]
    if not len(listed) or not len(known):
        return {}
    tail = _in_tail(item_counts[listed], known)
    shown = np.count_nonzero(item_counts[np.unique(listed)])
    return {f"coverage@{k}": shown / len(known), f"tail_share@{k}": float(tail.mean())}


def _in_tail(counts: Array, known: Array) -> Array:
    """1 or 0 for each count. Items that tie at the edge of the head share its remaining places equally."""
    head_size = max(1, math.ceil((len(known) - 1) / 5))
    edge = np.partition(known, -head_size)[-head_size]
    places_left = head_size - np.count_nonzero(known > edge)
    tail_part_at_edge = 1 - places_left / np.count_nonzero(known == edge)
    return np.where(counts == edge, tail_part_at_edge, counts < edge)


def gini(listed: Array, item_counts: Array) -> float:
    """How unequally the lists share their places among the items: 0 if alike, near 1 if a few have them all."""
    places = np.bincount(listed, minlength=len(item_counts))
    places = np.sort(places[(item_counts > 0) | (places > 0)])
    return float(places @ (2 * np.arange(len(places)) + 1 - len(places)) / (len(places) * len(listed)))


def auc(liked: Array, like: Array) -> float:
    _, group, size = np.unique(like, return_inverse=True, return_counts=True)
    rank = (np.cumsum(size) - (size - 1) / 2)[group]
    yes = int(liked.sum())
    return float((rank[liked].sum() - yes * (yes + 1) / 2) / (yes * (len(liked) - yes)))


def log_losses(liked: Array, like: Array) -> Array:
    return -np.log(np.maximum(np.where(liked, like, 1 - like.astype(float)), 1e-15))


def log_loss(liked: Array, like: Array) -> float:
    return float(log_losses(liked, like).mean())


def calibration_bins(like: Array) -> Array:
    return np.minimum(like * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)


def calibration_error(liked: Array, like: Array) -> float:
    """The mean gap between probability and outcome over ten bins of equal width."""
    return float(np.abs(np.bincount(calibration_bins(like), like - liked)).sum() / len(like))


def decisions(liked: Array, said_yes: Array) -> Metrics:
    right = np.count_nonzero(liked & said_yes)
    figures = {"accuracy": float((liked == said_yes).mean())}
    if said_yes.any():
        figures["precision"] = right / np.count_nonzero(said_yes)
    if liked.any():
        figures["recall"] = right / np.count_nonzero(liked)
    return figures


def like_figures(liked: Array, like: Array) -> Metrics:
    ranking = {"auc": auc(liked, like)} if liked.any() and not liked.all() else {}
    loss = {"logloss": log_loss(liked, like)}
    return ranking | loss | decisions(liked, like > 0.5) | {"ece": calibration_error(liked, like)}
