"""The public data sets, as frames. docs/benchmarks.md says where each comes from and where to put it."""

import pickle
from pathlib import Path
from typing import NoReturn

import numpy as np
import pandas as pd

CENSUS = (
    "age workclass fnlwgt education education_num marital_status occupation relationship race sex"
    " capital_gain capital_loss hours_per_week native_country income"
)


def ml_small(data: Path) -> pd.DataFrame:
    ratings = pd.read_csv(data / "ml-latest-small/ratings.csv")
    return ratings.set_axis(["user", "item", "rating", "time"], axis=1)


def sequences(data: Path, name: str) -> pd.DataFrame:
    return pd.read_csv(data / "sequences" / f"{name}.csv.gz")


def reviews(data: Path, name: str, *, dated: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The events and the items. A date gets the event's position added in seconds, which keeps the published order."""
    events = pd.read_csv(data / name / "events.csv.gz")
    time = events["position"] + events["timestamp"] if dated else events["position"]
    return events[["user", "item"]].assign(time=time), pd.read_csv(data / name / "items.csv.gz")


def sessions(data: Path, name: str) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The training sessions; the history of each test case, as a user of its own; and each case's next item."""
    train = pd.read_csv(data / f"sessions/{name}-train.csv.gz").rename(columns={"session": "user", "position": "time"})
    cases = pd.read_csv(data / f"sessions/{name}-test.csv.gz", dtype=str)
    cases["user"] = "case-" + cases["case"]
    clicks = cases.set_index("user")["history"].str.split().explode().rename("item").reset_index()
    clicks["time"] = clicks.groupby("user").cumcount()
    return train, clicks, cases[["user", "target"]].rename(columns={"target": "item"})


def tafeng(data: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """All but the last basket of every fifth user, and those baskets."""
    lines = pd.read_csv(data / "tafeng/events.csv.gz").rename(columns={"basket_number": "time"})
    is_held = lines["is_last"].eq(1) & lines["user"].mod(5).eq(0)
    lines = lines[["user", "item", "time"]]
    return lines[~is_held], lines[is_held]


def taobao(data: Path) -> pd.DataFrame:
    log = pd.read_csv(data / "funnels/taobao.csv.gz").set_axis(["user", "item", "category", "event", "time"], axis=1)
    log["event"] = log["event"].replace("pv", "view")
    log["category"] = "c" + log["category"].astype(str)
    return log


def retailrocket(data: Path) -> pd.DataFrame:
    return pd.read_csv(data / "funnels/retailrocket.csv.gz").rename(columns={"timestamp": "time"})


class PlainLists(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"The file names {module}.{name}, and should hold only lists and numbers.")


def ml_1m_order(data: Path) -> pd.DataFrame:
    """Each user's films in the order that DiffuRec's authors prepared. The time is the position."""
    with (data / "ml-1m/dataset.pkl").open("rb") as file:
        parts = PlainLists(file).load()
    histories = {user: items + parts["val"][user] + parts["test"][user] for user, items in parts["train"].items()}
    rows = [(user, item, time) for user, items in histories.items() for time, item in enumerate(items, 1)]
    return pd.DataFrame(rows, columns=["user", "item", "time"])


def retail(data: Path) -> pd.DataFrame:
    return pd.read_csv(data / "online-retail/online_retail.csv.gz", dtype=str)


def goodbooks(data: Path) -> pd.DataFrame:
    return pd.read_csv(data / "goodbooks/ratings.csv.gz")


def adult(data: Path, part: str) -> pd.DataFrame:
    rows = pd.read_csv(data / f"adult/adult.{part}.gz", names=CENSUS.split(), skipinitialspace=True, comment="|")
    rows["income"] = rows["income"].str.startswith(">").map({True: "high", False: "low"})
    return rows


def ml_dat(folder: Path) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """MovieLens 1M or 10M, without times: the ratings, and the feature tables as keywords of `fit`."""

    def read(name: str, columns: str) -> pd.DataFrame:
        cells = pd.Series((folder / name).read_text("latin-1").splitlines()).str.split("::", expand=True)
        return cells.set_axis(columns.split(), axis=1)

    ratings = pd.read_csv(folder / "ratings.dat", sep=":", header=None, usecols=[0, 2, 4])
    features = {"item_features": read("movies.dat", "item title genres")}
    if (folder / "users.dat").exists():  # MovieLens 10M has none
        features["user_features"] = read("users.dat", "user gender age occupation zip")
    return ratings.set_axis(["user", "item", "rating"], axis=1), features


def split_last_rows(log: pd.DataFrame, count: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """All but each user's last rows, and those rows: the papers' split, which may cut between equal times."""
    log = log.sort_values(["user", "time"], kind="stable")
    is_last = log.index.isin(log.groupby("user").tail(count).index)
    return log[~is_last], log[is_last]


def split_random_fifth(log: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A fifth of the pairs is held out, and at most 5,000 users are scored."""
    pairs = log[["user", "item"]].drop_duplicates()
    rng = np.random.default_rng(0)
    is_held = rng.random(len(pairs)) < 0.2
    train = pairs[~is_held]
    test = pairs[is_held & pairs["user"].isin(train["user"])]
    scored_users = rng.permutation(test["user"].unique())[:5000]
    return train, test[test["user"].isin(scored_users)]
