"""`at`, the time of a request."""

from datetime import UTC, date, datetime, timedelta, timezone
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fit_helpers import DAY, START, assert_same, clean, counter, quick_fit, shop, shop_fit
from hypothesis import given, settings
from hypothesis import strategies as st
from server_helpers import serving

from nextlike import NextlikeError
from nextlike.data.events import SECOND
from nextlike.ranking.ranker import Ranker

USERS = ["c0", "c7", "c21"]
MIDNIGHT = 1_701_388_800  # 2023-12-01, between each customer's third and fourth order
NEWEST = int(shop().timestamp.max())


def until(time: int, users=USERS) -> pd.DataFrame:
    log = shop()
    return log[log.customer_id.isin(users) & (log.timestamp <= time)]


@cache
def expected_at_midnight() -> pd.DataFrame:
    """From a log that has no later events to leave out."""
    lists = shop_fit().recommend(events=until(MIDNIGHT), at=MIDNIGHT)
    assert lists["item"].tolist() != shop_fit().recommend(USERS)["item"].tolist()
    return lists


@pytest.fixture
def asked(monkeypatch):
    """Each user's request time in seconds, and whether it was given, as the latest scoring saw them."""
    seen = []
    score = Ranker.score

    def record(ranker, encoded, query=None):
        times = encoded.histories.asked
        seen[:] = [None] if times is None else [(time // SECOND, times.given) for time in sorted(times.time)]
        return score(ranker, encoded, query)

    monkeypatch.setattr(Ranker, "score", record)
    return seen


@pytest.mark.parametrize(
    "at",
    [
        "2023-12-01",
        " 2023-12-01T00:00:00Z ",
        "2023-12-01 01:00+01:00",
        "1 Dec 2023",
        "20231201",
        MIDNIGHT,
        float(MIDNIGHT),
        np.int64(MIDNIGHT),
        str(MIDNIGHT * 1000),
        date(2023, 12, 1),
        datetime(2023, 12, 1),
        datetime(2023, 11, 30, 19, tzinfo=timezone(timedelta(hours=-5))),
        pd.Timestamp("2023-12-01 09:00", tz="Asia/Tokyo"),
        np.datetime64("2023-12-01", "ns"),
        dict.fromkeys(USERS, "2023-12-01"),
        {"c0": MIDNIGHT, "c7": "2023-12-01", "c21": datetime(2023, 12, 1, tzinfo=UTC), "other": 1_600_000_000},
        [(user, MIDNIGHT) for user in USERS],
        [{"user": user, "time": MIDNIGHT} for user in USERS],
        pd.Series(pd.Timestamp("2023-12-01"), index=USERS),
        pd.DataFrame({"timestamp": MIDNIGHT, "customer_id": USERS, "shipped": "2024-01-01"}),
        pl.DataFrame({"user": USERS, "when": [date(2023, 12, 1)] * 3}),
    ],
    ids=lambda at: type(at).__name__,
)
def test_every_spelling_names_the_same_time(at, asked):
    expected = expected_at_midnight()
    lists = shop_fit().recommend(USERS, at=at)
    assert asked == [(MIDNIGHT, True)] * 3
    assert_same(lists, expected)
    assert lists.attrs["notes"] == []


@settings(max_examples=10, derandomize=True, database=None, deadline=None)
@given(st.lists(st.integers(2, 60), min_size=3, max_size=3))
def test_stored_users_are_answered_as_their_earlier_events_are(days):
    times = {user: START + day * DAY for user, day in zip(USERS, days, strict=True)}
    earlier = pd.concat(until(time, [user]) for user, time in times.items())
    expected = shop_fit().recommend(events=earlier, at=times, seen="exclude")
    assert_same(shop_fit().recommend(USERS, at=times, seen="exclude"), expected)
    assert_same(shop_fit().recommend(events=until(NEWEST), at=times, seen="exclude"), expected)


def test_an_event_at_that_very_time_stays():
    def seen(at):
        return set(shop_fit().recommend("c0", k=50, at=at, seen="only")["item"])

    assert seen(START) == set(until(START, ["c0"]).product_id)
    assert seen(START - 1) == set()


def test_a_later_return_is_not_known_yet():
    log = shop().assign(quantity=1)
    bought = log[(log.customer_id == "c0") & (log.timestamp == START)]
    returned = bought.tail(1).assign(order_id="back", timestamp=START + DAY, quantity=-1)
    model = counter(pd.concat([log, returned]))
    assert_same(model.recommend("c0", at=START), model.recommend(events=bought, at=START))


def test_the_time_without_at(asked):
    model = shop_fit()
    cases = [
        ({"users": "c0"}, None),
        ({"history": ["p1"]}, None),
        ({"history": [{"item": "p1", "basket": 1}]}, None),
        ({"events": until(MIDNIGHT).drop(columns="timestamp")}, None),
        ({"users": "c0", "history": [{"item": "p1", "time": MIDNIGHT}]}, None),
        ({"users": "c0", "history": [{"item": "p1", "time": NEWEST + 5}]}, (NEWEST + 5, False)),
        ({"history": [{"item": "p1", "time": MIDNIGHT}, "p2"]}, (MIDNIGHT, False)),
        ({"events": until(START + DAY, ["c0"])}, (START, False)),
    ]
    for options, expected in cases:
        model.recommend(**options)
        assert asked == [expected], options


def test_a_history_is_cut_too(asked):
    model = shop_fit()
    history = [{"item": "p30", "time": MIDNIGHT}, "p31", {"item": "p32", "time": MIDNIGHT + 1}, "p33"]

    def seen(**options):
        return set(model.recommend(k=50, seen="only", **options)["item"])

    assert seen(history=history, at=MIDNIGHT) == {"p30", "p31"}
    assert asked == [(MIDNIGHT, True)]
    assert seen(history=history, at=MIDNIGHT - 1) == set()
    assert seen(users="c0", history=history, at=MIDNIGHT) == {"p30", "p31", *until(MIDNIGHT, ["c0"]).product_id}
    assert seen(history=[{"item": "p30", "basket": 1}, "p31"], at=MIDNIGHT) == {"p30", "p31"}
    assert asked == [(MIDNIGHT, True)]


def test_explain_names_only_earlier_items():
    reasons = shop_fit().explain("c0", "p0", k=50, at=START)
    assert 0 < len(reasons) < len(shop_fit().explain("c0", "p0", k=50))
    assert set(reasons["item"]) <= set(until(START, ["c0"]).product_id)


def test_users_with_no_time_or_several():
    model = shop_fit()
    at = [("c7", NEWEST), ("c7", MIDNIGHT), ("c21", None)]
    lists = model.recommend(USERS, at=at, exclude=[("c7", "p14")])
    alone = [model.recommend("c0"), model.recommend("c7", at=MIDNIGHT, exclude=["p14"]), model.recommend("c21")]
    assert_same(lists, pd.concat(alone))
    assert lists.attrs["notes"] == [
        "2 users with no time in at answered as without --at: c0, c21",
        "1 user with several times in at answered at the earliest: c7",
    ]


def test_everyone_in_chunks(monkeypatch):
    monkeypatch.setattr("nextlike.api.inference.USERS_A_CHUNK", 16)
    at = NEWEST - DAY  # before the last orders of some customers only
    frames = list(shop_fit().recommend_in_chunks(all=True, at=at))
    assert len(frames) > 1
    assert_same(pd.concat(frames), shop_fit().recommend(events=shop()[shop().timestamp <= at], at=at))


@pytest.mark.parametrize(
    "text",
    [
        "user,time\nc0,2023-12-01\nc7,2023-12-01\nc21,2023-12-01\n",
        "c0;1701388800\r\nc7;1701388800\r\nc21;1701388800\r\n",
    ],
)
def test_the_command_takes_a_file_or_a_time(cli, tmp_path, text):
    shop_fit().save("m.nextlike")
    (tmp_path / "at.csv").write_text(text)
    expected = expected_at_midnight()["item"].tolist()
    assert cli("recommend", "m.nextlike", "--at", "at.csv").csv()["item"].tolist() == expected
    assert cli("recommend", "m.nextlike", "--user", *USERS, "--at", "2023-12-01").csv()["item"].tolist() == expected
    assert "at.csv" in cli("recommend", "m.nextlike", "--at", "at.csv", "-o", "at.csv").refusal()
    assert "No file has that name" in cli("recommend", "m.nextlike", "--all", "--at", "absent.csv").refusal()


def test_the_logs_own_spelling(asked):
    log = shop()
    log["timestamp"] = pd.to_datetime(log.timestamp, unit="s").dt.strftime("%d/%m/%Y %H:%M")
    counter(log).recommend("c0", at="01/12/2023")
    assert asked == [(MIDNIGHT, True)]
    in_two_columns = pd.DataFrame({"customer_id": ["c0"], "date": "01/12/2023", "time": "00:02"})
    counter(log).recommend(at=in_two_columns)
    assert asked == [(MIDNIGHT + 120, True)]


@pytest.mark.parametrize(
    ("at", "message"),
    [
        ("now", "is not a time. Write it as 2024-06-30"),
        ("", "is not a time"),
        (pd.NaT, "is not a time"),
        (True, "is not a time"),
        (2023, "is not a time"),
        ("01/12/2023", "the day or the month first"),
        ({"c0": "soon"}, "entry 1, column 'time': 'soon' is not a time"),
        (["2023-12-01"], "not one user and one time"),
        (timedelta(1), "cannot be a timedelta"),
        (pd.DataFrame({"time": [MIDNIGHT]}), "no column of users"),
        (pd.DataFrame({"user": ["c0"]}), "no column of times"),
    ],
)
def test_what_is_no_time_is_refused(at, message):
    with pytest.raises(NextlikeError, match=message):
        shop_fit().recommend("c0", at=at)


def test_a_visitor_has_no_row_in_a_table():
    with pytest.raises(NextlikeError, match="a visitor has no id"):
        shop_fit().recommend(history=["p1"], at={"c0": MIDNIGHT})


def test_a_counter_only_cuts_and_a_log_without_times_refuses(asked):
    log = clean().assign(timestamp=clean().groupby("user_id").cumcount() + 1)
    user = log.user_id[0]
    assert set(counter(log).recommend(user, at=3, seen="only")["item"]) == set(log.item_id[:3])
    assert asked == [None]
    with pytest.raises(NextlikeError, match="counters such as"):
        counter(log).recommend(user, at="2023-12-01")
    untimed = counter(log.drop(columns="timestamp"))
    with pytest.raises(NextlikeError, match="no usable times"):
        untimed.recommend(user, at=3)
    with pytest.raises(NextlikeError, match="no usable times"):
        untimed.evaluate(log, at_next_event=True)


def test_a_view_is_not_labelled_by_a_later_purchase():
    views = clean().drop(columns="rating").assign(event="view")
    model = counter(pd.concat([views, views[::3].assign(event="purchase", timestamp=views.timestamp + 60)]))
    user, viewed = views.user_id[0], int(views.timestamp[0])
    labels = []
    for at in (viewed, viewed + 60):
        person = model._for_inference.find_query_users(user, at=at).select_one(model._preprocessor.schema)
        labels.append(person.events.label.tolist())
    assert labels == [[0], [1, -1]]


def test_evaluate_asks_at_the_next_event(asked):
    log = shop()
    model = quick_fit(log[log.timestamp <= MIDNIGHT])
    later = log[(log.timestamp > MIDNIGHT) & log.customer_id.isin(USERS)]
    result = model.evaluate(later, at_next_event=True)
    assert asked == [(time, True) for time in sorted(later.groupby("customer_id").timestamp.min())]
    assert result.notes == ["each user was asked at the time of their first held-out event"]
    model.evaluate(later)
    assert asked == [None]
    with pytest.raises(NextlikeError, match="lacks timestamp"):
        model.evaluate(later.drop(columns="timestamp"), at_next_event=True)


def test_the_server_takes_a_time_and_never_a_file(tmp_path):
    file = tmp_path / "at.csv"
    file.write_text("user,time\nc0,2023-12-01\n")
    expected = expected_at_midnight()["item"][:10].tolist()
    with serving(shop_fit(), tmp_path) as server:
        for at in ("2023-12-01", MIDNIGHT):
            answer = server.http.post("/recommend", json={"user": "c0", "at": at}).json()
            assert [each["item"] for each in answer["items"]] == expected
        for route, more in (("/recommend", {}), ("/explain", {"item": "p0"})):
            refusal = server.http.post(route, json={"user": "c0", "at": str(file), **more})
            assert refusal.status_code == 422
            assert "is not a time" in refusal.json()["detail"]
