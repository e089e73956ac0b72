"""Scores a model and the baselines on held-out events, by the same masks and top-k that recommend."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit

from nextlike.data.fields import Array
from nextlike.evaluation import metrics
from nextlike.evaluation.baselines import Scorer, bias_model, list_baselines
from nextlike.evaluation.holdout import Holdout, pairs
from nextlike.evaluation.metrics import Figures
from nextlike.models.base import LIKE, NEXT, Model, Sizes
from nextlike.ranking import selection
from nextlike.ranking.memory import Memory
from nextlike.ranking.ranker import Ranker

K = 10
VALIDATION_K = 100  # a longer list gives a steadier figure to stop on


class Answers(NamedTuple):
    """One method's figures and what lies behind them. The arrays of a task that it does not have are empty."""

    figures: Figures
    ndcg: Array = np.zeros(0)  # for each listed user
    found: Array = np.zeros(0, np.int64)  # the item of every hit
    like: Array = np.zeros(0)  # for each labelled event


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


def list_answers(scorer: Scorer, holdout: Holdout, item_counts: Array, *, repeats: bool, k: int = K) -> Answers:
    row, rank, item, hit = top_lists(scorer, holdout, "include" if repeats else "exclude", k)
    by_user = metrics.per_user(row, rank, hit, np.diff(holdout.wanted.indptr), k)
    figures = {name: float(values.mean()) for name, values in by_user.items()}
    figures |= metrics.spread(item, item_counts, k)
    figures |= {f"gini@{k}": metrics.gini(item, item_counts)} if len(item) else {}
    if repeats and len(row):
        past = holdout.listed.events
        had = pairs(past[past.in_history], holdout.wanted.shape[1])
        repeated, again = had.multiply(holdout.wanted).nnz, had[row, item]
        for name, hits, wanted in (
            ("repeat", hit & again, repeated),
            ("new", hit & ~again, holdout.wanted.nnz - repeated),
        ):
            figures[f"{name}_hits@{k}"] = hits.sum() / len(holdout.listed)
            figures |= {f"{name}_recall@{k}": hits.sum() / wanted} if wanted else {}
    return Answers(figures, by_user[f"ndcg@{k}"], item[hit])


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
    figure, likes = 0.0, judges_likes(ranker.model, holdout)
    if judges_lists(ranker.model, holdout) and (NEXT in ranker.model.chosen_on or not likes):
        row, rank, _, hit = top_lists(scorer_of(ranker), holdout, ranker.seen_policy(), VALIDATION_K)
        by_user = metrics.per_user(row, rank, hit, np.diff(holdout.wanted.indptr), VALIDATION_K)
        figure += np.log(by_user[f"ndcg@{VALIDATION_K}"].mean() + 1e-6)
    if likes:
        figure -= np.log(metrics.log_loss(holdout.labelled.label > 0, expit(like_logits(ranker, holdout))) + 1e-6)
    return float(figure)


def model_answers(ranker: Ranker, holdout: Holdout) -> Answers:
    answers, model = Answers({}), ranker.model
    if judges_likes(model, holdout):
        count, rated = len(holdout.labelled), _like_answers(holdout, expit(like_logits(ranker, holdout)))
        answers = rated._replace(figures={"n": count, "labels": count} | rated.figures)
    if judges_lists(model, holdout):
        lists = list_answers(scorer_of(ranker), holdout, ranker.statistics.item_counts, repeats=model.sizes.repeats)
        answers = lists._replace(
            figures=answers.figures | {"n": len(holdout.listed)} | lists.figures, like=answers.like
        )
    return answers


def _like_answers(holdout: Holdout, like: Array) -> Answers:
    return Answers(metrics.like_figures(holdout.labelled.label > 0, like), like=like)


def baseline_answers(
    holdout: Holdout, sizes: Sizes, item_counts: Array, memory: Memory | None, *, likes: bool
) -> dict[str, Answers]:
    """The baselines know the events before the held-out ones. Those that make lists need a `memory` of them."""
    scorers = {} if memory is None else list_baselines(memory, item_counts > 0, repeats=sizes.repeats)
    answers = {name: list_answers(each, holdout, item_counts, repeats=sizes.repeats) for name, each in scorers.items()}
    if likes:
        rated, past = holdout.labelled, holdout.before.events
        if (past.label >= 0).any():
            like = bias_model(past[past.label >= 0], sizes.items)(rated.user, rated.item)
            answers["bias" if sizes.users + sizes.items > 2 else "base-rate"] = _like_answers(holdout, like)
        answers["always-like"] = Answers(metrics.decisions(rated.label > 0, np.ones(len(rated), bool)))
    return answers


def judge(ranker: Ranker, holdout: Holdout, memory: Memory | None) -> tuple[Figures, dict[str, Figures]]:
    """The model's figures, and those of each baseline at its tasks."""
    model, counts = ranker.model, ranker.statistics.item_counts
    memory = memory if judges_lists(model, holdout) else None
    baselines = baseline_answers(holdout, model.sizes, counts, memory, likes=judges_likes(model, holdout))
    return model_answers(ranker, holdout).figures, {name: each.figures for name, each in baselines.items()}
