"""`fit`'s scores for visitors and for lists of new items, each beside the recent bestsellers."""

from dataclasses import replace

import numpy as np
import torch

from nextlike.api.controls import make_stored_request
from nextlike.api.plan import Plan
from nextlike.api.training_data import TrainingData
from nextlike.data.buyers import choose_counted_users, read_purchases
from nextlike.data.events import DAY, UNKNOWN
from nextlike.data.fields import Array, Fields
from nextlike.data.histories import Histories
from nextlike.evaluation.first_time import keep_first_time_items, starts_after
from nextlike.evaluation.holdout import Holdout, to_pair_matrix
from nextlike.evaluation.predictions import predict_lists, predict_model_lists
from nextlike.evaluation.question_score import QuestionScore
from nextlike.ranking.pipeline import Request, rank
from nextlike.ranking.ranker import Ranker
from nextlike.ranking.scorer import Scorer
from nextlike.signals.base import TrainingEvents

K = 10
METRIC = f"precision@{K}"
BASELINE = "bestsellers"
FEWEST_USERS = 20
MOST_USERS = 1_000
BESTSELLER_DAYS = 14
BESTSELLER_SHARE = 1 / 24  # of the time that the log covers, if that is longer


def score_visitors_and_new_items(
    plan: Plan, ranker: Ranker, known: TrainingData, test: Holdout
) -> dict[str, QuestionScore]:
    """The scores "visitor" and "new_to_you", where the test follows a cut in time and has enough users for them."""
    if ranker.buyers is None or ranker.blend is None or not starts_after(test, ranker.buyers.newest):
        return {}
    assert known.events is not None
    counted_users = choose_counted_users(known.view)
    newcomers = _find_newcomers(test, named_only=not counted_users.all())
    has_newcomers = len(newcomers) >= FEWEST_USERS
    first_time = None if ranker.blend.for_new_items is None else keep_first_time_items(test)
    if not has_newcomers and first_time is None:
        return {}

    buyers = _count_recent_buyers(known.events, counted_users) * ranker.recommendable
    bestsellers = Scorer(lambda query: torch.from_numpy(buyers).repeat(query.users, 1), buyers, repeats=True)
    request = replace(make_stored_request(plan.preprocessor, ranker.model) or ranker.default_request, k=K)
    scores = {}
    if has_newcomers:
        scores["visitor"] = _score_visitors(ranker, bestsellers, request, test, newcomers)
    if first_time is not None and len(first_time.listed_users) >= FEWEST_USERS:
        cases = first_time.sample(users=MOST_USERS, labels=0)
        scores["new_to_you"] = _score_new_items(ranker, bestsellers, request, cases)
    return scores


def _find_newcomers(test: Holdout, *, named_only: bool) -> Array:
    """The users with interactions in the test, and no event before it."""
    users = np.unique(test.events.user[test.events.taken])
    users = users[np.diff(test.before.events.offsets)[users] == 0]
    return users[test.before.codes[users] != UNKNOWN] if named_only else users


def _count_recent_buyers(events: TrainingEvents, counted_users: Array) -> Array:
    newest, span = events.time_span
    start = newest - max(BESTSELLER_DAYS * DAY, BESTSELLER_SHARE * span)
    buyers = np.zeros(events.items, np.float32)
    for purchases in read_purchases(events.view, counted_users):
        is_recent = purchases.latest_before(newest + 1) & (purchases.time > start)
        buyers += np.bincount(purchases.item[is_recent], minlength=events.items)
    return buyers


def _score_visitors(
    ranker: Ranker, bestsellers: Scorer, request: Request, test: Holdout, newcomers: Array
) -> QuestionScore:
    no_events = test.before.events.of_users(newcomers[:1])
    visitor = Histories(no_events, Fields.blank(1, test.before.fields.layout), np.array([UNKNOWN], np.int32))
    listed = ranker.lists(visitor, request).item
    simple = rank(bestsellers, visitor, request.for_baselines()).item

    events = test.events.of_users(newcomers)
    items = max(test.items, int(events.item.max()) + 1)
    takers = to_pair_matrix(events[events.taken], items).sum(0)
    places = K * len(newcomers)
    return QuestionScore(METRIC, takers[listed].sum() / places, BASELINE, takers[simple].sum() / places, len(newcomers))


def _score_new_items(ranker: Ranker, bestsellers: Scorer, request: Request, cases: Holdout) -> QuestionScore:
    request = replace(request, filters=replace(request.filters, seen="exclude"))
    hits = predict_model_lists(ranker, cases, request).hit.sum()
    baseline_hits = predict_lists(bestsellers, cases, request.for_baselines()).hit.sum()
    users = len(cases.listed_users)
    return QuestionScore(METRIC, hits / (K * users), BASELINE, baseline_hits / (K * users), users)
