"""Fit the weights of the stacked like on validation events."""

from dataclasses import replace

import numpy as np
from scipy.special import logit

from nextlike.evaluation.calibration import LEAST_SLOPE, fit_logistic
from nextlike.evaluation.holdout import Holdout
from nextlike.evaluation.predictions import like_logits
from nextlike.ranking.like_stack import HEAD_PRIOR, HistorySummary, LikeStack
from nextlike.ranking.ranker import Ranker


def fit_like_stack(ranker: Ranker, stack: LikeStack, holdout: Holdout | None) -> tuple[tuple[float, float], LikeStack]:
    """Return the slope and intercept of the head's logit, and the stack with the weights that go with them.

    Args:
        ranker: The network, with no calibration.
        stack: Counted on the same events as the ranker. Its weights are the priors.
        holdout: Other events. With none, or few, the like is the mean of the head's and the bias model's logits.
    """
    base = float(logit(np.clip(ranker.statistics.like_rate, 1e-6, 1 - 1e-6)))
    if holdout is None:
        return (HEAD_PRIOR, (1 - HEAD_PRIOR) * base), stack

    labelled = holdout.labelled
    summary = HistorySummary(stack, ranker.statistics, holdout.before.events)
    features = summary.describe(labelled.user, labelled.item).features
    # Centred, the head's weight can fall without moving the mean, which would cost the intercept's prior too.
    head = like_logits(ranker, holdout) - base
    inputs = np.column_stack([head, np.ones(len(head)), *features.values()])
    prior = np.array([HEAD_PRIOR, base, *(stack.weights[name] for name in features)])
    slope, intercept, *weights = fit_logistic(inputs, labelled.label, prior).tolist()
    slope = max(slope, LEAST_SLOPE)
    return (slope, intercept - slope * base), replace(stack, weights=dict(zip(features, weights, strict=True)))
