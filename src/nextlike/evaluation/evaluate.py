"""The metrics of a model and of the baselines on held-out events."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nextlike.data.fields import Array
from nextlike.evaluation import metrics
from nextlike.evaluation.baselines import fit_bias_model, make_list_baselines
from nextlike.evaluation.cutoffs import DEFAULT_CUTOFFS, Cutoffs
from nextlike.evaluation.holdout import Holdout, to_pair_matrix
from nextlike.evaluation.metrics import Metrics
from nextlike.evaluation.predictions import MarkedLists, predict, predict_lists
from nextlike.models.base import Sizes
from nextlike.ranking.filtering import resolve_seen
from nextlike.ranking.pipeline import DEFAULT_REQUEST, Request
from nextlike.ranking.ranker import Ranker
from nextlike.signals import Signals


class MethodResult(NamedTuple):
    """One method's metrics, and what lies behind them. The arrays of a task that it does not have are empty."""

    metrics: Metrics
    ndcg: Array = np.zeros(0)  # for each listed user, at the first cut-off
    hit_items: Array = np.zeros(0, np.int64)  # one for every hit, at the first cut-off
    like: Array = np.zeros(0)  # for each labelled event


def evaluate_with_baselines(
    ranker: Ranker,
    holdout: Holdout,
    signals: Signals | None,
    cutoffs: Cutoffs = DEFAULT_CUTOFFS,
    request: Request | None = None,
) -> tuple[MethodResult, dict[str, Metrics]]:
    """The model's result, and the metrics of each baseline at the model's tasks.

    Args:
        ranker: The model.
        holdout: The held-out events.
        signals: For the baselines that make lists, fitted on the events before the held-out ones. None skips those.
        cutoffs: The list lengths to compute metrics at.
        request: The filters and re-ranking rules. Its users are the rows of `holdout.listed`, and its k is ignored.
            None gives the model's default lists.
    """
    request = request or ranker.default_request
    model = ranker.model
    baselines = evaluate_baselines(
        holdout,
        model.sizes,
        ranker.statistics.goods_counts,
        signals if holdout.tests_lists(model) else None,
        likes=holdout.tests_likes(model),
        cutoffs=cutoffs,
        request=request,
    )
    result = evaluate_model(ranker, holdout, cutoffs, request)
    return result, {name: baseline.metrics for name, baseline in baselines.items()}


def evaluate_model(
    ranker: Ranker,
    holdout: Holdout,
    cutoffs: Cutoffs = DEFAULT_CUTOFFS,
    request: Request | None = None,
    *,
    likes: bool = True,
) -> MethodResult:
    """The model's result at each task that the held-out events can test. `likes=False` leaves out that task."""
    model = ranker.model
    request = replace(request or ranker.default_request, k=max(cutoffs))
    lists, like = predict(
        ranker, holdout, request, lists=holdout.tests_lists(model), likes=likes and holdout.tests_likes(model)
    )
    result = MethodResult({})
    if like is not None:
        counts: Metrics = {"n": len(like), "labels": len(like)}
        result = MethodResult(counts | metrics.like_metrics(holdout.labelled.label > 0, like), like=like)
    if lists is not None:
        repeats = _allows_repeats(request, model.sizes)
        of_lists = _measure_lists(lists, holdout, ranker.statistics.goods_counts, cutoffs, repeats=repeats)
        both = result.metrics | {"n": len(holdout.listed)} | of_lists.metrics
        result = of_lists._replace(metrics=both, like=result.like)
    return result


def evaluate_baselines(
    holdout: Holdout,
    sizes: Sizes,
    item_counts: Array,
    signals: Signals | None,
    *,
    likes: bool,
    cutoffs: Cutoffs = DEFAULT_CUTOFFS,
    request: Request = DEFAULT_REQUEST,
) -> dict[str, MethodResult]:
    """Each baseline's result. Those that make lists need `signals`, and obey the request's constraints."""
    results = {}
    if signals is not None:
        request = replace(request, k=max(cutoffs))
        for name, lists in predict_baseline_lists(holdout, sizes, item_counts, signals, request):
            results[name] = _measure_lists(
                lists, holdout, item_counts, cutoffs, repeats=_allows_repeats(request, sizes)
            )
        if "counter" in results and not sizes.ordered:
            results["item-knn"] = results["counter"]  # with no order they are one method
    if likes:
        labelled, earlier = holdout.labelled, holdout.before.events
        liked = labelled.label > 0
        if earlier.labelled.any():
            predict_like = fit_bias_model(earlier[earlier.labelled], sizes.items)
            like = predict_like(labelled.user, labelled.item)
            has_ids = sizes.users > 1 or sizes.items > 1
            results["bias" if has_ids else "base-rate"] = MethodResult(metrics.like_metrics(liked, like), like=like)
        results["always-like"] = MethodResult(metrics.decisions(liked, np.ones(len(liked), bool)))
    return results


def predict_baseline_lists(
    holdout: Holdout, sizes: Sizes, item_counts: Array, signals: Signals, request: Request
) -> Iterator[tuple[str, MarkedLists]]:
    """Each baseline's name and lists. Of the request's rules, they obey the constraints."""
    for name, scorer in make_list_baselines(signals, item_counts, sizes).items():
        yield name, predict_lists(scorer, holdout, request.for_baselines())


def _allows_repeats(request: Request, sizes: Sizes) -> bool:
    return resolve_seen(request.filters.seen, repeats=sizes.repeats) != "exclude"


def _measure_lists(
    lists: MarkedLists, holdout: Holdout, item_counts: Array, cutoffs: Cutoffs, *, repeats: bool
) -> MethodResult:
    values: Metrics = {}
    by_user: dict[str, Array] = {}
    for k in cutoffs:
        top = lists.cut(k)
        at_k = metrics.per_user(top.user, top.rank, top.hit, holdout.wanted_counts, k)
        by_user |= at_k
        values |= {name: float(column.mean()) for name, column in at_k.items()}
        if len(top.item):
            values |= metrics.spread(top.item, item_counts, k)
            values[f"gini@{k}"] = metrics.gini(top.item, item_counts)
            if repeats:
                values |= _measure_repeats(top, holdout, k)
    first = lists.cut(cutoffs[0])
    return MethodResult(values, ndcg=by_user[f"ndcg@{cutoffs[0]}"], hit_items=first.item[first.hit])


def _measure_repeats(lists: MarkedLists, holdout: Holdout, k: int) -> Metrics:
    """Hits a list, and recall, apart for the items that the user had before and for those new to them."""
    earlier = holdout.listed.events
    had = to_pair_matrix(earlier[earlier.in_history], holdout.wanted.shape[1])
    is_repeat = had[lists.user, lists.item]
    wanted_repeats = had.multiply(holdout.wanted).nnz
    values = {}
    for name, hits, wanted in (
        ("repeat", (lists.hit & is_repeat).sum(), wanted_repeats),
        ("new", (lists.hit & ~is_repeat).sum(), holdout.wanted.nnz - wanted_repeats),
    ):
        values[f"{name}_hits@{k}"] = hits / len(holdout.listed)
        if wanted:
            values[f"{name}_recall@{k}"] = hits / wanted
    return values
