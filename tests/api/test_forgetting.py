"""A forgotten user's old events stay out, and personal columns never get in."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import simulators
from fit_helpers import DAY, counter, held, quick_fit, shop
from log_helpers import pieces_of

import nextlike
from nextlike.storage.model_file import read_model

GONE = "c7"


def orders(kind="dates"):
    log = shop()
    if kind == "positions":
        return log.assign(timestamp=log["order_id"].str[-1].astype(int))
    return log.drop(columns={"dates": [], "orders": ["timestamp"], "pairs": ["timestamp", "order_id"]}[kind])


def later_order(log):
    line = {"customer_id": GONE, "order_id": "later", "product_id": "p0"}
    if "timestamp" in log:
        line["timestamp"] = log["timestamp"].max() + 1
    return pd.DataFrame([line])[list(log)]


def items_of(model, user=GONE):
    return list(model.recommend(user, seen="only", k=100)["item"])


@pytest.mark.parametrize("kind", ["dates", "positions", "orders", "pairs"])
def test_the_cron_jobs_keep_old_events_out_and_take_later_ones(cli, kind):
    log = orders(kind)
    log.to_csv("orders.csv", index=False)
    fit = ("fit", "orders.csv", "--model", "counter", "-o", "shop.nextlike")
    assert cli(*fit).code == 0
    assert "A short id can still be guessed" in cli("forget", "shop.nextlike", "--user", GONE).err
    for command in (("update", "shop.nextlike", "orders.csv"), fit, fit):
        assert "32 rows from before their user was forgotten" in cli(*command).err
        assert nextlike.load("shop.nextlike").stored_users([GONE, "c8"]) == [None, "c8"]

    pd.concat([log, later_order(log)]).to_csv("orders.csv", index=False)
    for command in (("update", "shop.nextlike", "orders.csv"), fit):
        assert cli(*command).code == 0
        assert items_of(nextlike.load("shop.nextlike")) == ["p0"]


def test_an_export_of_only_their_old_events_changes_nothing():
    log = orders()
    model = counter(log).forget(GONE)
    assert not model.update(log[log["customer_id"] == GONE]).last_update["changed"]


def test_a_date_mistyped_far_into_the_future_does_not_keep_their_later_events_out():
    log = orders()
    typo = log[:1].assign(order_id="typo", timestamp=log["timestamp"].max() + 3650 * DAY)
    assert items_of(counter(pd.concat([log, typo])).forget(GONE).update(later_order(log))) == ["p0"]


def test_ids_are_known_in_any_spelling_and_in_a_large_log(tmp_path):
    log = simulators.shop(customers=40).log
    counter(log.astype({"CustomerID": "Int64"})).forget(7).save(tmp_path / "model")
    log.to_csv(tmp_path / "log.csv", index=False)  # as 7.0
    with pieces_of(12_000):
        model = counter(tmp_path / "log.csv", output=tmp_path / "model")
    assert held(model) == held(counter(tmp_path / "log.csv").forget(7))


def test_a_log_that_cannot_tell_old_from_new_leaves_them_out_altogether(tmp_path):
    counter(orders()).forget(GONE).save(tmp_path / "model")
    assert counter(orders("pairs"), output=tmp_path / "model").stored_users([GONE]) == [None]


def test_saving_a_new_fit_over_the_file_keeps_them_out(tmp_path):
    log = orders()
    quick_fit(log).forget([GONE, "c9"]).save(tmp_path / "model")
    fresh = quick_fit(pd.concat([log, later_order(log)]))
    fresh.save(tmp_path / "model")
    saved = nextlike.load(tmp_path / "model")
    assert (items_of(saved), saved.stored_users(["c9"])) == (["p0"], [None])
    assert fresh.stored_users(["c9"]) == ["c9"]
    assert not saved.update(log).last_update["changed"]


def test_a_file_of_user_features_does_not_bring_them_back(tmp_path):
    people = pd.DataFrame({"customer_id": [f"c{number}" for number in range(40)], "town": ["Oslo", "Rome"] * 20})
    model = quick_fit(orders(), user_features=people).forget(GONE)
    for rows in (people, people[7:8]):
        assert not model.update(user_features=rows).last_update["changed"]
    model.save(tmp_path / "model")
    assert quick_fit(orders(), user_features=people, output=tmp_path / "model").stored_users([GONE]) == [None]


def test_a_tables_old_rows_stay_out(tmp_path):
    rows = simulators.customers(320)[0].assign(user=[f"person{row % 30}" for row in range(320)])
    options = {"label_col": "churn", "user_col": "user", "output": tmp_path / "model"}
    quick_fit(rows[:300], "fm", **options).forget("person1").save(tmp_path / "model")
    assert not nextlike.load(tmp_path / "model").update(rows[:300]).last_update["changed"]
    assert quick_fit(rows, "fm", **options).evaluation["data"] == {"rows": 310}


def test_the_list_holds_no_id_and_stays_out_of_what_is_shared(tmp_path):
    log = orders().replace({GONE: "ada@example.com"})
    model = quick_fit(log).forget("ada@example.com")
    model.save(tmp_path / "model")
    assert b"ada@example" not in (tmp_path / "model").read_bytes()
    assert "hashes of 1 forgotten user" in model.inspect()["privacy"]
    hashed = read_model(tmp_path / "model")[1]["preprocessor.dedup.forgotten.entries"][0, 0].tobytes()
    model.save(tmp_path / "bare", histories=False)
    model.export(tmp_path / "export")
    assert [file.name for file in tmp_path.rglob("*") if file.is_file() and hashed in file.read_bytes()] == ["model"]


def all_bytes(*paths: Path) -> bytes:
    files = [file for path in paths for file in ([path] if path.is_file() else path.iterdir())]
    return b"".join(file.read_bytes() for file in files)


def test_contact_and_card_columns_are_never_stored(tmp_path):
    log = orders()
    customer, order = log["customer_id"].str[1:].astype(int), pd.factorize(log["order_id"])[0]
    personal = {
        "phone": 5_550_000_000 + customer,
        "Shipping Phone": 5_551_000_000 + order,
        "card_last4": 7100 + order % 50,
        "Billing Zip": 90_100 + order % 60,
        "loyalty": 880_000 + customer,
        "ref2": 4_000_000_000_000_000 + order,
        "ship_to": 61_000 + 2 * customer + order % 2,
        "village": "Hamlet" + customer.astype(str),
    }
    log = log.assign(**personal, price=np.arange(len(log)) % 7 + 0.5)
    plan = repr(nextlike.fit(log, dry_run=True, quiet=True))
    assert "details   number: price (as" in plan
    model = quick_fit(log)
    model.save(tmp_path / "model")
    model.export(tmp_path / "export", users=False)
    stored = all_bytes(tmp_path / "model", tmp_path / "export")
    for text in ("5550000007", "5551000007", "880007", "61014", "4000000000000007", "Hamlet7"):
        assert text.encode() not in stored
        assert not text.isdigit() or np.float64(text).tobytes() not in stored


def test_tables_and_user_features_leave_out_contact_details_and_keep_their_namesakes():
    rows = simulators.customers(300)[0]
    number = np.arange(300) % 100
    rows = rows.assign(mobile=5_550_000_000 + number, phone=np.where(number % 2, "yes", "no"), card_limit=number * 100)
    plan = nextlike.fit(rows, label_col="churn", dry_run=True, quiet=True)
    features = next(line for line in repr(plan).splitlines() if line.startswith("features"))
    assert ["mobile" in features, "phone" in features, "card_limit" in features] == [False, True, True]
    people = pd.DataFrame({"customer_id": [f"c{n}" for n in range(40)], "tel": 5_550_000_000 + number[:40] // 2})
    assert "left out, as contact details: tel" in simulators.guesses(orders(), user_features=people)


def test_long_numbers_of_any_name_stay_out_of_table_models_and_user_features():
    clicks = simulators.impressions(rows=300, users=20)
    assert "personal  loyalty:" in simulators.guesses(clicks.assign(loyalty=77_000_000 + clicks["user"]), model="arfm")
    people = pd.DataFrame({"user": range(20), "loyalty": 77_000_000 + np.arange(20), "income": 30_000 + np.arange(20)})
    said = simulators.guesses(clicks, user_features=people)
    assert "left out, as contact details: loyalty" in said
    assert "number: income" in said
