"""Scores a model and the baselines on held-out events, by the same masks and top-k that recommend."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit
from torch import Tensor

from nextlike.data.events import spans
from nextlike.data.fields import Array
from nextlike.data.histories import Histories
from nextlike.data.splits import ENOUGH_USERS
from nextlike.evaluation import metrics
from nextlike.evaluation.baselines import Scorer, bias_model, list_baselines
from nextlike.evaluation.calibration import like_calibration
from nextlike.evaluation.cutoffs import DEFAULT_CUTOFFS, Cutoffs
from nextlike.evaluation.holdout import Holdout, pairs
from nextlike.evaluation.metrics import Metrics
from nextlike.models.base import LIKE, NEXT, Model, Sizes
from nextlike.ranking import selection
from nextlike.ranking.chunking import in_chunks
from nextlike.ranking.memory import Memory
from nextlike.ranking.ranker import Ranker, Reading

VALIDATION_K = 100  # a longer list gives a steadier figure to stop on
LIST_NOISE = 0.015
MANY_LABELS = 10  # for each list
FEW_LISTS_WEIGHT = 0.05  # the ndcg of 150 users wobbles by 30% between epochs, which this brings to LIST_NOISE


class Answers(NamedTuple):
    """One method's figures and what lies behind them. The arrays of a task that it does not have are empty."""

    figures: Metrics
    ndcg: Array = np.zeros(0)  # for each listed user, at the first cut-off
    found: Array = np.zeros(0, np.int64)  # the item of every hit, at the first cut-off
    like: Array = np.zeros(0)  # for each labelled event


class Listed(NamedTuple):
    """An entry for every listed item."""

    user: Array
    rank: Array
    item: Array
    hit: Array  # whether it was taken


def top_lists(scorer: Scorer, holdout: Holdout, seen: str, k: int) -> Listed:
    def listed(users: Array, histories: Histories) -> Listed:
        return _listed(scorer(histories), users, histories, holdout, seen, k)

    return _joined(in_chunks(listed, holdout.listed, items=holdout.items))


def _listed(scores: Tensor, users: Array, histories: Histories, holdout: Holdout, seen: str, k: int) -> Listed:
    scores, wanted = selection.mask_seen(scores, histories.events, seen), holdout.wanted
    places, taker = spans(wanted.indptr[users], wanted.indptr[users + 1])
    known = wanted.indices[places] < holdout.items
    taken, flat = (taker * holdout.items + wanted.indices[places])[known], scores.view(-1).numpy()
    flat[taken] = np.nextafter(flat[taken], -np.inf)  # a tie counts against the model
    row, rank, item = selection.top(scores, k)
    return Listed(users[row], rank, item, np.isin(row * holdout.items + item, taken, kind="sort"))


def _joined(parts: list[Listed]) -> Listed:
    return Listed(*map(np.concatenate, zip(*parts, strict=True)))


def _model_lists(ranker: Ranker, holdout: Holdout, k: int, user_states: Array | None = None) -> Listed:
    def listed(users: Array, reading: Reading) -> Listed:
        return _listed(ranker.scores(reading), users, reading.histories, holdout, ranker.seen_policy(), k)

    return _joined(ranker.each(listed, holdout.listed, user_states=user_states, scored=True))


def _asked(ranker: Ranker, holdout: Holdout, k: int, *, lists: bool) -> tuple[Listed | None, Array | None]:
    """The model's lists and like probabilities, where they are judged. A history that both need is read once."""
    if not judges_likes(ranker.model, holdout):
        return _model_lists(ranker, holdout, k) if lists else None, None
    if not lists:
        return None, expit(like_logits(ranker, holdout))
    rated, user_states = holdout.labelled, ranker.user_states(holdout.listed)
    shared, logits = np.isin(rated.user, holdout.judged), np.empty(len(rated), np.float32)
    ours, others = rated[shared], rated[~shared]
    user = np.searchsorted(holdout.judged, ours.user)
    logits[shared] = ranker.like_logits(holdout.listed, user, ours.item, ours.context, user_states)
    logits[~shared] = ranker.like_logits(holdout.before, others.user, others.item, others.context)
    return _model_lists(ranker, holdout, k, user_states), expit(logits)


def list_answers(
    scorer: Scorer, holdout: Holdout, item_counts: Array, *, repeats: bool, cutoffs: Cutoffs = DEFAULT_CUTOFFS
) -> Answers:
    listed = top_lists(scorer, holdout, "include" if repeats else "exclude", max(cutoffs))
    return _list_answers(listed, holdout, item_counts, repeats, cutoffs)


def _list_answers(listed: Listed, holdout: Holdout, item_counts: Array, repeats: bool, cutoffs: Cutoffs) -> Answers:
    at_each = [_answers_at(k, listed, holdout, item_counts, repeats) for k in cutoffs]
    return at_each[0]._replace(figures={name: value for each in at_each for name, value in each.figures.items()})


def _answers_at(k: int, listed: Listed, holdout: Holdout, item_counts: Array, repeats: bool) -> Answers:
    row, rank, item, hit = (column[listed.rank <= k] for column in listed)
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


def like_logits(ranker: Ranker, holdout: Holdout) -> Array:
    rated = holdout.labelled
    return ranker.like_logits(holdout.before, rated.user, rated.item, rated.context)


def judges_lists(model: Model, holdout: Holdout) -> bool:
    return NEXT in model.learns and len(holdout.listed) > 0


def judges_likes(model: Model, holdout: Holdout) -> bool:
    return LIKE in model.learns and len(holdout.labelled) > 0


def can_judge(model: Model, holdout: Holdout) -> bool:
    return judges_lists(model, holdout) or judges_likes(model, holdout)


def _validates_lists(model: Model, holdout: Holdout) -> bool:
    return judges_lists(model, holdout) and (NEXT in model.chosen_on or not judges_likes(model, holdout))


def validation_noise(model: Model, holdout: Holdout) -> float:
    """A fall in `validation_figure` that may be chance. Lists wobble between epochs; log loss hardly does."""
    return LIST_NOISE if _validates_lists(model, holdout) else 0.0


def _likes_lead(model: Model, holdout: Holdout) -> bool:
    """Whether the lists are too few to stop on, beside the labels. One cut in time through a small log does that."""
    lists = len(holdout.listed)
    has_both = _validates_lists(model, holdout) and judges_likes(model, holdout)
    return has_both and lists < ENOUGH_USERS and len(holdout.labelled) >= MANY_LABELS * lists


def validation_figure(ranker: Ranker, holdout: Holdout) -> float:
    """One number to stop on: a relative gain in ndcg counts as much as the same relative fall in log loss."""
    figure, likes_lead = 0.0, _likes_lead(ranker.model, holdout)
    listed, like = _asked(ranker, holdout, VALIDATION_K, lists=_validates_lists(ranker.model, holdout))
    if listed is not None:
        by_user = metrics.per_user(listed.user, listed.rank, listed.hit, np.diff(holdout.wanted.indptr), VALIDATION_K)
        weight = FEW_LISTS_WEIGHT if likes_lead else 1
        figure += weight * np.log(by_user[f"ndcg@{VALIDATION_K}"].mean() + 1e-6)
    if like is not None:
        if likes_lead:  # the overall rate wobbles too, and calibration will set it anyway
            logits = logit(like.astype(float))
            slope, intercept = like_calibration(logits, holdout.labelled.label)
            like = expit(slope * logits + intercept)
        figure -= np.log(metrics.log_loss(holdout.labelled.label > 0, like) + 1e-6)
    return float(figure)


def model_answers(ranker: Ranker, holdout: Holdout, cutoffs: Cutoffs = DEFAULT_CUTOFFS) -> Answers:
    answers, model = Answers({}), ranker.model
    listed, like = _asked(ranker, holdout, max(cutoffs), lists=judges_lists(model, holdout))
    if like is not None:
        rated = _like_answers(holdout, like)
        answers = rated._replace(figures={"n": len(like), "labels": len(like)} | rated.figures)
    if listed is not None:
        lists = _list_answers(listed, holdout, ranker.statistics.item_counts, model.sizes.repeats, cutoffs)
        answers = lists._replace(
            figures=answers.figures | {"n": len(holdout.listed)} | lists.figures, like=answers.like
        )
    return answers


def _like_answers(holdout: Holdout, like: Array) -> Answers:
    return Answers(metrics.like_figures(holdout.labelled.label > 0, like), like=like)


def baseline_answers(
    holdout: Holdout,
    sizes: Sizes,
    item_counts: Array,
    memory: Memory | None,
    *,
    likes: bool,
    cutoffs: Cutoffs = DEFAULT_CUTOFFS,
) -> dict[str, Answers]:
    """The baselines know the events before the held-out ones. Those that make lists need a `memory` of them."""
    scorers = {} if memory is None else list_baselines(memory, item_counts > 0, repeats=sizes.repeats)
    answers = {
        name: list_answers(each, holdout, item_counts, repeats=sizes.repeats, cutoffs=cutoffs)
        for name, each in scorers.items()
    }
    if likes:
        rated, past = holdout.labelled, holdout.before.events
        if (past.label >= 0).any():
            like = bias_model(past[past.label >= 0], sizes.items)(rated.user, rated.item)
            answers["bias" if sizes.users + sizes.items > 2 else "base-rate"] = _like_answers(holdout, like)
        answers["always-like"] = Answers(metrics.decisions(rated.label > 0, np.ones(len(rated), bool)))
    return answers


def judge(
    ranker: Ranker, holdout: Holdout, memory: Memory | None, cutoffs: Cutoffs = DEFAULT_CUTOFFS
) -> tuple[Answers, dict[str, Metrics]]:
    """The model's answers, and the figures of each baseline at its tasks."""
    model, counts = ranker.model, ranker.statistics.item_counts
    memory = memory if judges_lists(model, holdout) else None
    baselines = baseline_answers(
        holdout, model.sizes, counts, memory, likes=judges_likes(model, holdout), cutoffs=cutoffs
    )
    return model_answers(ranker, holdout, cutoffs), {name: each.figures for name, each in baselines.items()}
