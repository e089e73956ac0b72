"""`update --store` and `forget --store`: each posted event is learned once, whatever the exports bring."""

import copy

import numpy as np
import pandas as pd
import pytest
from fit_helpers import DAY, counter, held
from hypothesis import given, settings
from hypothesis import strategies as st
from log_helpers import CASES
from store_helpers import LATER, count_events, fresh, make_log, post, split

import nextlike
from nextlike.api.live_histories import LiveUser, build_live_users
from nextlike.event_store.store import EventStore, hash_users, read_clock
from nextlike.ingest.posted_items import PostedItem


@pytest.fixture
def store(tmp_path):
    return tmp_path / "events.db"


@pytest.mark.parametrize("kind", ["ratings", "orders", "funnel", "positions", "untimed"])
def test_posted_events_are_served_and_learned_as_an_export_would_be(kind, store):
    later = split(kind)[1]
    exported = fresh(kind).update(later, train=False)
    model = fresh(kind)
    post(store, model, later.drop(columns="time") if kind == "positions" else later)

    ids = later["user"].unique().tolist()
    with EventStore(store) as opened:
        posted = [opened.read_latest_events([user_hash], 0, 100) for user_hash in hash_users(ids)]
    codes = model._preprocessor.users.codes(ids)
    served = build_live_users(model._parts, [LiveUser(*each) for each in zip(ids, codes, posted, strict=True)])
    for code, person in zip(codes, served, strict=True):
        expected = exported._histories.events.of_users(np.array([code]))
        for column in ("item", "time", "kind", "level", "label", "strength", "opens"):
            np.testing.assert_array_equal(getattr(person.source.events, column), getattr(expected, column))

    assert held(model.update(store=store, train=False)) == held(exported)
    assert not model.update(store=store, train=False).last_update["changed"]
    assert held(model.update(later, train=False)) == held(exported)
    assert held(fresh(kind).update(later, store=store, train=False)) == held(exported)
    assert held(copy.copy(exported).update(store=store, train=False)) == held(exported)


@settings(max_examples=6, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.sampled_from(["post", "store", "export", "both"]), st.integers(0, 62)), max_size=4))
def test_any_order_of_posts_updates_and_exports_ends_with_each_event_once(tmp_path_factory, steps):
    store = tmp_path_factory.mktemp("store") / "events.db"
    model, later = fresh("orders"), split("orders")[1]
    post(store, model, [])
    posted = 0
    for step, count in [*steps, ("post", 62), ("store", 0)]:
        if step == "post":
            post(store, model, later[posted : max(count, posted)])
            posted = max(count, posted)
        else:
            export = None if step == "store" else later[:count]
            model.update(export, store=None if step == "export" else store, train=False)
    assert held(model) == held(fresh("orders").update(later, train=False))


@pytest.mark.parametrize("rounding", ["s", "min", "D"])
@pytest.mark.parametrize("export_first", [False, True])
def test_a_stamped_event_is_the_one_that_an_export_times_a_little_differently(store, rounding, export_first):
    log = make_log("orders").drop(columns="basket")
    model = counter(log.assign(time=pd.to_datetime(log["time"], unit="s").dt.floor(rounding)))
    before = count_events(model)
    now = pd.Timestamp(read_clock(), unit="us")
    post(store, model, [{"user": "c1", "item": "p30"}, {"user": "new", "item": "p31", "quantity": 2}])
    export = pd.DataFrame({"user": ["c1", "new"], "item": ["p30", "p31"], "time": now.floor(rounding)})
    export["quantity"] = [1, 2]
    updates = [{"store": store}, {"data": export}]
    for arguments in [*(updates[::-1] if export_first else updates), *updates]:
        assert count_events(model.update(**arguments, train=False)) == before + 2
    assert model._histories.events.strength.sum() == log["quantity"].sum() + 3


@pytest.mark.parametrize(
    "retime",
    [
        lambda time: time.dt.ceil("s"),
        lambda time: time + pd.Timedelta("3s"),
        lambda time: time.dt.floor("h"),
        lambda time: time.dt.floor("D"),
        lambda time: time.dt.floor("s") - pd.Timedelta("5h"),
        lambda time: time + pd.to_timedelta(np.where(time.index < 20, 1, 2), "h"),
    ],
    ids=["rounded up", "another clock", "hours", "days", "local time", "summer time begins"],
)
def test_an_export_may_time_the_posted_events_in_its_own_way(store, retime):
    log = make_log("orders").drop(columns="basket")
    model = counter(log.assign(time=pd.to_datetime(log["time"], unit="s")))
    times = pd.to_datetime(LATER + 0.7 + 4001 * np.arange(40), unit="s").floor("ms")
    events = pd.DataFrame({"user": [f"c{n % 30}" for n in range(40)], "item": "p30", "quantity": 1, "time": times})
    post(store, model, events.astype(str))
    updates = [{"store": store}, {"data": events.assign(time=retime(events["time"]))}]
    for first, second in (updates, updates[::-1]):
        updated = copy.copy(model).update(**first, train=False).update(**second, train=False)
        assert count_events(updated) == count_events(model) + 40


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "UTC", "Asia/Kolkata", "Pacific/Auckland"])
@pytest.mark.parametrize("hours", [24, 7], ids=["daily", "several a day"])
@pytest.mark.parametrize("orders", [False, True])
def test_an_export_may_have_bare_dates_of_any_zone(store, zone, hours, orders):
    log = make_log("orders").drop(columns=[] if orders else "basket")
    model = counter(log.assign(time=pd.to_datetime(log["time"], unit="s").dt.floor("D")))
    user, turn = np.divmod(np.arange(240), 5)
    times = pd.to_datetime(LATER + 1800 * user + 3600 * hours * turn + 600, unit="s", utc=True)
    events = pd.DataFrame({"user": [f"n{n}" for n in user], "item": "p30", "quantity": 1, "time": times})
    events.loc[user % 2 == 1, "item"] = [f"p{n}" for n in turn[user % 2 == 1]]  # half the users never repeat
    events = events.assign(basket=[f"o{n}" for n in events.index]) if orders else events
    export = events.assign(time=times.tz_convert(zone).strftime("%Y-%m-%d"), line=events.index)
    expected = held(copy.copy(model).update(export, train=False), times=False)
    post(store, model, events.astype(str))
    from_store, whole, half = {"store": store}, {"data": export}, {"data": export[turn < 2]}
    for updates in ([from_store, whole], [whole, from_store], [from_store, half, whole, whole]):
        updated = copy.copy(model)
        for arguments in updates:
            updated.update(**arguments, train=False)
        assert held(updated, times=False) == expected


def test_what_is_posted_after_the_last_exported_date_is_not_taken_for_the_day_before(store):
    log = make_log("orders").drop(columns="basket")
    day = LATER - LATER % DAY
    habit = pd.DataFrame({"user": [f"c{n}" for n in range(30)], "item": "p30", "quantity": 1, "time": day})
    model = counter(pd.concat([log.assign(time=log["time"] - log["time"] % DAY), habit]))
    before = count_events(model)
    post(store, model, habit.assign(time=day + DAY + 3600))
    assert count_events(model.update(store=store, train=False)) == before + 30


@pytest.mark.parametrize(
    ("kind", "fields", "cause"),
    [
        ("orders", {"event": "view"}, "would count as a purchase"),
        ("orders", {"event": "refund", "quantity": 1}, "quantity below 0"),
        ("positions", {"event": "skip"}, "in the item's favour"),
        ("orders", {"time": "0001-01-01T00:00:00Z"}, "too long ago"),
        ("orders", {"time": "1970-01-01T00:00:00Z"}, "too long ago"),
    ],
)
def test_an_event_that_would_be_misread_is_refused(store, kind, fields, cause):
    event = {"user": "u", "item": "i"}
    post(store, fresh(kind), [event | {"event": "purchase"}])
    with pytest.raises(nextlike.NextlikeError, match=cause):
        post(store, fresh(kind), [event | fields])


def test_of_a_posted_cell_and_the_item_features_the_later_holds(store):
    def put(item: str, **cells: str) -> None:
        with EventStore(store) as opened:
            opened.create()
            opened.put_items([PostedItem(item, cells)])

    def find(model, condition: str) -> set[str]:
        return set(model.update(store=store, train=False).recommend(history=[], k=99, where=condition)["item"])

    products = pd.DataFrame({"item": [f"p{n}" for n in range(60)], "price": [50 + n % 7 for n in range(60)]})
    put("p1", price="1", colour="red")
    put("launch", price="1")
    model = counter(make_log("orders"), item_features=products)
    put("p2", price="1")
    assert (find(model, "price<5"), find(model, "colour=red")) == ({"launch", "p2"}, {"p1"})
    put("p3", price="1")
    model.update(item_features=products, train=False)
    put("p2", colour="red")
    assert find(model, "price<5") == {"launch"}


def test_no_copy_of_a_deleted_event_stays_in_the_file(store):
    post(store, fresh("positions"), [{"user": f"secret{n * 7 % 200:03}", "item": "i"} for n in range(3000)])
    leavers = [f"secret{n:03}" for n in range(200) if n % 10]
    with EventStore(store) as opened:
        opened.forget(hash_users(leavers))
        content = b"".join(file.read_bytes() for file in store.parent.glob("events.db*"))
    assert [user for user in leavers if user.encode() in content] == []


def test_a_repeat_after_an_exported_event_is_not_taken_for_it(store):
    model = fresh("orders")
    before = count_events(model)
    now = read_clock() // 10**6
    post(store, model, [{"user": "c1", "item": "p30"}])
    model.update(pd.DataFrame({"user": ["c1"], "item": "p30", "time": now}), store=store, train=False)
    post(store, model, [{"user": "c1", "item": "p30"}])
    assert count_events(model.update(store=store, train=False)) == before + 2


def test_in_a_log_of_repeats_with_no_times_an_item_that_is_posted_again_is_a_repeat(store):
    model = counter(make_log("orders")[["user", "item"]], file_order=True)
    before = count_events(model)
    for _ in range(2):
        post(store, model, [{"user": "visitor", "item": "p1"}])
        model.update(store=store, train=False)
    assert count_events(model) == before + 2


@pytest.mark.parametrize("kind", ["ratings", "positions"])
def test_a_merged_visitor_moves_to_the_account_though_the_model_has_learned_them(store, kind):
    model = fresh(kind)
    before = count_events(model)
    post(store, model, [{"user": "visitor", "item": "x1"}, {"user": "visitor", "item": "x2"}])
    model.update(store=store, train=False)
    post(store, model, [{"user": "visitor", "item": "x3"}])
    with EventStore(store) as opened:
        assert opened.merge("visitor", "u01") == 3
    model.update(store=store, train=False)
    assert (count_events(model), model.stored_users("visitor")) == (before + 3, [None])
    assert {"x1", "x2", "x3"} <= set(model.recommend("u01", k=99, seen="only")["item"])


def test_forget_clears_the_store_and_no_export_brings_the_user_back(cli, store):
    model = fresh("ratings")
    model.save("m.nextlike")
    events = [{"user": user, "item": "x1", "rating": 5, "time": LATER} for user in ("u01", "only-posted", "u02")]
    post(store, model, events)
    assert cli("forget", "m.nextlike", "--user", "u01", "only-posted", "--store", store).code == 0
    assert not any(b"only-posted" in file.read_bytes() for file in store.parent.glob("events.db*"))

    pd.DataFrame(events).to_csv("export.csv", index=False)
    report = cli("update", "m.nextlike", "export.csv", "--store", store, "--no-train", "--json").json()
    assert report["data"]["events"] == 1
    assert nextlike.load("m.nextlike").stored_users(["u01", "only-posted", "u02"]) == [None, None, "u02"]
    post(store, model, events[:1])  # they come back
    assert nextlike.load("m.nextlike").update(store=store, train=False).stored_users("u01") == ["u01"]


def test_a_user_whom_only_the_model_has_forgotten_leaves_the_store_at_the_next_update(store):
    model = fresh("ratings")
    post(store, model, [{"user": "u01", "item": "x1"}])
    assert model.forget("u01").update(store=store, train=False).stored_users("u01") == [None]
    with EventStore(store) as opened:
        assert opened.read_events(0, 99) == []


def test_a_store_that_is_restored_from_a_backup_loses_no_later_event(store):
    model = fresh("ratings")
    post(store, model, [{"user": "u01", "item": "x1"}])
    backup = store.read_bytes()
    post(store, model, [{"user": "u01", "item": "x2"}])
    before = count_events(model.update(store=store, train=False))
    store.write_bytes(backup)
    model.update(store=store, train=False)  # as a server does at its start
    post(store, model, [{"user": "u01", "item": "x3"}])
    assert count_events(model.update(store=store, train=False)) == before + 1


def test_events_that_a_new_model_cannot_read_stop_no_update(store):
    post(store, fresh("positions"), [{"user": "u01", "item": "x1", "rating": 70}, {"user": "u01", "item": "x2"}])
    report = fresh("ratings").update(store=store, train=False).last_update
    assert report["data"]["events"] == 1
    assert any("1 event of the store left out" in note for note in report.notes)


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("missing.db", "There is no store missing.db"),
        (CASES / "clean.csv", "not a database"),
        ("mysql://shop:hunter2@db/shop", "postgresql://"),
    ],
)
def test_a_wrong_store_is_refused(cli, location, cause):
    fresh("ratings").save("m.nextlike")
    message = cli("update", "m.nextlike", "--store", location).refusal()
    assert cause in message and "hunter2" not in message
