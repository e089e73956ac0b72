"""Which rows are repeats, and when seen items may be recommended."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fit_helpers import DAY, START, clean, counter, held
from log_helpers import listing, read, write
from simulators import fit_log, guesses, shop

import nextlike
from nextlike.data.events import Kind

LAYOUTS = Path(__file__).parents[1] / "layouts"
MASKED, ALLOWED = "so seen items are masked", "so seen items may be recommended"


def test_plays_on_one_date_all_count():
    assert read(LAYOUTS / "plays_by_date.csv").events.strength.sum() == 15_185
    assert ALLOWED in guesses(LAYOUTS / "plays_by_date.csv")


def test_a_shop_with_no_time_or_order_lists_its_customers_staples():
    simulated = shop(customers=120)
    bought = simulated.log.query("Quantity > 0").dropna().astype({"CustomerID": int})
    model = fit_log(bought[["CustomerID", "StockCode"]])
    assert model.evaluation["data"]["events"] == len(bought)
    top = model.recommend(all=True, k=3)
    assert np.mean([item in simulated.staples[user] for user, item in top[["user", "item"]].to_numpy()]) > 0.85
    bestsellers = bought["StockCode"].value_counts().index[:40]
    assert model.recommend(history=[], k=5)["item"].isin(bestsellers).all()


def test_identical_lines_of_one_order_are_units_and_no_repeats():
    orders = clean().drop(columns="rating").assign(order_id=np.arange(600), quantity=2)
    orders["timestamp"] = pd.to_datetime(orders["timestamp"], unit="s").dt.date
    doubled = pd.concat([orders, orders])
    assert set(read(doubled).events.strength) == {4}
    assert MASKED in guesses(doubled)


def test_events_logged_twice_at_one_second_are_no_repeats():
    clicks = clean().drop(columns="rating")
    assert MASKED in guesses(pd.concat([clicks, clicks]))


def test_showings_on_one_date_keep_their_click_rate(tmp_path):
    rows = "user,item,date,clicked\n" + "a,x,2024-01-01,0\n" * 3 + "a,x,2024-01-01,1\na,y,2024-01-02,0"
    assert sorted(read(write(tmp_path, rows)).events.label) == [0, 0, 0, 0, 1]


@pytest.mark.parametrize("rated", [True, False])
@pytest.mark.parametrize("events", [6_000, 60_000])
def test_one_bot_does_not_unmask_seen_items(rated, events):
    bot = {"user_id": "bot", "item_id": np.resize(["i01", "i02", "i03"], events), "rating": 5}
    log = pd.concat([clean(), pd.DataFrame(bot | {"timestamp": START + np.arange(events)})])
    assert MASKED in guesses(log if rated else log.drop(columns="rating"))


def test_regulars_among_many_one_time_customers_get_their_repeats():
    regulars = shop(customers=20).log.dropna()
    once = {"InvoiceNo": np.arange(2000), "StockCode": "S01", "Quantity": 1, "CustomerID": 1000 + np.arange(2000)}
    assert ALLOWED in guesses(
        pd.concat([regulars, pd.DataFrame(once).assign(InvoiceDate=regulars["InvoiceDate"].min())])
    )


def test_a_changed_rating_replaces_the_earlier_one():
    rows = pd.read_csv(LAYOUTS / "rerated.csv")
    latest = rows.sort_values("timestamp").drop_duplicates(["user_id", "item_id"], keep="last")
    found = listing(read(rows), "user", "item", "grade")
    assert sorted(found) == sorted(latest[["user_id", "item_id", "rating"]].itertuples(index=False, name=None))
    assert len(found) == 480
    assert MASKED in guesses(rows)
    assert MASKED in guesses(rows.drop(columns="timestamp"))


def test_changed_ratings_may_come_in_any_export():
    rows = pd.read_csv(LAYOUTS / "rerated.csv")
    model = counter(rows[:480]).update(rows[480:])
    assert held(model) == held(counter(rows))
    assert not model.update(rows).last_update["changed"]


def test_rated_visits_are_repeats():
    rng = np.random.default_rng(0)
    user = np.arange(600) % 30
    meals = {"user": user, "item": user + rng.integers(3, size=600), "rating": rng.integers(1, 6, 600)}
    plan = nextlike.fit(pd.DataFrame(meals).assign(time=START + np.arange(600) * DAY), dry_run=True, quiet=True)
    assert plan.data["events"] == 600
    assert ALLOWED in repr(plan)


def test_two_event_types_for_one_purchase_are_no_repeat():
    assert MASKED in guesses(LAYOUTS / "steam_raw.csv", user_col=1, item_col=2)
    bought = clean()[["user_id", "item_id", "timestamp"]].assign(event="purchase")
    played = bought.assign(event="play", timestamp=bought["timestamp"] + 3 * DAY)
    assert MASKED in guesses(pd.concat([bought, played]))


def test_returning_clicks_in_a_funnel_are_repeats_and_targets():
    said = guesses(LAYOUTS / "session_funnel_repeats.csv")
    assert ALLOWED in said
    assert "49 of 322" in said
    events = read(LAYOUTS / "session_funnel_repeats.csv").events
    assert np.count_nonzero(events.kind == Kind.TAKEN) == 358


def test_the_test_events_have_no_say_in_the_policy():
    log = clean().drop(columns="rating")
    again = log.assign(timestamp=2 * START + np.arange(600))
    assert MASKED in guesses(pd.concat([log, again]), split="time:0.5")
    assert ALLOWED in guesses(pd.concat([log, again]), split="time:0.1")
