"""The learned ranker and the signals that it reads. Traps 11 to 14 of the contract are here."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from fit_helpers import DAY, START, assert_same, boutique_fit
from hypothesis import given, settings
from hypothesis import strategies as st
from simulators import boutique, fans, funnel, shop

import nextlike
from nextlike.data.events import SECOND
from nextlike.data.histories import EventView, RequestTimes
from nextlike.storage.model_file import read_model

SMALL = {"epochs": 2, "window": 8, "width": 16}
log, items = boutique()


def has_ranker(model, folder):
    model.save(folder / "model")
    return "blend.ranker.output" in read_model(folder / "model")[1]


def test_it_beats_the_blend_and_can_be_switched_off(tmp_path):
    ranked, blended = boutique_fit(), boutique_fit(ranker=False)
    assert (has_ranker(ranked, tmp_path), has_ranker(blended, tmp_path)) == (True, False)
    assert ranked.evaluation["test"]["ndcg@10"] > 1.15 * blended.evaluation["test"]["ndcg@10"]


def test_scores_are_log_probabilities_whatever_the_batch_the_file_and_k(tmp_path):
    model = boutique_fit()
    everything = model.recommend("u3", k=1000)
    assert np.exp(everything.score).sum() == pytest.approx(1, abs=1e-4)
    assert everything.score.is_monotonic_decreasing
    model.save(tmp_path / "model")
    together = nextlike.load(tmp_path / "model").recommend(all=True)
    assert_same(together[together.user == "u3"], everything.head(10), tolerance=1e-4)


def test_lists_keep_to_the_users_brand_and_price_and_to_what_sells_at_the_time():
    model, described = boutique_fit(), items.set_index("item")
    sold_on = (log.groupby("item").time.median() - START) / DAY
    own = described[described.brand == "b4"].sort_values("price")
    cheap, dear = (model.recommend(history=list(part.index), k=5) for part in (own.head(4), own.tail(4)))
    assert (described.brand[cheap.item] == "b4").mean() >= 0.4  # one item in fifteen is
    assert described.price[cheap.item].mean() < described.price[dear.item].mean()
    first_events = log.groupby("user").head(1).assign(time=START)
    spring, autumn = (model.recommend(events=first_events, at=START + day * DAY, k=5) for day in (60, 240))
    assert sold_on[spring.item].median() < 130 < 200 < sold_on[autumn.item].median()


def test_a_new_item_reaches_the_lists_of_those_who_bought_its_like():
    rng = np.random.default_rng(0)
    # Each series has a word of its own. The last of every series is new, and nobody has bought it.
    titles = [
        f"{rng.choice(['red', 'blue', 'tall'])} series{series} lamp no{part}"
        for series in range(150)
        for part in range(5)
    ]
    catalogue = pd.DataFrame({"item": [f"p{item}" for item in range(750)], "title": titles})
    rows = [(f"u{user}", f"p{5 * (user % 150) + part}") for user in range(600) for part in rng.permutation(4)[:3]]
    orders = pd.DataFrame(rows, columns=["user", "item"]).assign(position=np.arange(len(rows)))
    model = nextlike.fit(orders, time_col="position", item_features=catalogue, settings=SMALL, quiet=True)
    lists = model.recommend([f"u{user}" for user in range(150)])
    new_item = "p" + (5 * lists.user.str[1:].astype(int) + 4).astype(str)
    assert (lists.item == new_item).sum() > 135


def test_it_survives_an_update_with_new_items_and_explains(tmp_path):
    boutique_fit().save(tmp_path / "model")
    later = pd.DataFrame(
        {"user": [f"u{user}" for user in range(0, 600, 15)], "item": "fresh", "time": START + 302 * DAY}
    )
    described = pd.DataFrame({"item": ["fresh"], "price": [50], "brand": ["b0"]})
    model = nextlike.load(tmp_path / "model").update(later, item_features=described)
    assert has_ranker(model, tmp_path)
    history = list(items.item[items.brand == "b0"][:3])
    assert "fresh" in model.recommend(history=history).item.tolist()
    other_brand = items.item[items.brand == "b9"].iloc[0]
    assert model.explain(item="fresh", history=[*history, other_brand]).item[0] in history


def test_a_stray_future_date_does_not_become_the_present(tmp_path):
    boutique_fit().save(tmp_path / "model")
    stray = pd.DataFrame({"user": ["other"], "item": ["p1"], "time": [START + 3000 * DAY]})
    before = boutique_fit().recommend(all=True)
    after = nextlike.load(tmp_path / "model").update(stray, train=False).recommend(all=True)
    assert len(before.merge(after, on=["user", "item"])) > 0.9 * len(before)


# Trap 11: the ranker trains on candidates and features that were made without its own targets.


@pytest.mark.parametrize("split", ["last:2", "time:0.2", "random:0.2"])
def test_on_shuffled_items_it_gains_nothing(split, tmp_path):
    shuffled = log.assign(item=np.random.default_rng(0).choice(items.item, len(log)))
    model = nextlike.fit(shuffled, item_features=items, split=split, settings=SMALL, quiet=True)
    assert not has_ranker(model, tmp_path)
    told = model.evaluation
    assert told["test"]["ndcg@10"] < told["baselines"]["popular"]["ndcg@10"] + 0.015


# Trap 12: with the fitted parts fixed, events after the request's time change no feature.


@settings(max_examples=10, deadline=None, derandomize=True)
@given(day=st.floats(-5, 295), is_timed=st.booleans(), seed=st.integers(0, 100))
def test_later_events_change_no_feature(day, is_timed, seed):
    ranker, histories = boutique_fit()._ranker, boutique_fit()._histories
    now = int((START + day * DAY) * SECOND)
    events = histories.events
    users = histories.where(events.time < now).select(np.arange(1, 9))
    users = replace(users, asked=RequestTimes(np.full(8, now), is_timed))

    def describe(item):
        view = EventView(replace(histories, events=replace(events, item=item)))
        signals = {name: signal.with_later_events(view) for name, signal in ranker.signals.items()}
        return replace(ranker, signals=signals).make_shortlist(ranker.encode(users))[1].features

    other_items = np.random.default_rng(seed).integers(1, len(items), len(events), np.int32)
    with torch.inference_mode():
        usual = describe(events.item)
        assert np.allclose(describe(np.where(events.time >= now, other_items, events.item)), usual, atol=1e-5)
        assert day < 20 or not np.allclose(describe(other_items), usual, atol=1e-5)


# Trap 13: a filter reaches retrieval.


@settings(max_examples=10, deadline=None, derandomize=True)
@given(user=st.integers(0, 699), allowed=st.sets(st.sampled_from(list(items.item)), min_size=20, max_size=20))
def test_a_list_for_a_narrow_filter_holds_the_best_of_what_it_leaves(user, allowed):
    everything = boutique_fit().recommend(f"u{user}", k=1000)
    best = everything[everything.item.isin(allowed)].head(10)
    listed = boutique_fit().recommend(f"u{user}", among=sorted(allowed))
    assert (listed.item.tolist(), listed.score.tolist()) == (best.item.tolist(), best.score.tolist())


# Trap 14: the default is behind none of its own signals.


@cache
def simulated(name):
    return {"boutique": lambda: log, "shop": lambda: shop().log, "fans": fans, "funnel": lambda: funnel().log}[name]()


@pytest.mark.parametrize("name", ["boutique", "shop", "fans", "funnel"])
def test_the_default_is_behind_no_baseline_by_more_than_chance(name):
    evaluation = nextlike.fit(simulated(name), settings={"like_order": False, "epochs": 4}, quiet=True).evaluation
    ours = evaluation["test"]
    interval = 2 * 0.3 / ours["n"] ** 0.5  # paired differences of ndcg have a deviation of about 0.3
    for baseline, figures in evaluation["baselines"].items():
        assert ours["ndcg@10"] > figures.get("ndcg@10", 0) - interval, baseline
