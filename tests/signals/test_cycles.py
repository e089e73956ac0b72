"""Purchase cycles and event types, which describe a user's own items to the learned ranker."""

import json
import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest
from fit_helpers import DAY, START, assert_same, default_fit, shop_fit

import nextlike
from nextlike.signals.cycles import Cycles
from nextlike.storage.model_file import read_model

SMALL = {"epochs": 1, "window": 4, "width": 16, "layers": 0, "filter": False, "like_order": False}
PERIODS = {f"p{item}": (12, 36)[item % 2] for item in range(40)}  # days


@cache
def pantry_log():
    """Each user buys eight goods again when they run out, and carts two other things, one of which they buy at once.

    At their next visit they come back to the one that they left in the cart.
    """
    rng, rows = np.random.default_rng(0), []
    for user in range(300):
        runs_out = {item: rng.integers(PERIODS[item]) for item in rng.choice(list(PERIODS), 8, replace=False)}
        left = []
        for day in rng.integers(2, 9, 16).cumsum():
            due = [item for item in runs_out if runs_out[item] <= day]
            runs_out |= {item: day + PERIODS[item] for item in due}
            carted, bought = (f"x{item}" for item in rng.choice(60, 2, replace=False))
            steps = [(item, "view", 0) for item in (*due, *left, carted, bought)]
            steps += [(carted, "cart", 60), (bought, "cart", 60), *((item, "purchase", 120) for item in (*due, bought))]
            rows += [(f"u{user}", item, step, START + day * DAY + wait) for item, step, wait in steps]
            left = [carted]
    return pd.DataFrame(rows, columns=["user", "item", "event", "time"]).drop_duplicates()


def fit_pantry():
    return nextlike.fit(pantry_log(), split="last:1", settings=SMALL, quiet=True)


pantry_fit = cache(fit_pantry)


def test_the_cycles_are_learned(monkeypatch):
    ours = pantry_fit().evaluation["test"]
    monkeypatch.setattr(Cycles, "suits", lambda events: False)
    without = fit_pantry().evaluation["test"]
    assert ours["ndcg@10"] > 1.03 * without["ndcg@10"]


@pytest.mark.parametrize(("left", "bought"), [("x1", "x2"), ("x2", "x1")])
def test_what_was_left_in_the_cart_outranks_what_was_bought(left, bought):
    steps = [(item, event) for event in ("view", "cart") for item in (left, bought)] + [(bought, "purchase")]
    rows = [("p0", "view", START + 45 * DAY), *((item, event, START + 50 * DAY) for item, event in steps)]
    history = pd.DataFrame(rows, columns=["item", "event", "time"]).assign(user="visitor")
    scores = pantry_fit().recommend(events=history, at=START + 54 * DAY, k=100).set_index("item").score
    assert scores[left] > scores[bought] + 0.5


def test_each_signal_is_kept_only_where_the_log_has_what_it_reads(tmp_path):
    def find_stored(model):
        model.save(tmp_path / "model")
        names = {key.split(".")[1] for key in read_model(tmp_path / "model")[1] if key.startswith("signals.")}
        return names & {"cycles", "event_types"}

    assert find_stored(pantry_fit()) == {"cycles", "event_types"}
    assert find_stored(shop_fit()) == {"cycles"}
    assert find_stored(default_fit()) == set()


def test_lists_are_the_same_in_a_batch_and_from_a_file_and_survive_an_update(tmp_path):
    pantry_fit().save(tmp_path / "model")
    model = nextlike.load(tmp_path / "model")
    together = model.recommend(all=True)
    for user in ("u0", "u7", "u299"):
        assert_same(together[together.user == user], pantry_fit().recommend(user))
    later = pd.DataFrame({"user": "u0", "item": "fresh", "event": ["view", "cart"], "time": START + 130 * DAY})
    everything = model.update(later).recommend("u0", k=200)
    assert "fresh" in everything.item.tolist()
    assert np.exp(everything.score).sum() == pytest.approx(1, abs=1e-4)


def test_an_export_gives_the_same_lists(tmp_path):
    model, log = pantry_fit(), pantry_log()
    model.export(tmp_path / "export", with_at=True)
    requests, lists = [{"history": []}, {"history": [{"item": "p1"}]}], [model.recommend(history=[])]
    lists.append(model.recommend(history=["p1"]))
    for user, at in (("u1", None), ("u2", START + 40 * DAY + 600), ("u3", START + 140 * DAY)):
        events = log[(log.user == user) & (log.time <= (at or np.inf))].sort_values("time", kind="stable")
        events = events.assign(type=events.event, kind=np.where(events.event == "view", "taken", "follow_up"))
        requests.append({"history": events.to_dict("records")} | ({"at": at} if at else {}))
        lists.append(model.recommend(user, at=at))

    command = [sys.executable, tmp_path / "export" / "example.py"]
    done = subprocess.run(command, input="\n".join(map(json.dumps, requests)), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for answer, listed in zip(map(json.loads, done.stdout.splitlines()), lists, strict=True):
        assert answer["top_items"] == listed.item.tolist()
        assert answer["top_scores"] == pytest.approx(listed.score.tolist(), abs=1e-4)
