"""A history of objects, and other shapes that are given in place of ids."""

import json
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from fit_helpers import DAY, ITEMS, START, assert_same, clean, quick_fit, rich_fit, shop
from hypothesis import given, settings
from hypothesis import strategies as st
from server_helpers import serving

import nextlike
from nextlike import NextlikeError

COLUMNS = {"item": "item_id", "time": "timestamp", "basket": "order_id"}
AT = 2 * START  # by default a stored user and a given history are asked about at different times
RATED = [{"item": "i01", "rating": 5}, {"item": "i07", "rating": 1}, {"item": "i03", "rating": 4}]


def orders() -> pd.DataFrame:
    log = shop().rename(columns={"customer_id": "user_id", "product_id": "item_id"})
    return log.assign(quantity=1 + log.index % 5)


def funnels() -> pd.DataFrame:
    views = clean().drop(columns="rating").assign(event="view")
    return pd.concat([views, views[::3].assign(event="purchase", timestamp=views.timestamp + 60)])


@cache
def orders_fit() -> nextlike.Recommender:
    return quick_fit(orders())


@cache
def funnel_fit() -> nextlike.Recommender:
    return quick_fit(funnels())


def as_log(history: list[dict], user: str = "visitor") -> pd.DataFrame:
    return pd.DataFrame(history, dtype=object).rename(columns=COLUMNS).assign(user_id=user)


def assert_as_events(model: nextlike.Recommender, history: list[dict]) -> None:
    expected = model.recommend(events=as_log(history)).drop(columns="user")
    assert_same(model.recommend(history=history).drop(columns="user"), expected)


def entries(items, **keys):
    required = {"item": st.sampled_from([*items, "unknown"])} | keys
    return st.lists(st.fixed_dictionaries(required), min_size=1, max_size=8)


TIMES = st.sampled_from([0, 60, 600, DAY, 40 * DAY]).map(lambda seconds: START + seconds)
QUICK = settings(max_examples=15, derandomize=True, database=None, deadline=None)


@QUICK
@given(entries(ITEMS[:6], rating=st.sampled_from([1, 3, "5", None]), time=TIMES) | entries(ITEMS, rating=st.just(2)))
def test_ratings_equal_the_same_events(history):
    assert_as_events(rich_fit(), history)


@QUICK
@given(entries(["p1", "p2", "p30"], quantity=st.integers(-2, 9).filter(bool), basket=st.integers(1, 3), time=TIMES))
def test_orders_equal_the_same_events(history):
    assert_as_events(orders_fit(), history)


@QUICK
@given(entries(ITEMS[:3], event=st.sampled_from(["view", "purchase", "impression"]), time=TIMES))
def test_funnels_equal_the_same_events(history):
    assert_as_events(funnel_fit(), history)


@cache
def ratings_fit() -> nextlike.Recommender:
    return quick_fit(clean())


@settings(QUICK, max_examples=40)
@given(st.data(), st.sampled_from([ratings_fit, orders_fit]), st.booleans(), st.sampled_from([None, START + DAY]))
def test_a_list_of_dicts_is_read_as_any_other_collection_of_them(data, fit, is_stored, at):
    """Only a list can skip the log reader."""
    values = {
        "rating": st.sampled_from([1, 2.5, 4, 5.0, float("nan")]),
        "quantity": st.sampled_from([1, 2, 0.5, 7, 0, -1]),
        "time": TIMES | TIMES.map(lambda seconds: pd.Timestamp(seconds, unit="s").isoformat()),
    }
    keys = data.draw(st.sets(st.sampled_from(["time", "rating" if fit is ratings_fit else "quantity"]), min_size=1))
    item = st.sampled_from(ITEMS[:12] if fit is ratings_fit else ["p1", "p2", "p30"])
    entry = st.fixed_dictionaries({"item": item} | {key: values[key] for key in sorted(keys)})
    history = data.draw(st.lists(entry, min_size=1, max_size=4))
    user = ("u01" if fit is ratings_fit else "c1") if is_stored else None
    quick, usual = (fit().recommend(user, history=form, at=at) for form in (history, tuple(history)))
    assert_same(quick, usual, tolerance=1e-5)
    assert quick.attrs == usual.attrs


def test_a_stored_history_given_as_objects_gives_the_stored_answers():
    model = ratings_fit()
    log = clean().query("user_id == 'u01'")
    history = log.drop(columns="user_id").rename(columns={"item_id": "item", "timestamp": "time"})
    objects = history.assign(time=pd.to_datetime(history["time"], unit="s")).to_dict("records")
    stored = model.recommend("u01", at=AT).drop(columns="user")
    for form in (objects, iter(objects), history, pl.from_pandas(history), pa.array(objects), pd.Series(objects)):
        assert_same(model.recommend(history=form, at=AT).drop(columns="user"), stored)
    rows = pd.DataFrame({"user": "u01", "item": ITEMS})
    assert_same(model.predict(rows, history=objects), model.predict(rows))
    assert_same(model.explain(item="i20", history=objects, at=AT), model.explain("u01", "i20", at=AT))


def test_with_a_user_the_history_follows_the_stored_events():
    model = ratings_fit()
    log = clean().query("user_id == 'u01'")
    later = [entry | {"time": int(log.timestamp.max()) + DAY * (1 + day)} for day, entry in enumerate(RATED)]
    joined = pd.concat([log, as_log(later, "u01")])
    assert_same(model.recommend("u01", history=later, at=AT), model.recommend(events=joined, at=AT))
    shops = orders_fit()
    in_ones = [{"item": "p1", "quantity": 1}, "p30"]
    assert_same(shops.recommend("c1", history=in_ones), shops.recommend("c1", history=["p1", "p30"]))


@pytest.mark.parametrize(
    ("fit", "make_log", "keys"),
    [(orders_fit, orders, {"quantity": -9, "basket": "back"}), (funnel_fit, funnels, {"event": "purchase"})],
)
def test_a_return_or_a_purchase_changes_the_stored_event_before_it(fit, make_log, keys):
    log = make_log()
    user = log.user_id.iloc[0]
    own = log[log.user_id == user].sort_values("timestamp", kind="stable")
    history = [{"item": own.item_id.iloc[-1], "time": int(own.timestamp.max()) + 30} | keys]
    before = fit().recommend(user)
    joined = pd.concat([own, as_log(history, user)])
    assert_same(fit().recommend(user, history=history, at=AT), fit().recommend(events=joined, at=AT))
    assert_same(fit().recommend(user, history=[]), before)


def test_other_labels():
    thumbs = clean().assign(thumbs=lambda log: np.where(log.rating > 3, "like", "dislike")).drop(columns="rating")
    clicks = clean().assign(clicked=lambda log: (log.rating > 3).astype(int)).drop(columns="rating")
    for log, column, key, values in [
        (thumbs, "thumbs", "event", ["dislike", "like"]),
        (clicks, "clicked", "rating", [0, 1]),
    ]:
        model = quick_fit(log)
        history = [{"item": item, key: value} for item, value in zip(ITEMS, values * 2, strict=False)]
        expected = model.recommend(events=as_log(history).rename(columns={key: column}))
        assert_same(model.recommend(history=history).drop(columns="user"), expected.drop(columns="user"))


def test_ratings_move_the_like():
    rows = pd.DataFrame({"item": ITEMS})
    low, high = (rich_fit().predict(rows, history=[{"item": "i01", "rating": rating}]).like for rating in (1, 5))
    assert not np.allclose(low, high, atol=1e-4)


def test_ids_and_objects_mix():
    model = rich_fit()
    plain = model.recommend(history=["i01", "i02"])
    assert_same(model.recommend(history=["i01", {"item": "i02", "rating": None}]), plain)
    assert_same(model.recommend(history=[("i01",), ("i02",)]), plain)
    assert_same(model.recommend(history=RATED[0]), model.recommend(history=RATED[:1]))
    mixed = ["i01", {"item": "i02", "time": START}, "i03", {"item": "i04", "time": START + DAY}]
    seconds = [START - 1e-3, START, START + 1e-3, START + DAY]
    timed = [{"item": item, "time": time} for item, time in zip(ITEMS, seconds, strict=False)]
    assert_same(model.recommend(history=mixed), model.recommend(history=timed))


def test_a_line_with_no_time_takes_its_baskets():
    history = [{"item": "p1", "time": START}, {"item": "p2", "basket": "b"}]
    history += [{"item": "p3", "basket": "b", "time": START + 9 * DAY}]
    timed = [history[0], history[1] | {"time": START + 9 * DAY}, history[2]]
    assert_same(orders_fit().recommend(history=history), orders_fit().recommend(history=timed))


def test_what_the_model_cannot_use_is_noted(caplog):
    model = orders_fit()
    caplog.clear()
    lists = model.recommend(history=[{"item": "p1", "rating": 5}, {"item": "gone"}])
    assert caplog.messages == [
        "note: the history's rating is ignored: the model was fitted without one",
        "note: 1 unknown item left out of the history: gone",
    ]
    assert_same(lists, model.recommend(history=["p1"]))


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"history": ["i01", {"item": "i02", "stars": 5}]}, "Entry 2 of the history has the key 'stars'"),
        ({"history": [{"rating": 5}]}, "Entry 1 of the history has no item"),
        ({"history": ["i01", {"item": "i02", "rating": "good"}]}, "entry 2, column 'rating': 'good' is not a number"),
        ({"history": [{"item": "i02", "time": "soon"}]}, "entry 1, column 'time': 'soon' is not a date"),
        ({"history": {"i01": 5}}, "has the key 'i01'"),
        ({"history": {"item": ["i01", "i02"]}}, "several values for its item"),
        ({"history": [["i01", "i02"], ["i03"]]}, "Entry 1 of history.*is no id"),
        ({"history": [("i01", 5)]}, "is no id"),
        ({"history": np.array([["i01", "i02"]])}, "is no id"),
        ({"history": clean()}, "or give a log, under its own names, as `events`"),
        ({"users": [{"user": "u01"}]}, "Entry 1 of users.*is no id"),
        ({"users": {"user": "u01"}}, "users cannot be a dict"),
        ({"users": clean()}, "users cannot be a DataFrame"),
        ({"users": [["u01", "u02"]]}, "is no id"),
        ({"users": "u01", "among": {"i01": 0}}, "among cannot be a dict"),
        ({"users": "u01", "exclude": ["i01", {"item": "i02"}]}, "Entry 2 of exclude.*is no id"),
        ({"users": "u01", "exclude": [("u01", ["i01", "i02"])]}, "is no id"),
    ],
)
def test_refusals(asked, words):
    with pytest.raises(NextlikeError, match=words):
        rich_fit().recommend(**asked)


def test_objects_as_items():
    model = rich_fit()
    assert_same(model.recommend("u01", exclude=RATED), model.recommend("u01", exclude=["i01", "i07", "i03"]))
    with pytest.raises(NextlikeError, match="is no id"):
        model.similar(RATED)
    with pytest.raises(NextlikeError, match="is no id"):
        model.explain("u01", RATED[0])


def test_on_the_command_line(cli):
    rich_fit().save("model.nextlike")
    lists = cli("recommend", "model.nextlike", "--history", json.dumps(["i09", *RATED])).csv()
    assert np.allclose(lists["score"], rich_fit().recommend(history=["i09", *RATED])["score"], atol=1e-4)
    assert "not valid JSON" in cli("recommend", "model.nextlike", "--history", str(RATED)).refusal()


def test_over_http(tmp_path):
    model = rich_fit()
    history = ["i09", *RATED, {"item": "i04", "time": "2023-12-01T10:00:00Z", "basket": 7}]
    where = {"genre": {"!=": "Horror"}, "minutes": {"<=": 150}}
    with serving(model, tmp_path) as server:

        def post(path, **body):
            return server.http.post(path, json=body).json()

        for conditions in (where, ["genre!=Horror", "minutes<=150"]):
            lists = pd.DataFrame(post("/recommend", history=history, where=conditions)["items"])
            assert np.allclose(lists["score"], model.recommend(history=history, where=where)["score"], atol=1e-4)
            assert set(lists["item"]) <= set(ITEMS[:21:2])
        [row] = post("/predict", history=history, rows=[{"item": "i05"}])["rows"]
        assert row["like"] == pytest.approx(model.predict(pd.DataFrame({"item": ["i05"]}), history=history).like[0])
        reasons = post("/explain", user="u02", history=history, item="i05")["items"]
        assert [each["item"] for each in reasons] == model.explain("u02", "i05", history=history)["item"].tolist()
        for entry, words in [
            ({"rating": 5}, "history.0.item: Field required"),
            ({"item": "i01", "stars": 5}, "history.0.stars: Extra inputs"),
            ({"item": "i01", "rating": [5]}, "history.0.rating: Give a finite number"),
            ({"item": "i01", "event": "x" * 1001}, "at most 1,000 characters"),
            ({"item": "i01", "rating": 10**400}, "column 'rating'"),
            ({"item": "i01", "time": 10**400}, "column 'time'"),
            (["i01"], "history.0: "),
        ]:
            assert words in post("/recommend", history=[entry])["detail"]
        assert "needs numbers" in post("/recommend", user="u01", where=["genre<B"])["detail"]
        schema = server.http.get("/openapi.json").json()["components"]["schemas"]["HistoryEntry"]
        assert list(schema["properties"]) == ["item", "rating", "event", "time", "quantity", "basket"]
