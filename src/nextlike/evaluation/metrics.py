"""The metrics of lists and of probabilities."""

import math

import numpy as np

from nextlike.data.fields import Array

Metrics = dict[str, float]
CALIBRATION_BINS = 10


def per_user(row: Array, rank: Array, hit: Array, wanted: Array, k: int) -> dict[str, Array]:
    """Each user's ranking metrics at the cut-off `k`.

    Args:
        row: The user of each listed item. A user's items are adjacent, and in order of rank.
        rank: Each listed item's rank, from 1. Those beyond `k` are ignored.
        hit: Whether each listed item is among its user's held-out items.
        wanted: How many held-out items each user has.
        k: The cut-off.
    """
    users = len(wanted)
    counted = hit & (rank <= k)
    row, rank = row[counted], rank[counted]
    hits = np.bincount(row, minlength=users)
    most_hits = np.minimum(wanted, min(k, int(wanted.max(initial=1))))

    dcg = np.bincount(row, 1 / np.log2(rank + 1), users)
    discounts = 1 / np.log2(np.arange(most_hits.max(initial=1)) + 2)
    ideal_dcg = np.cumsum(discounts)[most_hits - 1]

    position = np.arange(len(row))
    starts_list = np.diff(row, prepend=-1) != 0
    hits_so_far = position - np.maximum.accumulate(position * starts_list) + 1
    return {
        f"hr@{k}": hits > 0,
        f"ndcg@{k}": dcg / ideal_dcg,
        f"precision@{k}": hits / k,
        f"recall@{k}": hits / wanted,
        f"mrr@{k}": np.bincount(row, starts_list / rank, users),
        f"map@{k}": np.bincount(row, hits_so_far / rank, users) / most_hits,
    }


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
    centred_ranks = 2 * np.arange(len(places)) + 1 - len(places)
    return float(places @ centred_ranks / (len(places) * len(listed)))


def auc(liked: Array, like: Array) -> float:
    """The area under the ROC curve, from the mean ranks of equal probabilities."""
    _, group, size = np.unique(like, return_inverse=True, return_counts=True)
    rank = (np.cumsum(size) - (size - 1) / 2)[group]
    positives = int(liked.sum())
    ordered_pairs = rank[liked].sum() - positives * (positives + 1) / 2
    return float(ordered_pairs / (positives * (len(liked) - positives)))


def log_losses(liked: Array, like: Array) -> Array:
    probability_of_outcome = np.where(liked, like, 1 - like.astype(float))
    return -np.log(np.maximum(probability_of_outcome, 1e-15))


def log_loss(liked: Array, like: Array) -> float:
    return float(log_losses(liked, like).mean())


def calibration_bins(like: Array) -> Array:
    return np.minimum(like * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)


def calibration_error(liked: Array, like: Array) -> float:
    """The mean gap between probability and outcome over ten bins of equal width."""
    return float(np.abs(np.bincount(calibration_bins(like), like - liked)).sum() / len(like))


def decisions(liked: Array, said_yes: Array) -> Metrics:
    """Accuracy, and precision and recall where they are defined."""
    right = np.count_nonzero(liked & said_yes)
    values = {"accuracy": float((liked == said_yes).mean())}
    if said_yes.any():
        values["precision"] = right / np.count_nonzero(said_yes)
    if liked.any():
        values["recall"] = right / np.count_nonzero(liked)
    return values


def like_metrics(liked: Array, like: Array) -> Metrics:
    """Every metric of the probabilities `like`. The AUC needs both outcomes."""
    values = {}
    if liked.any() and not liked.all():
        values["auc"] = auc(liked, like)
    values["logloss"] = log_loss(liked, like)
    values |= decisions(liked, like > 0.5)
    values["ece"] = calibration_error(liked, like)
    return values
