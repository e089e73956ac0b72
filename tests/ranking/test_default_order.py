"""Lists are ordered by P(next) times P(like), and a dislike pushes its neighbours down."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from fit_helpers import START, assert_same, clean, quick_fit
from hypothesis import given, settings
from hypothesis import strategies as st
from simulators import fit_log

from nextlike.models.small_batch_head import SmallBatchHead

SERIES, PARTS = 50, 3


def film_series() -> pd.DataFrame:
    """Users watch a few series in order, and give all parts of one much the same rating."""
    rng, rows = np.random.default_rng(0), []
    for user in range(300):
        for series in rng.choice(SERIES, 4, replace=False):
            opinion = rng.choice([1, 3, 4, 5], p=[0.15, 0.15, 0.35, 0.35])
            rows += [(user, f"{series}-{part}", min(opinion + rng.integers(2), 5)) for part in range(PARTS)]
    log = pd.DataFrame(rows, columns=["user", "item", "rating"])
    return log.assign(time=START + np.arange(len(log)) * 60)


@cache
def fitted():
    return fit_log(film_series(), {"epochs": 2}, split="last:2")


def after_watching(rating, **options):
    history = [{"item": "7-0", "rating": 5}, {"item": "3-0", "rating": rating}]
    return fitted().recommend(history=history, **options)


def test_a_hated_films_sequels_leave_the_list_and_a_loved_ones_stay():
    assert {"3-1", "3-2"} <= set(after_watching(5).item)
    assert "3-1" in set(after_watching(1, rank_by="next").item)
    hated = set(after_watching(1).item)
    assert not {"3-1", "3-2"} & hated
    assert "7-1" in hated


def test_with_no_dislike_the_default_is_the_product():
    default = after_watching(5)
    assert (default.score + np.log(default.like)).round(5).is_monotonic_decreasing
    assert_same(default, after_watching(5, rank_by="both"))


def test_the_order_changes_no_score_and_no_like():
    by_score = after_watching(1, k=200, rank_by="next")
    assert by_score.score.is_monotonic_decreasing
    default = after_watching(1, k=200)
    assert default.item.tolist() != by_score.item.tolist()
    assert_same(*(each.drop(columns="rank").sort_values("item") for each in (default, by_score)))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 299), min_size=1, max_size=3, unique=True), st.integers(1, 60), st.sampled_from([0, 1]))
def test_both_is_the_exact_top_k_of_the_product(users, k, tail):
    whole = fitted().recommend(users, k=SERIES * PARTS, rank_by="both", tail=tail)
    assert_same(fitted().recommend(users, k=k, rank_by="both", tail=tail), whole[whole["rank"] <= k])


def test_a_narrow_filter_still_fills_the_list():
    worst = after_watching(5, k=200, rank_by="next").item.tail(20).tolist()
    assert_same(after_watching(5, among=worst), after_watching(5, among=worst, rank_by="both"))
    assert len(after_watching(5, among=worst)) == 10


def test_the_head_runs_once_and_not_on_the_catalogue(monkeypatch):
    model, sizes, forward = fitted(), [], SmallBatchHead.__call__

    def count_rows(head, user_state, *columns):
        sizes.append(len(user_state))
        return forward(head, user_state, *columns)

    monkeypatch.setattr(SmallBatchHead, "__call__", count_rows)
    model.recommend(1)
    assert sizes == [50]


def test_fit_measures_the_order_that_is_served():
    with_like, without = (fit_log(clean(), {"epochs": 1, "like_order": on}) for on in (True, False))
    assert_same(without.recommend(all=True), with_like.recommend(all=True, rank_by="next"))
    assert with_like.evaluation["test"]["auc"] == without.evaluation["test"]["auc"]
    assert with_like.evaluation["test"]["ndcg@10"] != pytest.approx(without.evaluation["test"]["ndcg@10"])


def test_a_baseline_model_keeps_the_order_of_its_score():
    assert quick_fit(clean(), "sasrec").recommend("u01").score.is_monotonic_decreasing
