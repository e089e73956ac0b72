"""Logs and fitted models that several test files share. A cached model is for reading only."""

from dataclasses import fields
from functools import cache, partial

import numpy as np
import pandas as pd
from log_helpers import CASES
from simulators import boutique

import nextlike
from nextlike.models import MODELS
from nextlike.storage.model_file import read_model

CLEAN = CASES / "clean.csv"
ITEMS = [f"i{number:02}" for number in range(1, 31)]
START, DAY = 1_700_000_000, 86_400


def clean() -> pd.DataFrame:
    """Each user's 15 events, oldest first."""
    return pd.read_csv(CLEAN).sort_values(["user_id", "timestamp"], ignore_index=True)


def holds_text(file, text: str) -> bool:
    """Whether a model file has it outside its floats, megabytes of which hold any three bytes by chance."""
    description, arrays = read_model(file)
    searched = [array.tobytes() for array in arrays.values() if array.dtype.kind != "f"]
    return text in str(description) or any(text.encode() in content for content in searched)


def history_of(user: str) -> list[str]:
    return clean().set_index("user_id").item_id[user].tolist()


def quick_fit(data, model="fatrec", epochs=1, **options) -> nextlike.Recommender:
    trains = any(setting.name == "epochs" for setting in fields(MODELS[model].Settings))
    return nextlike.fit(data, model=model, settings={"epochs": epochs} if trains else {}, quiet=True, **options)


@cache
def default_fit(model="fatrec") -> nextlike.Recommender:
    return nextlike.fit(CLEAN, model=model, split="last:2", quiet=True)


def catalogue() -> pd.DataFrame:
    """The items of clean.csv, and `new`, which has no events."""
    ids = [*ITEMS, "new"]
    return pd.DataFrame(
        {
            "item_id": ids,
            "title": [f"Film {each}" for each in ids],
            "genre": ["Comedy|Drama", "Horror"] * 15 + ["Comedy"],
            "minutes": np.arange(31) * 3.5 + 80,
        }
    )


@cache
def rich_fit(model="fatrec") -> nextlike.Recommender:
    data, options = rich_log()
    return quick_fit(data, model, **options)


def rich_log() -> tuple[pd.DataFrame, dict]:
    """clean.csv with context, a column known only afterwards, features, and histories of unequal length."""
    log, rng = clean(), np.random.default_rng(0)
    log = log.assign(device=rng.choice(["phone", "desk"], 600), price=rng.random(600) * 9, hours=rng.random(600))
    users = pd.DataFrame({"user_id": [*log.user_id.unique(), "fresh"], "town": ["Oslo", "Rome"] * 20 + ["Oslo"]})
    options = {"context": ["device", "price"], "item_features": catalogue(), "user_features": users}
    return log[rng.random(600) < 0.8], options


def shop() -> pd.DataFrame:
    """40 customers' 8 weekly orders: two staples of their own, and two other things."""
    rng, rows = np.random.default_rng(0), []
    for customer in range(40):
        for week in range(8):
            items = [2 * customer % 20, (2 * customer + 1) % 20, *rng.choice(np.arange(20, 60), 2, replace=False)]
            time = START + week * 7 * DAY + customer * 3600
            rows += [(f"c{customer}", f"o{customer}-{week}", f"p{item}", time) for item in items]
    return pd.DataFrame(rows, columns=["customer_id", "order_id", "product_id", "timestamp"])


@cache
def shop_fit() -> nextlike.Recommender:
    return quick_fit(shop(), epochs=2)


def assert_same(first: pd.DataFrame, second: pd.DataFrame, tolerance=1e-4) -> None:
    """The same rows, but for the rounding of another batch, which may swap the items of a list that score alike."""
    assert_close = partial(pd.testing.assert_frame_equal, check_exact=False, rtol=0, atol=tolerance)
    first, second = (each.reset_index(drop=True) for each in (first, second))
    if {"rank", "item", "score"} <= set(first):
        assert_close(first[["rank", "score"]], second[["rank", "score"]])
        first, second = sort_lists_by_item(first), sort_lists_by_item(second)
    assert_close(first, second)


def sort_lists_by_item(lists: pd.DataFrame) -> pd.DataFrame:
    numbered = lists.assign(rank=(lists["rank"] == 1).cumsum())
    return numbered.sort_values(["rank", "item"], ignore_index=True)


def counter(log, **options) -> nextlike.Recommender:
    """A model with nothing to train, for the tests of what is stored."""
    return quick_fit(log, "counter", **options)


def held(model, times=True) -> list[list[tuple]]:
    """Each history as its events. An anonymous one has no name, so histories are compared in sorted order."""
    events, preprocessor = model._histories.events, model._preprocessor
    columns = {name: getattr(events, name) for name in ("kind", "level", "label", "strength", *["time"] * times)}
    frame = pd.DataFrame(columns).assign(item=preprocessor.items.ids(events.item), basket=events.opens.cumsum())
    frame["name"] = [str(name) for name in preprocessor.users.ids(events.user)]
    frame["basket"] -= frame.groupby(events.user)["basket"].transform("min")
    return sorted(sorted(own.itertuples(index=False, name=None)) for _, own in frame.groupby(events.user))


@cache
def boutique_fit(**settings) -> nextlike.Recommender:
    """The smallest model that has a learned ranker."""
    log, items = boutique()
    settings = {"epochs": 2, "window": 8, "width": 16} | settings
    return nextlike.fit(log, item_features=items, split="last:2", settings=settings, quiet=True)
