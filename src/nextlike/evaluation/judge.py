"""Scores a model and the baselines on held-out events, by the same masks and top-k that recommend."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.special import expit

from nextlike.data.fields import Array
from nextlike.evaluation import metrics
from nextlike.evaluation.baselines import Scorer, bias_model, list_baselines
from nextlike.evaluation.holdout import Holdout, pairs
from nextlike.evaluation.metrics import Figures
from nextlike.models.base import LIKE, NEXT, Model
from nextlike.ranking import selection
from nextlike.ranking.memory import Memory
from nextlike.ranking.ranker import Ranker

K = 10
VALIDATION_K = 100  # a longer list gives a steadier figure to stop on


@torch.inference_mode()
def top_lists(scorer: Scorer, holdout: Holdout, seen: str, k: int) -> Sequence[Array]:
    """Every listed item's user, rank, item and whether it was taken."""
    parts = []
    for users, cohort in selection.chunks(holdout.listed, holdout.items):
        scores = selection.mask_seen(scorer(cohort), cohort.events, seen)
        taker, taken = np.array(holdout.wanted[users][:, : holdout.items].nonzero(), np.int64)
        # A tie counts against the model.
        scores.numpy()[taker, taken] = np.nextafter(scores.numpy()[taker, taken], -np.inf)
        row, rank, item = selection.top(scores, k)
        parts.append((users[row], rank, item, np.isin(row * holdout.items + item, taker * holdout.items + taken)))
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def list_figures(scorer: Scorer, ranker: Ranker, holdout: Holdout, k: int = K) -> Figures:
    row, rank, item, hit = top_lists(scorer, holdout, ranker.seen_policy(), k)
    by_user = metrics.per_user(row, rank, hit, np.diff(holdout.wanted.indptr), k)
    figures = {name: float(values.mean()) for name, values in by_user.items()}
    figures |= metrics.spread(item, ranker.statistics.item_counts, k)
    if ranker.model.sizes.repeats and len(row):
        past = holdout.listed.events
        had = pairs(past[past.in_history], holdout.wanted.shape[1])
        repeats, again = had.multiply(holdout.wanted).nnz, had[row, item]
        for name, hits, wanted in (
            ("repeat", hit & again, repeats),
            ("new", hit & ~again, holdout.wanted.nnz - repeats),
        ):
            figures[f"{name}_hits@{k}"] = hits.sum() / len(holdout.listed)
            figures |= {f"{name}_recall@{k}": hits.sum() / wanted} if wanted else {}
    return figures


def scorer_of(ranker: Ranker) -> Scorer:
    return lambda cohort: ranker.scores(ranker.read(cohort))


def like_logits(ranker: Ranker, holdout: Holdout) -> Array:
    rated = holdout.labelled
    return ranker.like_logits(holdout.before, rated.user, rated.item, rated.context)


def judges_lists(model: Model, holdout: Holdout) -> bool:
    return NEXT in model.learns and len(holdout.listed) > 0


def judges_likes(model: Model, holdout: Holdout) -> bool:
    return LIKE in model.learns and len(holdout.labelled) > 0


def can_judge(model: Model, holdout: Holdout) -> bool:
    return judges_lists(model, holdout) or judges_likes(model, holdout)


def validation_figure(ranker: Ranker, holdout: Holdout) -> float:
    """One number to stop on: a relative gain in ndcg counts as much as the same relative fall in log loss."""
    figure = 0.0
    if judges_lists(ranker.model, holdout):
        row, rank, _, hit = top_lists(scorer_of(ranker), holdout, ranker.seen_policy(), VALIDATION_K)
        by_user = metrics.per_user(row, rank, hit, np.diff(holdout.wanted.indptr), VALIDATION_K)
        figure += np.log(by_user[f"ndcg@{VALIDATION_K}"].mean() + 1e-6)
    if judges_likes(ranker.model, holdout):
        figure -= np.log(metrics.log_loss(holdout.labelled.label > 0, expit(like_logits(ranker, holdout))) + 1e-6)
    return float(figure)


def judge(ranker: Ranker, holdout: Holdout, memory: Memory | None) -> tuple[Figures, dict[str, Figures]]:
    """The model's figures, and each baseline's. The baselines know the events before the held-out ones."""
    figures: Figures = {}
    baselines: dict[str, Figures] = {}
    sizes = ranker.model.sizes
    if judges_likes(ranker.model, holdout):
        rated, past = holdout.labelled, holdout.before.events
        liked = rated.label > 0
        figures |= {"n": len(rated), "labels": len(rated)}
        figures |= metrics.like_figures(liked, expit(like_logits(ranker, holdout)))
        if (past.label >= 0).any():
            like = bias_model(past[past.label >= 0], sizes.items)(rated.user, rated.item)
            baselines["bias" if sizes.users + sizes.items > 2 else "base-rate"] = metrics.like_figures(liked, like)
        baselines["always-like"] = metrics.decisions(liked, np.ones_like(liked))
    if judges_lists(ranker.model, holdout):
        figures |= {"n": len(holdout.listed)} | list_figures(scorer_of(ranker), ranker, holdout)
        if memory is not None:
            scorers = list_baselines(memory, ranker.statistics.item_counts > 0, repeats=sizes.repeats)
            baselines = {name: list_figures(scorer, ranker, holdout) for name, scorer in scorers.items()} | baselines
    return figures, baselines
