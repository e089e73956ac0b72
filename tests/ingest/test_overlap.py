"""`evaluate` leaves out the events that `update` already knows."""

import pandas as pd
import pytest
from log_helpers import read
from simulators import fans, funnel, shop

import nextlike
from nextlike.ingest.overlap import find_known_events

LOGS = {
    "orders": (lambda: shop(20, 15).log.dropna(), {}),
    "orders without times": (lambda: shop(20, 15).log.dropna().drop(columns="InvoiceDate"), {}),
    "no times": (lambda: fans(30), {}),
    "file order": (lambda: fans(30), {"file_order": True}),
}


@pytest.mark.parametrize("name", LOGS)
def test_evaluate_tests_on_the_events_that_update_adds(name):
    make_log, options = LOGS[name]
    log = make_log()
    cut = len(log) * 2 // 3
    model = nextlike.fit(log[:cut], model="counter", quiet=True, **options)
    overlapping = log[cut // 2 :]
    tested = model.evaluate(overlapping)["data"]
    report = model.update(overlapping).last_update
    assert report["known"] > 0
    assert tested == report["data"]


@pytest.mark.parametrize("absent", [[], ["event"], ["time"]])
def test_training_events_are_known_in_a_file_with_fewer_columns(absent):
    log = pd.DataFrame({"user": [1, 1, 2, 2], "item": [7, 8, 7, 9], "event": ["view", "purchase"] * 2})
    log["time"] = pd.date_range("2024-01-01", periods=4)
    stored = read(log)
    later = pd.concat([log, log[-1:].assign(item=8)]).drop(columns=absent)
    parsed = stored.preprocessor.read_events(later)
    is_known, _ = find_known_events(stored, parsed)
    assert parsed.rows[~is_known].tolist() == [4]


def test_a_whole_funnel_log_is_known():
    log = funnel(20).log
    stored = read(log)
    is_known, _ = find_known_events(stored, stored.preprocessor.read_events(log))
    assert is_known.all()


def test_evaluate_says_when_it_takes_equal_events_for_repeats(caplog):
    log = pd.concat([fans(30)] * 2)
    model = nextlike.fit(log, model="counter", file_order=True, quiet=True)
    assert model.evaluate(log[5:25])["data"]["events"] == 20
    assert "(20) are taken as new" in caplog.text
