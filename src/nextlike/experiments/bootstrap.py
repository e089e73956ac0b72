"""A paired bootstrap over the test's users: every method is scored on the same resamples."""

from collections.abc import Iterator

import numpy as np

from nextlike.data.events import Events
from nextlike.data.fields import Array
from nextlike.evaluation.evaluate import MethodResult
from nextlike.evaluation.metrics import log_losses

DRAWS = 1_000
CONFIDENCE = 0.95
MAX_CELLS = 2_000_000  # draws times rows that are held in memory at once


def resample(result: MethodResult, labelled: Events, ndcg: str) -> dict[str, Array]:
    """Return each resample's NDCG, AUC and log loss, as far as the result has these metrics.

    Args:
        result: One method's results on the test.
        labelled: The test's labelled events, in the order of `result.like`.
        ndcg: The name of the metric that `result.ndcg` holds for each user.
    """
    draws = {}
    users = len(result.ndcg)
    if users:
        draws[ndcg] = np.concatenate([weights @ result.ndcg / users for weights in _draw_weights(users, users)])
    if len(result.like):
        draws |= _resample_likes(result.like, labelled.label > 0, find_units(labelled))
    return {name: values for name, values in draws.items() if name in result.metrics}


def resample_means(values: Array, unit: Array) -> Array:
    """Return [draws, columns]: the mean row of `values` in each resample. The rows of one `unit` are drawn together."""
    unit_sizes = np.bincount(unit)
    unit_sums = np.column_stack([np.bincount(unit, column) for column in values.T])
    units = len(unit_sizes)
    means = [weights @ unit_sums / (weights @ unit_sizes)[:, None] for weights in _draw_weights(units, units)]
    return np.concatenate(means)


def find_units(labelled: Events) -> Array:
    """Return each label's unit of resampling: its user, or the row itself where the data has no users."""
    users, unit = np.unique(labelled.user, return_inverse=True)
    return unit if len(users) > 1 else np.arange(len(labelled))


def find_interval(draws: Array) -> tuple[float, float]:
    """Return the percentile interval. A resample with only one class has no AUC, and is left out."""
    low, high = np.nanquantile(draws, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(low), float(high)


def _draw_weights(units: int, rows: int) -> Iterator[Array]:
    """Yield [some draws, units]: how often each unit was drawn. The same `units` always gives the same draws."""
    rng = np.random.default_rng(0)
    chunk_size = max(1, MAX_CELLS // rows)
    for start in range(0, DRAWS, chunk_size):
        resamples = rng.integers(0, units, (min(chunk_size, DRAWS - start), units))
        yield np.array([np.bincount(resample, minlength=units) for resample in resamples], float)


def _resample_likes(probability: Array, liked: Array, unit: Array) -> dict[str, Array]:
    """Compute the weighted AUC and log loss of every resample. The rows are sorted only once."""
    order = np.argsort(probability)
    positives = order[liked[order]]
    negatives = order[~liked[order]]
    # For each positive, how many negatives score lower, and how many score no higher.
    lower = np.searchsorted(probability[negatives], probability[positives], "left")
    no_higher = np.searchsorted(probability[negatives], probability[positives], "right")
    unit_losses = np.bincount(unit, log_losses(liked, probability))
    unit_sizes = np.bincount(unit)

    auc, logloss = [], []
    for weights in _draw_weights(len(unit_sizes), len(unit)):
        positive_weights = weights.take(unit[positives], axis=1)
        negative_weights = weights.take(unit[negatives], axis=1)
        negatives_so_far = np.pad(negative_weights.cumsum(axis=1), ((0, 0), (1, 0)))
        # A tie counts as half.
        negatives_beaten = (negatives_so_far.take(lower, axis=1) + negatives_so_far.take(no_higher, axis=1)) / 2
        correct_pairs = (positive_weights * negatives_beaten).sum(axis=1)
        pairs = positive_weights.sum(axis=1) * negatives_so_far[:, -1]
        auc.append(correct_pairs / np.where(pairs > 0, pairs, np.nan))
        logloss.append(weights @ unit_losses / (weights @ unit_sizes))
    return {"auc": np.concatenate(auc), "logloss": np.concatenate(logloss)}
