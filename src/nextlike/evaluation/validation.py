"""The metrics of an epoch, and the one score that training stops on."""

import numpy as np
from scipy.special import expit, logit

from nextlike.data.splits import ENOUGH_USERS
from nextlike.evaluation import metrics
from nextlike.evaluation.calibration import like_calibration
from nextlike.evaluation.holdout import Holdout
from nextlike.evaluation.predictions import predict
from nextlike.models.base import NEXT, Model
from nextlike.ranking.pipeline import Request
from nextlike.ranking.ranker import Ranker

VALIDATION_K = 100  # a longer list gives a steadier metric to stop on
LIST_NOISE = 0.015
MANY_LABELS = 10  # for each list
FEW_LISTS_WEIGHT = 0.05  # the ndcg of 150 users varies by 30% between epochs, which this brings to LIST_NOISE


def validation_metrics(ranker: Ranker, holdout: Holdout) -> metrics.Metrics:
    """Return the metrics, and the "score" that training maximises.

    In the score, a relative gain in ndcg counts as much as the same relative fall in log loss.
    """
    model = ranker.model
    few_lists = _has_too_few_lists(model, holdout)
    lists, like = predict(
        ranker, holdout, Request(VALIDATION_K), lists=_uses_lists(model, holdout), likes=holdout.tests_likes(model)
    )
    score = 0.0
    measured: metrics.Metrics = {}
    if lists is not None:
        by_user = metrics.per_user(lists.user, lists.rank, lists.hit, holdout.wanted_counts, VALIDATION_K)
        measured |= {name: float(values.mean()) for name, values in by_user.items()}
        weight = FEW_LISTS_WEIGHT if few_lists else 1
        score += weight * np.log(by_user[f"ndcg@{VALIDATION_K}"].mean() + 1e-6)
    if like is not None:
        labels = holdout.labelled.label
        measured |= metrics.like_metrics(labels > 0, like)
        if few_lists:  # the overall rate is noisy too, and calibration will set it anyway
            logits = logit(like.astype(float))
            slope, intercept = like_calibration(logits, labels)
            like = expit(slope * logits + intercept)
        score -= np.log(metrics.log_loss(labels > 0, like) + 1e-6)
    return {"score": float(score), **measured}


def validation_noise(model: Model, holdout: Holdout) -> float:
    """A fall in the validation score that may be chance. Lists vary between epochs; log loss hardly does."""
    return LIST_NOISE if _uses_lists(model, holdout) else 0.0


def _uses_lists(model: Model, holdout: Holdout) -> bool:
    return holdout.tests_lists(model) and (NEXT in model.chosen_on or not holdout.tests_likes(model))


def _has_too_few_lists(model: Model, holdout: Holdout) -> bool:
    """Whether the lists are too few to stop on, beside the labels. One cut in time through a small log does that."""
    lists = len(holdout.listed)
    has_both = _uses_lists(model, holdout) and holdout.tests_likes(model)
    return has_both and lists < ENOUGH_USERS and len(holdout.labelled) >= MANY_LABELS * lists
