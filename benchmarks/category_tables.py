"""Tables of many-valued categories, made of the public data sets. Each has the label `liked`, of 0 and 1."""

from pathlib import Path

import corpora
import pandas as pd

FRAPPE_COLUMNS = "user item daytime weekday weekend place cost weather country city"
TRIVAGO_CLICKS = 3_000


def movielens(data: Path) -> pd.DataFrame:
    """Whether a rating is 3.5 or more."""
    log = corpora.ml_small(data)
    films = pd.read_csv(data / "ml-latest-small/movies.csv", index_col="movieId").loc[log["item"]]
    when = pd.to_datetime(log["time"], unit="s").dt
    return log[["user", "item"]].assign(
        hour=when.strftime("h%H"),
        weekday=when.day_name(),
        genre=films["genres"].str.split("|").str[0].to_numpy(),
        release=("y" + films["title"].str.extract(r"\((\d{4})\)", expand=False).fillna("")).to_numpy(),
        liked=(log["rating"] >= 3.5).astype(int),
    )


def amazon(data: Path) -> pd.DataFrame:
    """Whether an employee is given access to a resource."""
    requests = pd.read_csv(data / "amazon-access/train.csv", dtype=str)
    granted = requests.pop("ACTION").astype(int)
    return ("c" + requests).assign(liked=granted)  # the letter marks the digits as codes, for every method


def frappe(data: Path) -> pd.DataFrame:
    """Whether an app was used in a context, or drawn at random."""
    names = ["liked", *FRAPPE_COLUMNS.split()]
    files = [data / f"frappe/frappe.{part}.libfm" for part in ("validation", "test")]
    rows = pd.concat([pd.read_csv(file, sep=" ", names=names) for file in files], ignore_index=True)
    used = (rows.pop("liked") > 0).astype(int)
    codes = rows.apply(lambda column: "c" + column.str.removesuffix(":1"))
    return codes.assign(liked=used)


def taobao(data: Path) -> pd.DataFrame:
    """Whether a user's first view of an item is of one that they also put in the cart, favour or buy."""
    log = pd.read_csv(data / "funnels/taobao.csv.gz")
    log = log.set_axis(["user", "item", "category", "event", "time"], axis=1)
    wanted = (log["event"] != "pv").groupby([log["user"], log["item"]]).transform("any")
    views = log[log["event"] == "pv"].drop_duplicates(["user", "item"])
    when = pd.to_datetime(views["time"], unit="s").dt
    return views[["user", "item"]].assign(
        category="c" + views["category"].astype(str),
        hour=when.strftime("h%H"),
        weekday=when.day_name(),
        liked=wanted.astype(int),
    )


def books(data: Path) -> pd.DataFrame:
    """Whether a rating is 8 or more. An ISBN starts with its language's group and its publisher."""
    log = pd.read_csv(data / "wild/BX-Book-Ratings.csv.gz", sep=";", encoding="cp1252", dtype={"ISBN": str})
    log = log.set_axis(["user", "item", "rating"], axis=1)
    rated = log[log["rating"] > 0]
    return rated[["user"]].assign(
        item="b" + rated["item"],
        language="g" + rated["item"].str[:1],
        publisher="p" + rated["item"].str[:4],
        liked=(rated["rating"] >= 8).astype(int),
    )


def trivago(data: Path) -> pd.DataFrame:
    """Whether a hotel of a list is the one clicked. Each user's first list only."""
    log = pd.read_csv(data / "wild/trivago.csv.gz", dtype=str)
    clicks = log[log["action_type"] == "clickout item"].drop_duplicates("user_id").head(TRIVAGO_CLICKS)
    lists = clicks.assign(item=clicks["impressions"].str.split("|"), price=clicks["prices"].str.split("|"))
    shown = lists.explode(["item", "price"])
    table = shown[["item", "platform", "device"]].assign(
        user=shown["user_id"],
        city=shown["city"].str.replace(r"\W+", "_", regex=True),
        position=shown.groupby(level=0).cumcount(),
        price=shown["price"].astype(int),
        liked=(shown["item"] == shown["reference"]).astype(int),
    )
    return table.reset_index(drop=True)


TABLES = {table.__name__: table for table in (movielens, amazon, frappe, taobao, books, trivago)}
