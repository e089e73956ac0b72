"""Accuracy, time and memory through the command line, on splits made outside nextlike.

python benchmarks/accuracy.py TASK... [OPTION OF FIT]...
"""

import json
import subprocess
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import corpora
import pandas as pd
from harness import NEXTLIKE, Metrics, like_metrics, list_metrics, make_parser, show, time_process

BUY_AGAIN_HALF_LIFE = 60  # days


class Run:
    """One `nextlike fit` process, and questions to its model."""

    def __init__(self, folder: Path, options: list[str]) -> None:
        self.folder = folder
        self.options = options
        self.model = str(folder / "model")

    def fit(self, rows: pd.DataFrame, *options: str, items: pd.DataFrame | None = None) -> Metrics:
        if items is not None:
            options = (*options, "--item-features", self.write(items, "items"))
        command = [*NEXTLIKE, "fit", self.write(rows), "-o", self.model, "--quiet", *options, *self.options]
        seconds, peak = time_process(*command)
        self.facts = json.loads(subprocess.check_output([*NEXTLIKE, "inspect", self.model, "--json"]))
        speed = self.facts["training"]["targets_per_second"]
        return {"seconds": seconds, "peak MB": peak, "targets/s": speed}

    def recommend(self, events: pd.DataFrame | None = None, *options: str) -> pd.DataFrame:
        users = ["--all"] if events is None else ["--events", self.write(events)]
        return self._ask("recommend", *users, *options)

    def predict(self, rows: pd.DataFrame) -> pd.Series:
        return self._ask("predict", self.write(rows))["like"]

    def _ask(self, command: str, *words: str) -> pd.DataFrame:
        answer = self.folder / "answer.parquet"
        subprocess.run([*NEXTLIKE, command, self.model, *words, "-o", answer], check=True)
        return pd.read_parquet(answer)

    def write(self, rows: pd.DataFrame, name: str = "rows") -> str:
        rows.to_csv(self.folder / f"{name}.csv", index=False)
        return str(self.folder / f"{name}.csv")


def movielens(run: Run, data: Path, held: int) -> Metrics:
    """The lists are of `--events`, so each user is asked just after their last event, and not years later."""
    train, test = corpora.split_last_rows(corpora.ml_small(data), held)
    metrics = run.fit(train, "--like", ">=3.5")
    liked = test["rating"] >= 3.5
    if "next" in run.facts["tasks"]:
        lists, by_next = run.recommend(train), run.recommend(train, "--rank-by", "next")
        metrics |= list_metrics(lists, test)
        metrics["liked: ndcg@10"] = list_metrics(lists, test[liked])["ndcg@10"]
        metrics["by next: ndcg@10"] = list_metrics(by_next, test)["ndcg@10"]
        metrics["by next, liked: ndcg@10"] = list_metrics(by_next, test[liked])["ndcg@10"]
    return metrics | like_metrics(liked, run.predict(test[["user", "item"]]))


def leave_one_out(run: Run, log: pd.DataFrame, items: pd.DataFrame | None = None, *, timed: bool = False) -> Metrics:
    """As the papers do it: the last event is the test, and the one before is history but never a target."""
    history, test = corpora.split_last_rows(log, 1)
    train, _ = corpora.split_last_rows(log, 2)
    at = ["--at", run.write(test[["user", "time"]], "times")] if timed else []
    return run.fit(train, items=items) | list_metrics(run.recommend(history, *at), test)


def reviews(run: Run, data: Path, name: str, *, timed: bool) -> Metrics:
    return leave_one_out(run, *corpora.reviews(data, name, dated=timed), timed=timed)


def sessions(run: Run, data: Path, name: str) -> Metrics:
    """As the session papers do it: every prefix of a test session is a case, and an item may come again."""
    train, histories, targets = corpora.sessions(data, name)
    return run.fit(train) | list_metrics(run.recommend(histories, "--seen", "include", "-k", "20"), targets, k=20)


def random_fifth(run: Run, log: pd.DataFrame) -> Metrics:
    train, test = corpora.split_random_fifth(log)
    return run.fit(train) | list_metrics(run.recommend(), test)


def gowalla(run: Run, data: Path) -> Metrics:
    train, test = (pd.read_csv(data / f"gowalla/{part}.csv.gz") for part in ("train", "test"))
    return run.fit(train) | list_metrics(run.recommend(None, "-k", "20"), test, k=20)


def tafeng(run: Run, data: Path) -> Metrics:
    train, test = corpora.tafeng(data)
    return run.fit(train) | list_metrics(run.recommend(), test)


def purchases(run: Run, log: pd.DataFrame) -> Metrics:
    """Train on the first three quarters. Of the items that known users view afterwards, which do they buy?"""
    is_early = log["time"] < log["time"].quantile(0.75)
    train = log[is_early]
    later = log[~is_early & log["user"].isin(train["user"])]
    viewed, bought = (later.loc[later["event"] == name, ["user", "item"]].drop_duplicates() for name in ("view", "buy"))
    was_bought = viewed.merge(bought, how="left", indicator=True)["_merge"] == "both"
    items = log.drop_duplicates("item")[["item", "category"]] if "category" in log else None
    metrics = run.fit(train[["user", "item", "event", "time"]], items=items)
    like = run.predict(viewed)
    return metrics | like_metrics(was_bought, like) | {"predicted over actual": like.mean() / was_bought.mean()}


def next_week(run: Run, data: Path, day: str) -> Metrics:
    """The raw export before `day`, against what returning customers buy in the next seven days."""
    export = corpora.retail(data)
    age = (pd.Timestamp(day) - pd.to_datetime(export["InvoiceDate"])).dt.total_seconds() / 86_400
    bought = export.assign(age=age).rename(columns={"CustomerID": "user", "StockCode": "item"}).dropna(subset="user")
    bought = bought[bought["Quantity"].astype(float) > 0].drop_duplicates(["InvoiceNo", "item"])
    past = bought[bought["age"] > 0]
    week = bought[bought["age"].between(-7, 0, "right") & bought["user"].isin(past["user"])]
    decayed = past.assign(count=0.5 ** (past["age"] / BUY_AGAIN_HALF_LIFE))
    counts = decayed.groupby(["user", "item"], as_index=False)["count"].sum()
    buy_again = counts.sort_values("count", ascending=False, kind="stable").groupby("user").head(10)
    metrics = run.fit(export[age > 0]) | list_metrics(run.recommend(), week)
    return metrics | {"buy-again precision@10": list_metrics(buy_again, week)["precision@10"]}


def adult(run: Run, data: Path) -> Metrics:
    test = corpora.adult(data, "test")
    metrics = run.fit(corpora.adult(data, "data"), "--label-col", "income", "--like", "high")
    return metrics | like_metrics(test.pop("income") == "high", run.predict(test))


OTHER_WEEKS = ("2011-04-07", "2011-06-09", "2011-08-11", "2011-11-17")
TASKS: dict[str, Callable[[Run, Path], Metrics]] = {
    "movielens": lambda run, data: movielens(run, data, 1),
    "movielens-5": lambda run, data: movielens(run, data, 5),
    "beauty": lambda run, data: leave_one_out(run, corpora.sequences(data, "beauty")),
    "lastfm": lambda run, data: leave_one_out(run, corpora.sequences(data, "lastfm")),
    "beauty-text": lambda run, data: reviews(run, data, "amazon-beauty", timed=False),
    "beauty-at": lambda run, data: reviews(run, data, "amazon-beauty", timed=True),
    "yelp-text": lambda run, data: reviews(run, data, "yelp", timed=False),
    "yelp-at": lambda run, data: reviews(run, data, "yelp", timed=True),
    "diginetica": lambda run, data: sessions(run, data, "diginetica"),
    "yoochoose": lambda run, data: sessions(run, data, "yoochoose"),
    "movielens-unordered": lambda run, data: random_fifth(run, corpora.ml_small(data)),
    "goodbooks": lambda run, data: random_fifth(
        run, corpora.goodbooks(data).set_axis(["item", "user", "rating"], axis=1)
    ),
    "gowalla": gowalla,
    "tafeng": tafeng,
    "taobao": lambda run, data: purchases(run, corpora.taobao(data)),
    "retailrocket": lambda run, data: purchases(run, corpora.retailrocket(data)),
    "ml-1m": lambda run, data: leave_one_out(run, corpora.ml_1m_order(data)),
    "retail": lambda run, data: next_week(run, data, "2011-10-06"),
    **{f"retail-{day}": lambda run, data, day=day: next_week(run, data, day) for day in OTHER_WEEKS},
    "adult": adult,
}

if __name__ == "__main__":
    args, fit_options = make_parser(__doc__, TASKS).parse_known_args()
    with TemporaryDirectory() as scratch:
        runs = (
            {"task": task} | TASKS[task](Run(Path(scratch), ["--seed", str(seed), *fit_options]), args.data)
            for task in args.parts
            for seed in range(args.seeds)
        )
        show("Means over seeds", runs, "task")
