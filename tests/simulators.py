"""Seeded logs and tables whose truth is known."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import nextlike

START, MINUTE, DAY = 1_700_000_000, 60, 86_400
GENRES = ("comedy", "drama", "horror", "western")
SMALL = {"width": 32, "layers": 1, "epochs": 6}


def fit_log(data, settings=None, **options) -> nextlike.Recommender:
    """The default model, small enough to train in a second or two."""
    return nextlike.fit(data, settings=SMALL | (settings or {}), quiet=True, **options)


def fit_table(data, settings=None, **options) -> nextlike.Recommender:
    return nextlike.fit(data, settings={"epochs": 8} | (settings or {}), quiet=True, **options)


def guesses(data, **options) -> str:
    return repr(nextlike.fit(data, dry_run=True, quiet=True, **options))


class Funnel(NamedTuple):
    log: pd.DataFrame
    truth: pd.DataFrame  # user, item, device, and the `chance` of a purchase given a view


def funnel(users: int = 400, items: int = 30, effects: float = 1.0, seed: int = 0) -> Funnel:
    """Five visits a user. Item, user and device set the odds of buying; `dwell` is long where a purchase follows."""
    rng = np.random.default_rng(seed)
    appeal, eagerness = rng.normal(0, 1, items), rng.normal(0, 0.5, users)

    def chance(user, item, device):
        return expit(-0.8 + effects * (appeal[item] + eagerness[user] + np.where(device == "desk", 0.7, -0.7)))

    rows = []
    for user in range(users):
        for visit, viewed in enumerate(rng.permutation(items)[:15].reshape(5, 3)):
            time, device = START + visit * 7 * DAY + int(rng.integers(5 * DAY)), rng.choice(["desk", "phone"])
            for item in viewed:
                bought = rng.random() < chance(user, item, device)
                steps = ["view", "cart", "purchase"][: 3 if bought else 1 + (rng.random() < 0.15)]
                for step in steps:
                    time += MINUTE
                    rows.append((user, item, step, time, device, int(rng.integers(5, 30)) + 60 * bought))
    log = pd.DataFrame(rows, columns=["user", "item", "event", "time", "device", "dwell"])
    asked = {"user": rng.integers(users, size=2000), "item": rng.integers(items, size=2000)}
    asked["device"] = rng.choice(["desk", "phone"], 2000)
    return Funnel(log, pd.DataFrame(asked).assign(chance=chance(**asked)))


def impressions(rows: int = 6000, users: int = 200, items: int = 30, effects: float = 1.0, seed: int = 0):
    """Odd items and the top slot are clicked more."""
    rng = np.random.default_rng(seed)
    item, slot = rng.integers(items, size=rows), rng.choice(["top", "side"], rows)
    clicked = rng.random(rows) < expit(-1 + effects * (np.where(item % 2, 1, -1) + np.where(slot == "top", 1, -1)))
    columns = {"user": rng.integers(users, size=rows), "item": item, "time": START + np.arange(rows) * 10 * MINUTE}
    return pd.DataFrame(columns | {"slot": slot, "clicked": clicked.astype(int)})


class Shop(NamedTuple):
    log: pd.DataFrame
    staples: dict[int, list[str]]


def shop(customers: int = 250, items: int = 80, seed: int = 0) -> Shop:
    """Weekly orders. Each customer has four staples, bought by the dozen, and tries other things by the piece.

    A fifth item is bought by the dozen once and sent back, never to be bought again. The kettle and the teapot
    are bought only together, and only without signing in.
    """
    rng = np.random.default_rng(seed)
    skus = np.array([f"S{number:02}" for number in range(items)])
    rows, staples = [], {}
    for customer in range(1, customers + 1):
        *own, regretted = mine = rng.choice(skus, 5, replace=False)
        staples[customer], others, unlucky = own, np.setdiff1d(skus, mine), rng.integers(8)
        for week in range(8):
            order, time = f"{customer}-{week}", START + week * 7 * DAY + int(rng.integers(4 * DAY))
            lines = [(sku, 12) for sku in own if rng.random() < 0.5]
            lines += [(sku, 1) for sku in rng.choice(others, 2, replace=False)]
            rows += [(order, sku, quantity, time, customer) for sku, quantity in lines]
            if week == unlucky:
                rows += [(order, regretted, 12, time, customer), (f"C{order}", regretted, -12, time + DAY, customer)]
    for order in range(150):
        time = START + int(rng.integers(56 * DAY))
        rows += [(f"G{order}", sku, 1, time, None) for sku in ("kettle", "teapot")]
    log = pd.DataFrame(rows, columns=["InvoiceNo", "StockCode", "Quantity", "InvoiceDate", "CustomerID"])
    return Shop(log.assign(InvoiceDate=pd.to_datetime(log["InvoiceDate"], unit="s")), staples)


def fans(users: int = 240, items: int = 80, seed: int = 0) -> pd.DataFrame:
    """A log with no times. Ids modulo 4 give genres, and nine in ten of a user's items are of their own genre."""
    rng = np.random.default_rng(seed)
    rows = []
    for user in range(users):
        weight = np.where(np.arange(items) % 4 == user % 4, 27, 1)
        rows += [(user, item) for item in rng.choice(items, 8, replace=False, p=weight / weight.sum())]
    return pd.DataFrame(rows, columns=["user", "item"])


def genre_column(kind: str, count: int, seed: int = 0) -> pd.Series:
    """For the ids 0 to `count` - 1, a column of this kind that tells their genre."""
    rng = np.random.default_rng(seed)
    genre = np.arange(count) % 4
    word, filler = np.array(GENRES)[genre], rng.choice(["red", "old", "long", "new", "loud", "dark"], (3, count))
    return pd.Series(
        {
            "category": word,
            "list": [f"{a}|{b}" for a, b in zip(filler[0], word, strict=True)],
            "number": genre * 1000 + rng.integers(3, size=count),
            "date": pd.Timestamp("2000-01-01") + pd.to_timedelta(genre * 1000 + rng.integers(3, size=count), "D"),
            "text": [f"A {a} and {b} {c} story" for a, b, c in zip(filler[0], filler[1], word, strict=True)],
        }[kind]
    )


def customers(rows: int = 4000, bias: float = 0.0, seed: int = 0) -> tuple[pd.DataFrame, np.ndarray]:
    """A table, and each row's true chance of `churn`. Every column but `noise` adds to the odds."""
    rng = np.random.default_rng(seed)
    size, plan, shop = rng.normal(size=rows), rng.choice(["free", "plus", "pro"], rows), rng.zipf(1.3, rows)
    days, unknown_age, travels = rng.integers(1400, size=rows), rng.random(rows) < 0.3, rng.random(rows) < 0.4
    extras = rng.choice(["news", "food", "sport", "games"], rows)
    frame = pd.DataFrame(
        {
            "balance": 10 ** (3 * size + 3),
            "age": np.where(unknown_age, np.nan, rng.integers(18, 80, rows)),
            "plan": plan,
            "interests": np.where(travels, np.char.add(extras, "|travel"), extras),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
            "store_id": shop,
            "noise": rng.normal(size=rows),
        }
    )
    odds = size + 1.5 * (1.0 * unknown_age + (plan == "free") + travels + (days > 700) + (shop == 2)) - 2.5
    chance = expit(odds + bias)
    return frame.assign(churn=np.where(rng.random(rows) < chance, "yes", "no")), chance


def leavers(users: int = 3000, items: int = 40, days: int = 60, seed: int = 0) -> pd.DataFrame:
    """A funnel that nine in ten people leave for good once they buy. One view in ten is bought, whatever came before.

    People arrive over `days`, and look at an item or two a day. With 0 days, time only counts each user's events.
    """
    rng = np.random.default_rng(seed)
    rows = []
    for user in range(users):
        time = START + int(rng.integers(days * DAY)) if days else 0
        for item in rng.permutation(items):
            bought = rng.random() < leaver_chance(item)
            time += int(rng.integers(DAY // 2, DAY)) if days else 2
            rows += [(user, item, "view", time), (user, item, "purchase", time + 1)][: 1 + bought]
            if rng.random() < (0.9 if bought else 0.1):
                break
    log = pd.DataFrame(rows, columns=["user", "item", "event", "time"])
    return log[log["time"] < START + days * DAY] if days else log


def leaver_chance(item):
    return np.where(item % 2, 0.16, 0.04)


def boutique(users: int = 700, items: int = 300, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A log and its items. Each user keeps to a brand and a price, and each item sells for a few weeks of the year.

    There are too few events an item for a network to learn either, so only the features and the time tell them.
    """
    rng = np.random.default_rng(seed)
    brand, price, launch = rng.integers(0, 15, items), rng.random(items), rng.random(items) * 300
    rows = []
    for user in range(users):
        liking = np.exp(3.0 * (brand == user % 15) - 4 * np.abs(price - rng.random()))
        for day in np.sort(rng.random(6) * 300):
            chance = liking * np.exp(-np.abs(day - launch) / 15)
            item = rng.choice(items, p=chance / chance.sum())
            liking[item] = 0
            rows.append((f"u{user}", f"p{item}", 1_700_000_000 + int(day * 86_400)))
    catalogue = pd.DataFrame({"item": [f"p{item}" for item in range(items)], "price": (price * 90 + 10).round(2)})
    return pd.DataFrame(rows, columns=["user", "item", "time"]), catalogue.assign(brand=[f"b{each}" for each in brand])
