"""A large catalogue's lists come through an index. Here it is small, and so are the numbers of candidates."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from fit_helpers import DAY, START, assert_same, clean
from simulators import fit_log

import nextlike
from nextlike.ranking import carts, narrowing, neighbours, scoring
from nextlike.ranking.ranker import Ranker

ITEMS = 4000
USERS = list(range(1, 41))
FEATURES = pd.DataFrame({"item": range(ITEMS), "brand": [f"b{item // 40}" for item in range(ITEMS)]})


def walks(*, repeats: bool) -> pd.DataFrame:
    """Each user takes small steps along the items: only forwards and with ratings, or else to and fro."""
    rng = np.random.default_rng(0)
    steps = rng.integers(-2 if repeats else 1, 4, (1500, 8))
    item = (rng.integers(0, ITEMS, (1500, 1)) + steps.cumsum(1)) % ITEMS
    time = START + np.sort(rng.integers(0, 100 * DAY, item.shape))
    log = pd.DataFrame({"user": np.arange(1, 1501).repeat(8), "item": item.ravel(), "time": time.ravel()})
    return log if repeats else log.assign(rating=rng.integers(1, 6, len(log)))


@cache
def fit_both(repeats: bool = False) -> tuple[nextlike.Recommender, nextlike.Recommender]:
    """A model with an index, and the same without it."""
    settings = {"epochs": 2, "refit": 0, "window": 8, "width": 16, "index_from": 1000}
    indexed = fit_log(walks(repeats=repeats), settings, item_features=FEATURES)
    return indexed, remove_index(indexed)


def remove_index(model: nextlike.Recommender) -> nextlike.Recommender:
    ranker = replace(model._ranker, clusters=None)
    return nextlike.Recommender(model._preprocessor, model._histories, ranker, model.evaluation, model._record)


@pytest.fixture(autouse=True)
def few_candidates(monkeypatch):
    monkeypatch.setattr(scoring, "NETWORK_CANDIDATES", 1024)
    monkeypatch.setattr(scoring, "SAMPLED_ITEMS", 512)
    monkeypatch.setattr(neighbours, "INDEX_CANDIDATES", 1024)
    monkeypatch.setattr(carts, "USUAL_CANDIDATES", 256)
    monkeypatch.setattr(narrowing, "MOST_JOINED", 100)


def assert_close(found: pd.DataFrame, exact: pd.DataFrame, share: float = 0.99) -> None:
    both = found.merge(exact, on=[exact.columns[0], "item"])
    assert len(found) == len(exact) > 0
    assert len(both) >= share * len(exact)
    assert (both.score_x - both.score_y).abs().quantile(0.9) < 0.1
    assert found.score.mean() == pytest.approx(exact.score.mean(), abs=0.05)


def test_a_small_catalogue_has_no_index():
    assert fit_log(clean(), {"epochs": 1, "memory": False})._ranker.clusters is None


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"seen": "exclude"},
        {"seen": "only"},
        {"k": 150},
        {"tail": 0.7},
        {"at": START + 50 * DAY},
        {"where": {"brand": "b7"}},
        {"where": {"brand": [f"b{brand}" for brand in range(0, 100, 9)]}},
        {"exclude": list(range(0, ITEMS, 2))},
        {"exclude": pd.DataFrame({"user": np.repeat(USERS, 1000), "item": np.tile(range(0, ITEMS, 4), 40)})},
        {"among": pd.DataFrame({"user": np.repeat(USERS, 15), "item": range(0, 3000, 5)})},
        {"rules": {"boost": [{"where": ["brand=b3"], "factor": 1e4}, {"where": ["brand=b5"], "factor": 0.01}]}},
        {"rules": {"pin": [{"items": [77], "rank": 2}], "cap": [{"column": "brand", "at_most": 4}]}},
        {"rules": {"cap": [{"column": "brand", "at_most": 1}], "new": [{"at_least": 9}]}},
    ],
    ids=lambda options: ",".join(options),
)
def test_lists_are_those_of_the_whole_catalogue(repeats, options):
    indexed, exact = fit_both(repeats)
    reaches_ties = options.keys() & {"where", "rules"}  # past a user's few good items, hundreds score all but alike
    found = indexed.recommend(USERS, **options)
    assert_close(found, exact.recommend(USERS, **options), share=0.8 if reaches_ties else 0.99)


def test_rules_and_filters_hold():
    indexed, _ = fit_both()
    rules = {
        "pin": [{"items": [77], "rank": 2}],
        "cap": [{"column": "brand", "at_most": 4}],
        "block": [{"items": [78]}],
    }
    lists = indexed.recommend(USERS, rules=rules, exclude=range(0, ITEMS, 3))
    assert set(lists.query("rank == 2").item) == {77}
    assert lists.groupby(["user", lists.item // 40]).size().max() == 4
    assert not ((lists.item % 3 == 0) | (lists.item == 78)).any()


def test_carts_similar_items_and_visitors_get_the_lists_of_the_whole_catalogue():
    indexed, exact = fit_both()
    lines = pd.DataFrame({"cart": np.arange(80) // 2, "item": np.arange(80) * 47, "user": np.arange(80) // 2 + 1})
    assert_close(indexed.recommend(carts=lines), exact.recommend(carts=lines))
    assert_close(indexed.similar(range(0, ITEMS, 80)), exact.similar(range(0, ITEMS, 80)))
    assert_same(indexed.recommend(history=[]), exact.recommend(history=[]))


def test_the_usual_request_scores_only_candidates(monkeypatch):
    indexed, _ = fit_both()
    calls, score = [], Ranker.score
    monkeypatch.setattr(Ranker, "score", lambda *arguments: calls.append(1) or score(*arguments))
    for user in USERS:
        indexed.recommend(user, rules={"pin": [{"items": [77], "rank": 2}]})
    assert len(calls) < len(USERS) / 4


@pytest.mark.parametrize("repeats", [False, True])
def test_a_list_does_not_depend_on_who_else_is_asked_about(repeats):
    indexed, _ = fit_both(repeats)
    users = [*USERS[:14], 99_999]
    assert_same(indexed.recommend(users), pd.concat([indexed.recommend(user) for user in users]))
    assert_same(indexed.similar(USERS[:5]), pd.concat([indexed.similar(item) for item in USERS[:5]]))


def test_evaluate_measures_the_same_lists():
    indexed, exact = fit_both()
    later = indexed.recommend(USERS).query("rank == 3")[["user", "item"]].assign(time=START + 101 * DAY, rating=5)
    assert indexed.evaluate(later)["test"]["hr@10"] == exact.evaluate(later)["test"]["hr@10"] == 1


def test_the_index_is_saved_and_finds_an_item_that_an_update_adds(tmp_path):
    fit_both()[0].save(tmp_path / "model.nextlike")
    model = nextlike.load(tmp_path / "model.nextlike")
    assert_same(model.recommend(USERS), fit_both()[0].recommend(USERS), tolerance=1e-5)
    later = pd.DataFrame({"user": USERS, "item": 5000, "time": START + 101 * DAY, "rating": 5})
    model = model.update(later, item_features=pd.DataFrame({"item": [5000, 5001], "brand": "b7"}))
    assert len(model._ranker.clusters) == ITEMS + 3
    exact = remove_index(model)
    assert_close(model.recommend(range(41, 81)), exact.recommend(range(41, 81)))
    assert_close(model.similar([5000, 5001, 290], k=20), exact.similar([5000, 5001, 290], k=20))
