"""Lists for visitors with no history, and lists of items that are new to a user."""

from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from fit_helpers import DAY, START, assert_same
from hypothesis import given, settings
from hypothesis import strategies as st

import nextlike
from nextlike.data.buyers import read_purchases
from nextlike.data.events import Events
from nextlike.data.fields import Fields
from nextlike.data.histories import EventView, Histories

SMALL = {"epochs": 2, "window": 8, "width": 16}


def shop_log():
    """Everyone has staples, and tries one of the month's novelties in most orders. A first order is of starter kits.

    The kits change on day 200, when most customers have arrived. One customer buys "bulk" again and again.
    """
    rng, rows = np.random.default_rng(0), []
    for user in range(600):
        arrival = rng.uniform(0, 60) if user < 250 else rng.uniform(60, 300)
        kits = "old" if arrival < 200 else "kit"
        rows += [(f"u{user}", f"{kits}{kit}", arrival) for kit in rng.choice(6, 4, replace=False)]
        staples = rng.choice(20, 2, replace=False)
        for day in np.arange(arrival + 30, 300, 20):
            rows += [(f"u{user}", f"staple{staple}", day) for staple in staples]
            rows.append((f"u{user}", f"novelty{int(day // 30)}-{rng.integers(12)}", day))
    rows += [("u0", "bulk", day) for day in np.linspace(280, 300, 200)]
    log = pd.DataFrame(rows, columns=["user", "item", "time"])
    return log.assign(time=START + (log.time * DAY).astype(int))


@cache
def fit_shop(split="time:0.1"):
    return nextlike.fit(shop_log(), split=split, settings=SMALL, quiet=True)


@pytest.fixture
def reloaded(tmp_path):
    fit_shop().save(tmp_path / "model")
    return nextlike.load(tmp_path / "model")


def test_a_visitor_gets_what_newcomers_take_now():
    model = fit_shop()
    listed = model.recommend("nobody", k=1000)
    assert set(listed.item[:6]) == {f"kit{kit}" for kit in range(6)}
    assert "bulk" not in listed.item[:30].tolist()
    assert np.exp(listed.score).sum() == pytest.approx(1, abs=1e-4)
    for other in (
        model.recommend(history=["nonsense"]),
        model.recommend("nobody", seen="exclude"),
        model.recommend(["u1", "nobody"]).tail(10),
    ):
        assert other.item.tolist() == listed.item[:10].tolist()
    assert set(model.recommend("nobody", at=START + 400 * DAY, k=6).item) == set(listed.item[:6])


@pytest.mark.parametrize("model", [fit_shop, partial(fit_shop, "last:1")], ids=["time", "last"])
def test_new_items_are_those_that_people_try_now(model, tmp_path):
    model, log = model(), shop_log()
    lists = model.recommend([f"u{user}" for user in range(100)], seen="exclude", k=5)
    assert lists.merge(log, on=["user", "item"]).empty
    assert lists.item.str.startswith("novelty9").mean() > 0.9
    everything = model.recommend("u3", seen="exclude", k=1000)
    assert np.exp(everything.score).sum() == pytest.approx(1, abs=1e-4)
    assert_same(everything.head(5), lists[lists.user == "u3"])
    model.save(tmp_path / "model")
    assert_same(nextlike.load(tmp_path / "model").recommend("u3", seen="exclude"), everything.head(10))
    usual = model.recommend("u3", k=1000)
    assert usual.item[usual.item.isin(everything.item)].tolist() != everything.item.tolist()


def test_a_request_about_the_past_does_not_read_the_newest_buyers():
    model, past = fit_shop(), START + 100 * DAY
    assert not model.recommend("nobody", at=past, k=3).item.str.startswith("kit").any()
    lists = model.recommend(at={"u3": past, "u4": START + 400 * DAY}, seen="exclude")
    usual = model.recommend("u3", at=past, k=1000)
    own = shop_log().query("user == 'u3' and time <= @past").item
    assert lists.item[lists.user == "u3"].tolist() == usual.item[~usual.item.isin(own)][:10].tolist()
    assert_same(lists[lists.user == "u4"], model.recommend("u4", at=START + 400 * DAY, seen="exclude"))


def test_fit_scores_both_beside_the_bestsellers():
    questions = fit_shop().evaluation["questions"]
    assert questions["visitor"]["model"] > questions["visitor"]["baseline_value"] + 0.1
    assert questions["new_to_you"]["model"] > questions["new_to_you"]["baseline_value"] > 0


def test_stored_rules_hold_in_both_scores():
    rules = {"keep": [{"items": ["kit0", "novelty9-0"]}]}
    questions = nextlike.fit(shop_log(), split="time:0.1", settings=SMALL, rules=rules, quiet=True).evaluation[
        "questions"
    ]
    for score in (questions["visitor"], questions["new_to_you"]):
        assert 0 < score["model"] == score["baseline_value"] < 0.1


def test_both_are_saved_updated_and_forgotten(reloaded):
    users = ["u3", "nobody"]
    assert_same(reloaded.recommend(users, seen="exclude"), fit_shop().recommend(users, seen="exclude"))
    buyers = [f"fan{user}" for user in range(150)]
    updated = reloaded.update(pd.DataFrame({"user": buyers, "item": "craze", "time": START + 301 * DAY}))
    assert updated.recommend("nobody").item[0] == "craze"
    assert "craze" in updated.recommend("u3", seen="exclude", k=20).item.tolist()
    assert "craze" not in updated.forget(buyers).recommend("nobody", k=30).item.tolist()


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 9), st.integers(0, 3)), min_size=1), st.integers(0, 10))
def test_a_user_counts_once_for_an_item_at_their_last_time_before_now(rows, now):
    user, time, item = np.array(sorted(rows)).T
    histories = Histories(Events.build(4, user, item, time=time), Fields.blank(4), np.arange(4))
    (purchases,) = read_purchases(EventView(histories), np.ones(4, bool))
    last_times = {(user, item): time for user, time, item in sorted(rows) if time < now}
    expected = np.zeros(4)
    for (_, item), time in last_times.items():
        expected[item] += 0.5 ** ((now - time) / 2)
    assert purchases.count_by_item(purchases.latest_before(now), 4, now, [2.0])[0] == pytest.approx(expected)
