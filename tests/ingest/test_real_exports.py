"""Exports whose lines change, continue the line above or come as pandas' JSON, and the commands that refusals offer."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fit_helpers import quick_fit

import nextlike
from nextlike import NextlikeError
from nextlike.ingest.dataset import read_dataset
from nextlike.ingest.options import ReadOptions
from nextlike.parsing import names
from nextlike.sources import pieces

PIECE_SIZES = [pieces.PIECE_BYTES, 6000]


def make_shop():
    rng = np.random.default_rng(0)
    rows = []
    for order, minute in enumerate(np.sort(rng.choice(60 * 24 * 60, 200, replace=False))):
        user = rng.integers(25)
        time = pd.Timestamp("2024-01-01") + pd.Timedelta(minutes=int(minute))
        for item in rng.choice(30, rng.integers(1, 5), replace=False):
            rows.append((7000 + order, f"C{user}", time, f"S{item}", int(rng.integers(1, 4))))
    return pd.DataFrame(rows, columns=["order_id", "customer_id", "created_at", "sku", "quantity"])


SHOP = make_shop()
EARLIER = SHOP["order_id"] < 7130
LATER = SHOP["order_id"] >= 7080


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(data, **options):
    return read_dataset(data, ReadOptions(**options))


def save(frame, name="log.csv", **options):
    frame.to_csv(name, index=False, **options)
    return name


def list_events(dataset):
    events, preprocessor = dataset.events, dataset.preprocessor
    users = preprocessor.users.texts.take(events.user - 1).to_pylist()
    items = preprocessor.items.texts.take(events.item - 1).to_pylist()
    return sorted(zip(users, items, events.time.tolist(), events.kind.tolist(), events.strength.tolist(), strict=True))


def list_offers(data):
    with pytest.raises(NextlikeError) as refusal:
        read(data)
    return [shlex.split(line)[1:] for line in re.findall(r"^    nextlike fit (.*)", str(refusal.value), re.MULTILINE)]


@pytest.mark.parametrize("piece_bytes", PIECE_SIZES)
@pytest.mark.parametrize("without", [[], ["order_id"]])
def test_a_line_that_changed_between_two_exports_counts_once(without, piece_bytes, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", piece_bytes)
    status = np.where(SHOP["order_id"] % 10 == 0, "refunded", "completed")
    old = SHOP.assign(order_status="processing", carrier=None)[EARLIER].drop(columns=without)
    new = SHOP.assign(order_status=status, carrier="DHL")[LATER].drop(columns=without)
    whole = pd.concat([old[~LATER[EARLIER]], new])
    expected = list_events(read(save(whole)))
    assert list_events(read([save(old, "may.csv"), save(new, "june.csv")])) == expected
    assert list_events(read(["june.csv", "may.csv"])) == expected


def test_a_changed_line_counts_as_often_as_in_the_export_that_has_it_most():
    exports = [(1, "pending"), (2, "paid"), (3, "paid")]
    frames = [pd.concat([SHOP[:1]] * units + [SHOP[1:]]).assign(order_status=status) for units, status in exports]
    assert read(frames).events.strength.sum() == SHOP["quantity"].sum() + 2 * SHOP["quantity"][0]


def test_a_nested_order_that_gained_a_parcel_counts_once():
    orders = [
        {"id": int(order), "user": user, "time": str(time), "items": lines[["sku", "quantity"]].to_dict("records")}
        for (order, user, time), lines in SHOP.groupby(["order_id", "customer_id", "created_at"])
    ]
    Path("may.json").write_text(json.dumps([order | {"parcels": [{"step": 1}]} for order in orders[:130]]))
    Path("june.json").write_text(json.dumps([order | {"parcels": [{"step": 2}]} for order in orders[80:]]))
    assert list_events(read(["may.json", "june.json"])) == list_events(read(SHOP))


def test_plays_of_one_day_that_differ_add_up_across_exports():
    plays = SHOP[["customer_id", "sku"]].assign(date=SHOP["created_at"].dt.date)
    assert read([plays.assign(device="web"), plays.assign(device="app")]).events.strength.sum() == 2 * len(plays)


def on_first_lines(lines):
    blanked = lines.astype(object)
    blanked.loc[lines["order_id"].duplicated(), ["order_id", "customer_id", "created_at"]] = None
    return blanked


@pytest.mark.parametrize("piece_bytes", [pieces.PIECE_BYTES, 2000])
def test_lines_continue_the_order_above(piece_bytes, monkeypatch):
    expected = list_events(read(save(SHOP)))
    monkeypatch.setattr(pieces, "PIECE_BYTES", piece_bytes)
    assert list_events(read(save(on_first_lines(SHOP)))) == expected
    exports = [save(on_first_lines(SHOP[EARLIER]), "may.csv"), save(on_first_lines(SHOP[LATER]), "june.csv")]
    assert list_events(read(exports)) == expected


def test_a_saved_model_continues_the_lines_of_a_later_export():
    quick_fit(save(on_first_lines(SHOP[EARLIER])), "popular").save("shop.nextlike")
    model = nextlike.load("shop.nextlike").update(save(on_first_lines(SHOP[LATER])))
    assert model.last_update["data"]["events"] == (~EARLIER).sum()


def test_guests_with_a_time_continue_no_order():
    is_guest = SHOP["order_id"] % 4 == 1
    log = SHOP.assign(customer_id=SHOP["customer_id"].mask(is_guest), order_id=SHOP["order_id"].mask(is_guest))
    assert not read(log).preprocessor.schema.unnesting


@pytest.mark.parametrize("day", ["date", "DAY"])
@pytest.mark.parametrize(("name", "form"), [("TRANS_TIME", "%H%M"), ("time", "%H%M%S")])
def test_a_time_of_day_in_digits_keeps_two_orders_of_one_day_apart(day, name, form):
    time = SHOP["created_at"]
    days = time.dt.date if day == "date" else time.dt.day_of_year
    log = SHOP.drop(columns="created_at").assign(**{day: days, name: time.dt.strftime(form).astype(int)})
    events, expected = read(log).events, read(SHOP).events
    assert events.item.tolist() == expected.item.tolist()
    assert events.opens.tolist() == expected.opens.tolist()
    assert day == "DAY" or events.time.tolist() == expected.time.tolist()


def test_a_duration_is_no_time_of_day():
    log = SHOP.assign(created_at=SHOP["created_at"].dt.date, watch_time=SHOP.index * 4)
    assert read(log).preprocessor.schema.roles.time == ["created_at"]


def test_an_offset_of_twenty_digits_is_refused():
    log = SHOP.assign(created_at=SHOP["created_at"].dt.date, timeframe=["9" * 20, *map(str, SHOP.index[1:])])
    with pytest.raises(NextlikeError, match=r"line 2, column 'timeframe'.*no time within a day"):
        read(save(log))


def test_a_recurring_id_comes_before_an_email():
    log = SHOP.assign(email=SHOP["customer_id"] + "@example.com", customer_unique_id=SHOP["customer_id"])
    log["customer_id"] = log["order_id"] + 50_000
    assert read(log).preprocessor.schema.roles.user == "customer_unique_id"


def test_a_short_log_of_orders_allows_repeats():
    firsts = pd.DataFrame({"user": np.repeat(np.arange(100), 10), "item": np.arange(1000) % 97})
    firsts = firsts.assign(order_id=firsts["user"], date="2024-01-01")
    seconds = firsts[:60].assign(order_id=firsts["order_id"] + 100, date="2024-01-02")
    seconds["item"] += seconds.index % 2 * 50
    plan = nextlike.fit(pd.concat([firsts, seconds]), split="random:0.02", dry_run=True, quiet=True)
    assert "seen items may be recommended" in repr(plan)


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "records"])
def test_json_as_pandas_writes_it(orient):
    SHOP.to_json("log.json", orient=orient, date_format="iso")
    assert list_events(read("log.json")) == list_events(read(SHOP))


def test_an_object_of_ratings_for_each_user():
    ratings = {user: {sku: len(sku) + 1 for sku in lines["sku"]} for user, lines in SHOP.groupby("customer_id")}
    Path("log.json").write_text(json.dumps(ratings))
    pairs = [event[:2] for event in list_events(read("log.json"))]
    assert pairs == sorted(set(zip(SHOP["customer_id"], SHOP["sku"], strict=True)))


@pytest.mark.parametrize("source", ["mongodb", "graphql"])
def test_wrappers_around_values_and_lines(source):
    orders = []
    for (order, user, time), lines in SHOP.groupby(["order_id", "customer_id", "created_at"]):
        entries = lines[["sku", "quantity"]].to_dict("records")
        if source == "mongodb":
            fields = {"userId": {"$oid": user}, "createdAt": {"$date": time.isoformat()}, "items": entries}
        else:
            edges = [{"node": entry} for entry in entries]
            fields = {"customerId": user, "createdAt": time.isoformat(), "lineItems": {"edges": edges}}
        orders.append({"id": int(order)} | fields)
    Path("orders.json").write_text(json.dumps(orders))
    assert list_events(read("orders.json")) == list_events(read(SHOP))


def test_the_work_of_guessing_grows_with_the_columns_and_no_faster(monkeypatch):
    calls = []
    rank = names.Names.rank
    monkeypatch.setattr(names.Names, "rank", lambda self, name: calls.append(name) or rank(self, name))

    def count_calls(columns):
        calls.clear()
        table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, columns))).add_prefix("gene_")
        read(table.assign(outcome=["a", "b"] * 15))
        return len(calls)

    assert count_calls(120) < 5 * count_calls(30)


def test_offers_are_tried_first():
    log = SHOP[["sku", "customer_id"]].assign(rating=SHOP["quantity"], time=SHOP["created_at"].astype("datetime64[s]"))
    log["time"] = log["time"].astype("int64")
    assert list_offers(save(log, header=False)) == [["--user-col", "2", "--item-col", "1"]]
    # The usual rule of 3.5 or more would make every rating a like.
    stray = log.assign(rating=np.where(log.index == 5, 99, 4 + log.index % 3 * 0.5))
    assert list_offers(save(stray)) == [["--unrated", "99"]]
    dates = [f"{row % 12 + 1}/{row % 11 + 1}/2024" for row in log.index]
    assert list_offers(save(log.assign(time=dates))) == [["--time-format", f"{day}-first"] for day in ("day", "month")]
    assert list_offers(save(log.assign(time=[*dates[1:], "soon"]))) == []
