"""Who will take an item, who will be back, and who is lapsing."""

import copy
from functools import cache

import numpy as np
import pandas as pd
import pytest
from fit_helpers import assert_same, counter
from hypothesis import given, settings
from hypothesis import strategies as st
from server_helpers import serving

import nextlike
from nextlike import NextlikeError
from nextlike.api import audience_questions

END = pd.Timestamp("2024-06-01")
USERS = 400
ITEMS = pd.DataFrame({"item": [f"p{number}" for number in range(40)], "kind": ["tea", "toy", "jam", "hat"] * 10})


@cache
def simulate() -> pd.DataFrame:
    """Orders from 140 days before END to 56 after. User u prefers kind u % 4, and every fifth user left long ago."""
    rng, rows = np.random.default_rng(0), []
    for user in range(USERS):
        odds = np.where(np.arange(40) % 4 == user % 4, 12.0, 1.0)
        last_day = rng.uniform(-120, -50) if user % 5 == 0 else 56
        rate = rng.uniform(0.02, 0.12)
        for day in [-140, *rng.uniform(-140, last_day, rng.poisson(rate * (last_day + 140)))]:
            items = rng.choice(40, 2, replace=False, p=odds / odds.sum())
            rows += [(user, f"o{len(rows)}", f"p{item}", day) for item in items]
    log = pd.DataFrame(rows, columns=["user", "order_id", "item", "day"])
    return log.assign(timestamp=(END + pd.to_timedelta(log.pop("day"), "D")).dt.floor("s"))


def past() -> pd.DataFrame:
    return simulate()[simulate()["timestamp"] < END]


@cache
def fitted() -> nextlike.Recommender:
    return counter(past(), item_features=ITEMS)


@pytest.mark.parametrize("days", [7, 20, 56])
def test_probabilities_add_up_to_the_real_numbers(days):
    coming = simulate()[simulate()["timestamp"].between(END, END + pd.Timedelta(days=days))]
    back = fitted().audience(days=days, k=USERS)
    assert list(back) == ["rank", "user", "probability"]
    assert back["probability"].sum() == pytest.approx(coming["user"].nunique(), rel=0.25)
    takers = fitted().audience(ITEMS["item"], days=days, k=USERS)
    assert list(takers) == ["item", "rank", "user", "probability"]
    assert takers["probability"].sum() == pytest.approx(len(coming.drop_duplicates(["user", "item"])), rel=0.25)


def test_those_who_left_are_the_lapsing():
    lapsing = fitted().audience(k=40, lapsing=True)
    assert lapsing["probability"].is_monotonic_increasing
    assert (lapsing["user"] % 5 == 0).mean() > 0.8
    assert (fitted().audience(k=100)["user"] % 5 != 0).all()


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(1, 400), st.integers(1, 400))
def test_a_longer_time_never_lowers_a_probability(days, more):
    sooner, later = (fitted().audience("p1", days=each, k=USERS).set_index("user") for each in (days, days + more))
    assert (later["probability"] - sooner["probability"]).min() >= 0
    assert later["probability"].between(0, 1).all()


def test_seen_divides_the_users_and_keeps_their_probabilities():
    everyone = fitted().audience(["p1", "p1"], k=USERS + 1)
    assert everyone["rank"].tolist() == list(range(1, USERS + 1))
    has_bought = everyone["user"].isin(past()["user"][past()["item"] == "p1"])
    for seen, expected in (("only", everyone[has_bought]), ("exclude", everyone[~has_bought])):
        assert_same(fitted().audience("p1", k=USERS, seen=seen).drop(columns="rank"), expected.drop(columns="rank"))
    assert fitted().audience([]).empty


def test_nobody_is_expected_to_take_an_item_again_in_a_log_without_repeats():
    model = counter(past().sort_values("timestamp").drop_duplicates(["user", "item"]).query("user < 40"))
    again, first = (model.audience(["p1", "p2"], seen=seen)["probability"].sum() for seen in ("only", "exclude"))
    assert again < first / 20


def test_it_follows_new_items_and_forgotten_users():
    model = copy.copy(fitted())
    first = model.audience(k=1)["user"][0]
    model.update(item_features=pd.DataFrame({"item": ["new"], "kind": ["jam"]}), train=False)
    audience = model.audience("new", k=40)
    assert (audience["user"] % 4 == 2).mean() > 0.7
    assert "launch" in audience.attrs["notes"][0]
    model.forget([first])
    assert set(model.audience(k=USERS)["user"]) == set(range(USERS)) - {first}


def test_one_mistyped_year_does_not_make_everyone_lapse():
    stray = past().head(1).assign(order_id="stray", timestamp=pd.Timestamp("2034-01-01"))
    expected = fitted().audience(k=USERS)["probability"].sum()
    model = counter(pd.concat([past(), stray]))
    assert model.audience(k=USERS)["probability"].sum() == pytest.approx(expected, rel=0.05)


def test_the_three_interfaces_agree(cli, tmp_path):
    expected = fitted().audience("p3", days=10, k=5, seen="exclude")
    with serving(fitted(), tmp_path, token="secret") as server:
        body = {"item": "p3", "days": 10, "k": 5, "seen": "exclude"}
        assert server.http.post("/audience", json=body).status_code == 401
        server.http.headers["Authorization"] = "Bearer secret"
        users = server.http.post("/audience", json=body).json()["users"]
        assert [each["user"] for each in users] == expected["user"].astype(str).tolist()
        assert len(server.http.post("/audience", json={"lapsing": True}).json()["users"]) == 100
        assert server.http.post("/audience", json={"k": 10_001}).status_code == 422
    cli("audience", server.file, "--item", "p3", "--days", 10, "-k", 5, "--seen", "exclude", "-o", "out.csv")
    assert_same(pd.read_csv("out.csv"), expected)


def test_refusals_name_the_cure(tmp_path):
    fitted().save(tmp_path / "public", histories=False)
    small = past().head(300)
    cases = [
        (fitted(), {"items": "nothing"}, "knows no item"),
        (fitted(), {"days": 0}, "days must be"),
        (fitted(), {"seen": "only"}, "Name the item"),
        (nextlike.load(tmp_path / "public"), {}, "with its histories"),
        (counter(small.drop(columns="timestamp")), {}, "no dates"),
        (counter(small.assign(timestamp=END + pd.to_timedelta(range(300), "min"))), {}, "longer log"),
    ]
    for model, options, message in cases:
        with pytest.raises(NextlikeError, match=message):
            model.audience(**options)
    assert "extrapolated" in fitted().audience(days=365).attrs["notes"][0]


def test_fit_scores_the_questions_beside_the_simple_methods(monkeypatch):
    monkeypatch.setattr(audience_questions, "FEWEST_EVENTS", 0)
    questions = nextlike.fit(past(), settings={"epochs": 1, "width": 8}, quiet=True).evaluation["questions"]
    assert questions["active"]["model"] > 0.7
    assert questions["audience"]["n"] > questions["audience_new"]["n"]
    assert questions["audience_new"]["model"] > 1.5 * questions["audience_new"]["baseline_value"]
