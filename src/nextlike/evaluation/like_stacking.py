"""Fit the weights of the stacked like on validation events."""

from dataclasses import replace

import numpy as np
from scipy.special import logit

from nextlike.data.events import pack_pairs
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

    if stack.has_funnels:
        holdout = _drop_unviewed_likes(holdout)
    labelled = holdout.labelled
    summary = HistorySummary(stack, ranker.statistics, holdout.before.events)
    features = summary.describe(labelled.user, labelled.item).features
    inputs = np.column_stack([like_logits(ranker, holdout), *features.values()])
    priors = np.array([HEAD_PRIOR, *(stack.weights[name] for name in features)])
    # Centred, a weight can change without moving the mean like, which the intercept's prior would resist.
    centres = np.where(priors == 0, inputs.mean(0), 0)
    centres[0] = base
    inputs = np.column_stack([np.ones(len(inputs)), inputs - centres])
    fitted = fit_logistic(inputs, labelled.label, prior=np.append(base, priors))
    fitted[1] = max(fitted[1], LEAST_SLOPE)
    intercept = float(fitted[0] - fitted[1:] @ centres)
    slope, *weights = fitted[1:].tolist()
    return (slope, intercept), replace(stack, weights=dict(zip(features, weights, strict=True)))


def _drop_unviewed_likes(holdout: Holdout) -> Holdout:
    """Leave out purchases of items that the user is never seen to look at.

    The like is the chance that a look ends in a purchase. Such purchases come with none of the looks that did not, so
    they would inflate it. Where they are most of the likes, as clicks are, the log keeps no such looks, and all stay.
    """
    looks = [events[events.liked == 0] for events in (holdout.before.events, holdout.events)]
    viewed_pairs = np.concatenate([pack_pairs(events.user, events.item) for events in looks])
    events = holdout.events
    is_like = events.label == 1
    is_unviewed = is_like & ~np.isin(pack_pairs(events.user, events.item), viewed_pairs)
    if 2 * is_unviewed.sum() >= is_like.sum():
        return holdout
    return replace(holdout, events=events[~is_unviewed])
