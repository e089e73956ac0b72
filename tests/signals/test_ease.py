"""EASE as a signal of the default model, as a model, and as a baseline."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from fit_helpers import CLEAN, assert_same, quick_fit

import nextlike
from nextlike.storage.model_file import read_model


def unordered_log(users=range(150), groups="abcde"):
    """Each user has 6 of the 12 items of one group."""
    rng = np.random.default_rng(0)
    rows = [(f"u{user}", f"{groups[user % len(groups)]}{item}") for user in users for item in rng.permutation(12)[:6]]
    return pd.DataFrame(rows, columns=["user", "item"])


def long_sequences():
    rng = np.random.default_rng(0)
    rows = [(f"u{user}", f"i{item}", time) for user in range(20) for time, item in enumerate(rng.permutation(60)[:30])]
    return pd.DataFrame(rows, columns=["user", "item", "time"])


@cache
def fitted(model):
    return quick_fit(unordered_log(), model)


def stored_signals(model, folder):
    model.save(folder / "model")
    _, arrays = read_model(folder / "model")
    return {name.split(".")[1] for name in arrays if name.startswith("signals.")}


@pytest.mark.parametrize("name", ["ease", "item-knn"])
def test_the_model_is_the_baseline_that_any_model_is_shown_beside(name):
    baseline = fitted("sasrec").evaluation["baselines"][name]
    assert fitted(name).evaluation["test"]["ndcg@10"] == pytest.approx(baseline["ndcg@10"])
    assert baseline["recall@10"] == 1


def test_only_a_log_with_no_order_has_them_as_baselines():
    assert not {"ease", "item-knn"} & quick_fit(CLEAN, "ease").evaluation["baselines"].keys()


@pytest.mark.parametrize("name", ["ease", "item-knn"])
def test_the_model_is_saved_explained_updated_and_forgets(name, tmp_path):
    fitted(name).save(tmp_path / "model")
    model = nextlike.load(tmp_path / "model")
    assert_same(model.recommend(all=True), fitted(name).recommend(all=True), tolerance=0)
    assert set(model.similar("a0", k=5)["item"].str[0]) == {"a"}
    assert "a0" in model.explain(history=["b0", "a0"], item="a1").to_string()

    model.update(unordered_log(range(200, 210), groups="z"))
    assert {"counter", "ease"} <= model.last_update["baselines"].keys()
    assert set(model.recommend(history=["z0"], k=5)["item"].str[0]) == {"z"}
    model.forget([f"u{user}" for user in range(200, 210)])
    assert "z" not in set(model.recommend(history=["z0"], k=5)["item"].str[0])


def test_a_repeated_item_counts_once():
    once, often = (fitted("ease").recommend(history=["a0"] * times + ["b0"]) for times in (1, 9))
    assert_same(once, often)


def test_the_latest_item_of_an_ordered_history_counts_most():
    log = unordered_log().assign(time=lambda log: log.index)
    model = quick_fit(log, "ease")
    for first, last in ("ab", "ba"):
        history = [f"{group}{item}" for group in (first, last) for item in range(3)]
        groups = model.recommend(history=history, k=9)["item"].str[0]
        assert (groups == last).sum() > 6


def test_a_model_stores_only_the_signals_that_it_uses(tmp_path):
    assert {"ease", "cooccurrence"} <= stored_signals(fitted("fatrec"), tmp_path)
    assert "cooccurrence" not in stored_signals(fitted("ease"), tmp_path)
    assert "ease" not in stored_signals(fitted("counter"), tmp_path)
    assert not stored_signals(fitted("sasrec"), tmp_path)


def test_an_ordered_log_gets_it_only_if_its_histories_are_long(tmp_path):
    log = long_sequences()
    assert "ease" in stored_signals(quick_fit(log), tmp_path)
    assert "ease" not in stored_signals(quick_fit(log[log["time"] < 8]), tmp_path)


def test_a_model_without_histories_is_scored_beside_the_baselines_that_it_holds(tmp_path):
    fitted("ease").save(tmp_path / "model", histories=False)
    result = nextlike.load(tmp_path / "model").evaluate(unordered_log(range(200, 210)))
    assert result["baselines"].keys() == {"popular", "ease"}


def test_a_comparison_has_it_by_default_in_a_log_with_no_order():
    comparison = nextlike.compare(unordered_log(range(40)), settings={"epochs": 1}, seeds=1, quiet=True)
    assert "ease" in comparison.runs.model.tolist()
