"""A large log merges later events into the touched histories alone, with the result of merging into all."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from log_helpers import read
from simulators import fans, funnel, shop

from nextlike.api.store_updates import add_live_events
from nextlike.data import events as event_store
from nextlike.ingest.additions import add_events
from nextlike.ingest.live_events import LiveEvent
from nextlike.storage.contents import pack_preprocessor


def sessions() -> pd.DataFrame:
    """Visits that begin without a user."""
    log = funnel(60).log.sort_values("time", kind="stable")
    log["session"] = log["user"].astype(str) + "-" + (log.groupby("user").cumcount() // 4).astype(str)
    return log.assign(user=log["user"].where(np.random.default_rng(0).random(len(log)) < 0.6))


def rated_again() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    columns = {
        "user": rng.integers(0, 300, 1500),
        "item": rng.integers(0, 40, 1500),
        "rating": rng.integers(1, 6, 1500),
    }
    return pd.DataFrame(columns).assign(time=pd.date_range("2024-01-01", periods=1500, freq="h"))


LOGS = {
    "orders with returns and guests": lambda: shop(60, 15).log.sort_values("InvoiceDate", kind="stable"),
    "orders without times": lambda: shop(60, 15).log.drop(columns="InvoiceDate"),
    "sessions": sessions,
    "ratings": rated_again,
    "no times": lambda: fans(60),
}


def describe(addition) -> dict:
    dataset = addition.dataset
    columns = {name: getattr(column, "tokens", column) for name, column in dataset.events.columns().items()}
    columns["basket"] = dataset.events.basket_number
    changes = {"new": addition.new, "revised": addition.revised, "known": addition.known}
    findings = [finding.text for finding in dataset.findings]
    return columns | changes | {"preprocessor": pack_preprocessor(dataset.preprocessor), "findings": findings}


def assert_same_in_blocks(add, monkeypatch):
    whole = add()
    with monkeypatch.context() as patch:
        patch.setattr(event_store, "BLOCK", 50)
        np.testing.assert_equal(describe(add()), describe(whole))
    return whole


@pytest.mark.parametrize("name", LOGS)
def test_overlapping_exports_give_the_same_data(name, monkeypatch):
    log = LOGS[name]()
    cuts = (len(log) * np.array([0.88, 0.92, 0.96, 1])).astype(int)
    stored = read(log[: cuts[0]])
    for start, stop in pairwise(cuts):
        later = log[start - 5 : stop]
        added = assert_same_in_blocks(lambda: add_events(stored, later), monkeypatch)  # noqa: B023
        assert added.new.any() and added.known
        stored = added.dataset


def test_posted_events_give_the_same_data(monkeypatch):
    stored = read(shop(60, 15).log)
    user, item = str(stored.preprocessor.users.ids(np.array([3]))[0]), "novel"
    time = stored.events.newest_time
    live = [LiveEvent(user, item, time, basket="9"), LiveEvent("newcomer", item, time)]
    added = assert_same_in_blocks(lambda: add_live_events(stored, live, repeats=True), monkeypatch)
    assert added.new.sum() == 2
