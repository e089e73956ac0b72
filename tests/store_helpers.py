"""Logs with the columns of a posted event, their models, and posting to a store."""

import copy
from functools import cache

import numpy as np
import pandas as pd
from fit_helpers import DAY, START, clean, counter, shop

import nextlike
from nextlike.event_store.entries import Posted
from nextlike.event_store.store import EventStore, read_clock
from nextlike.ingest.event_checks import EventChecker

LATER = START + 400 * DAY


def funnel() -> pd.DataFrame:
    rng, rows = np.random.default_rng(0), []
    for user in range(30):
        for visit in range(6):
            item, time = rng.integers(15), START + visit * DAY + user * 61
            steps = ["view", "cart", "purchase"][: rng.integers(1, 4)]
            rows += [(f"u{user}", f"i{item}", step, time + 7 * number) for number, step in enumerate(steps)]
    return pd.DataFrame(rows, columns=["user", "item", "event", "time"])


def make_log(kind: str) -> pd.DataFrame:
    """With the columns of a posted event, oldest first."""
    if kind == "funnel":
        return funnel().sort_values("time", kind="stable")
    if kind == "orders":
        log = shop().set_axis(["user", "basket", "item", "time"], axis=1)
        return log.assign(quantity=np.arange(len(log)) % 3 + 1).sort_values("time", kind="stable")
    log = clean().rename(columns={"user_id": "user", "item_id": "item", "timestamp": "time"})
    log["position"] = log.groupby("user").cumcount() + 1
    log = log.sort_values("position", kind="stable")
    if kind == "positions":
        return log[["user", "item"]].assign(time=log["position"])
    return log.drop(columns="position" if kind == "ratings" else ["position", "time"])


@cache
def split(kind: str) -> tuple[nextlike.Recommender, pd.DataFrame]:
    log = make_log(kind)
    return counter(log[:-62]), log[-62:]


def fresh(kind: str) -> nextlike.Recommender:
    return copy.copy(split(kind)[0])  # an update replaces a model's parts, and changes none


def post(location, model, rows) -> None:
    entries = rows.to_dict("records") if isinstance(rows, pd.DataFrame) else rows
    events, _ = EventChecker(model._preprocessor.schema).check(entries, read_clock())
    with EventStore(location) as store:
        store.create()
        store.add_events([[Posted(event, None) for event in events]])


def count_events(model) -> int:
    return len(model._histories.events)
