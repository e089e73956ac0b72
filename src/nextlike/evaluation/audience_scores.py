"""Score audiences on a log's last weeks, with a forecaster that has seen only the earlier ones."""

import numpy as np

from nextlike.audiences.event_log import EventLog
from nextlike.audiences.features import USUAL
from nextlike.audiences.forecaster import Forecaster
from nextlike.data.fields import Array
from nextlike.evaluation.metrics import auc
from nextlike.evaluation.question_score import QuestionScore

DAYS = 28
ITEMS, BESTSELLERS = 50, 600  # so many items, evenly spread over so many recent bestsellers
LISTED_SHARE = 0.05  # of the users


def score_audiences(earlier: EventLog, whole: EventLog) -> dict[str, QuestionScore]:
    """Who comes back, who takes an item, and who takes it for the first time. `earlier` ends `DAYS` before `whole`."""
    forecaster = Forecaster(earlier)
    return _score_visits(forecaster, whole) | _score_takes(forecaster, whole)


def _score_visits(forecaster: Forecaster, whole: EventLog) -> dict[str, QuestionScore]:
    users = forecaster.present.users
    came_back = np.isfinite(whole.time_first_visits(DAYS)[users])
    if came_back.all() or not came_back.any():
        return {}
    ours = auc(came_back, forecaster.forecast_visits(DAYS))
    simple = auc(came_back, forecaster.present.basket_counts[USUAL, users])
    return {"active": QuestionScore("auc", ours, "most-active", simple, len(users))}


def _score_takes(forecaster: Forecaster, whole: EventLog) -> dict[str, QuestionScore]:
    log, present = forecaster.log, forecaster.present
    sales = np.bincount(log.item[log.age < DAYS])
    bestsellers = np.argsort(-sales, kind="stable")[: min(BESTSELLERS, np.count_nonzero(sales))]
    items = bestsellers[:: max(len(bestsellers) // ITEMS, 1)]
    k = max(round(LISTED_SHARE * len(present.users)), 1)
    activity = present.event_counts[USUAL, present.users]

    everyone, first_timers = np.zeros(3), np.zeros(3)
    for item, (probability, is_seen) in zip(items, forecaster.forecast_takes(items, DAYS), strict=True):
        only_item = np.array([item])
        took = np.isfinite(whole.time_first_takes(DAYS, only_item)[present.users, 0])
        rows, _ = log.find_events_of(only_item)
        own = present.count(rows, log.user[rows], log.users)[USUAL, present.users]
        orders = np.argsort(-probability, kind="stable"), np.lexsort((-activity, -own))
        everyone += _count_found(orders, took, np.ones_like(is_seen), k)
        first_timers += _count_found(orders, took, ~is_seen, k)

    questions = [("audience", "past-buyers", everyone), ("audience_new", "most-active", first_timers)]
    return {
        name: QuestionScore(f"recall@{LISTED_SHARE:.0%}", ours / takers, baseline, simple / takers, int(takers))
        for name, baseline, (ours, simple, takers) in questions
        if takers
    }


def _count_found(orders: tuple[Array, Array], took: Array, allowed: Array, k: int) -> list[int]:
    """The takers among the first k allowed users of each order, and among all allowed users."""
    found = [took[order[allowed[order]][:k]].sum() for order in orders]
    return [*found, took[allowed].sum()]
