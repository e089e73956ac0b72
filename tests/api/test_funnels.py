"""Funnels and impressions, against simulators whose true probabilities are known."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from simulators import fit_log, fit_table, funnel, guesses, impressions, leaver_chance, leavers

import nextlike


@pytest.fixture(scope="module")
def simulated():
    return funnel()


@pytest.fixture(scope="module")
def model(simulated):
    return fit_log(simulated.log, context="device")


def test_like_is_the_true_chance_of_a_purchase(simulated, model):
    rows = model.predict(simulated.truth)
    assert (rows["like"] - rows["chance"]).abs().mean() < 0.11  # the overall rate is off by 0.19
    fifths = rows.groupby(pd.qcut(rows["like"], 5))[["like", "chance"]].mean()
    np.testing.assert_allclose(fifths["like"], fifths["chance"], atol=0.1)


def test_context_changes_like_and_what_is_known_afterwards_does_not(simulated, model):
    def like(**columns):
        return model.predict(simulated.truth.assign(**columns))["like"]

    assert (like(device="desk") - like(device="phone")).mean() == pytest.approx(0.26, abs=0.1)
    pd.testing.assert_series_equal(like(dwell=5), like(dwell=85))
    assert model.evaluation["test"]["auc"] < 0.9  # dwell alone gives 1


@pytest.mark.parametrize("dropped", [[], ["time"]], ids=["with times", "without"])
def test_the_purchase_does_not_leak_into_its_own_label(dropped):
    log, truth = funnel(users=250, effects=0)
    model = fit_log(log.drop(columns=dropped))
    assert model.evaluation["test"]["auc"] == pytest.approx(0.5, abs=0.12)
    assert model.predict(truth)["like"].mean() == pytest.approx(truth["chance"].mean(), abs=0.09)


def test_predict_for_a_visitor(simulated, model):
    truth = simulated.truth.groupby(["item", "device"], as_index=False)["chance"].mean()
    new, returning = (model.predict(truth, history=history)["like"] for history in ([], [1, 2, 3]))
    assert not np.allclose(new, returning)
    for like in (new, returning):
        assert (like - truth["chance"]).abs().mean() < 0.1


@pytest.fixture(scope="module")
def shown():
    log = impressions(rows=3000, users=400, items=60)
    return pd.concat([log, log[:200].assign(item=999, clicked=0)])


@pytest.fixture(scope="module")
def click_model(shown):
    return fit_log(shown, context="slot")


def test_impressions_are_like_labels(click_model):
    rows = pd.DataFrame({"user": 0, "item": [*range(60)] * 2, "slot": ["top"] * 60 + ["side"] * 60})
    like = click_model.predict(rows).groupby(["slot", rows["item"] % 2])["like"].mean()
    np.testing.assert_allclose(like, [0.05, 0.27, 0.27, 0.73], atol=0.15)


def test_impressions_are_neither_history_nor_targets(shown, click_model):
    assert 999 not in click_model.recommend(all=True, k=100, seen="include")["item"].to_numpy()
    history = click_model.recommend(all=True, k=100, seen="only")
    clicks = shown[shown["clicked"] == 1]
    assert set(history[["user", "item"]].itertuples(index=False)) == set(
        clicks[["user", "item"]].itertuples(index=False)
    )


@pytest.mark.parametrize("name", ["arfm", "fatrec"])
def test_having_been_clicked_does_not_leak_into_like(name):
    # Most ids have a row or two, so an id that counted only when clicked would be its own label.
    log = impressions(rows=4000, users=1500, items=1500, effects=0)
    model = fit_table(log, model=name)
    strangers = model.predict(log.assign(user=-5, item=-5))["like"]
    assert strangers.mean() == pytest.approx(log["clicked"].mean(), abs=0.08)


def test_equal_impressions_without_times_are_separate_showings():
    log = impressions(rows=1000, users=10, items=10)[["user", "item", "clicked"]]
    assert f"{log['clicked'].sum()} of 1,000" in guesses(log)
    assert fit_table(log[:800], {"epochs": 1}, model="arfm").evaluate(log[800:])["test"]["n"] == 200


@pytest.mark.parametrize(
    ("shape", "split", "chosen"),
    [
        ({}, None, "time:0.1"),
        ({"days": 0}, None, "midway:0.1"),
        ({"days": 2000}, None, "midway:0.1"),
        ({}, "last:1", "last:1"),
    ],
    ids=["a shop", "times that only count", "few come back after any date", "asked for last events"],
)
def test_the_purchase_rate_is_right_where_people_leave_after_they_buy(shape, split, chosen):
    log = leavers(**shape)
    model = fit_log(log, {"batch": 512, "epochs": 5}, split=split)
    assert model.evaluation["split"] == chosen
    asked = pd.DataFrame({"user": log["user"].unique()[:1000], "item": np.arange(1000) % 40})
    like = model.predict(asked)["like"]
    assert 0.8 < like.mean() / leaver_chance(asked["item"]).mean() < 1.25
    assert like[asked["item"] % 2 == 1].mean() > 1.5 * like[asked["item"] % 2 == 0].mean()
    assert ("tested unfairly" in "".join(model.inspect()["guesses"])) == (split == "last:1")


def test_a_format_1_model_still_reads_a_second_view_as_history_only():
    file = Path(__file__).parents[1] / "released/format1/funnel.nextlike"
    views = pd.DataFrame({"user": "new", "item": 11, "event": "view", "time": [1_700_174_826, 1_700_174_886]})
    events = nextlike.load(file)._preprocessor.read_events(views).events
    assert events.taken.tolist() == [True, False]
