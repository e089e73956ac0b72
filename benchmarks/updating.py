"""What `update` costs and keeps beside a full fit, and what a kill leaves of the model file.

python benchmarks/updating.py retail drift kills [--seeds N]
"""

import logging
import os
import shutil
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import corpora
import numpy as np
import pandas as pd
import torch
from harness import NEXTLIKE, list_metrics, make_parser, show

import nextlike
from nextlike.api.demo import demo_data
from nextlike.data import graph_changes
from nextlike.sources.scratch import LOCK, SUFFIX

DAY = "2011-10-06"
LAST_SHARE = 0.05  # of the log, which the update brings
KILLS = 50
UPDATE_DAYS = pd.date_range("2017-11-01", periods=8, freq="2D")  # each update brings the days between two of these


def time_call(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def split_at_the_day(export: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The raw export before the day, oldest first, and what its customers buy in the next seven days."""
    days = (pd.to_datetime(export["InvoiceDate"]) - pd.Timestamp(DAY)).dt.days
    sale = (export["Quantity"].astype(float) > 0) & export["CustomerID"].notna()
    week = export[sale & days.between(0, 6) & export["CustomerID"].isin(export["CustomerID"][sale & (days < 0)])]
    before = export[days < 0].sort_values("InvoiceDate", kind="stable")
    return before, week.rename(columns={"CustomerID": "user", "StockCode": "item"})


def retail(data: Path, folder: Path, seed: int) -> Iterator[dict[str, object]]:
    export, week = split_at_the_day(corpora.retail(data))
    cut = round(len(export) * (1 - LAST_SHARE))
    for name, rows in (("all", export), ("most", export[:cut]), ("last", export[cut:])):
        rows.to_csv(folder / f"{name}.csv", index=False)
    full = folder / f"all-{seed}"
    most = folder / f"most-{seed}"
    last = folder / "last.csv"
    result = folder / "updated"

    def time_command(*words: object) -> float:
        command = [*NEXTLIKE, *map(str, words), "--seed", str(seed)]
        return time_call(lambda: subprocess.run(command, check=True, capture_output=True))

    nextlike.fit(folder / "most.csv", seed=seed, quiet=True, output=most)
    fitting = time_command("fit", folder / "all.csv", "-o", full)

    def precision(path: Path) -> float:
        return list_metrics(nextlike.load(path).recommend(week["user"].unique()), week)["precision@10"]

    def row(way: str, path: Path, seconds: float) -> dict[str, object]:
        metrics = {"seconds": seconds, "of the fit's time": seconds / fitting, "precision@10": precision(path)}
        return {"way": way} | metrics | {"of the fit's precision": metrics["precision@10"] / best}

    best = precision(full)
    yield row("fit on everything", full, fitting)
    yield row("no update", most, 0.0)
    yield row("update", result, time_command("update", most, last, "-o", result))
    yield row("update --no-train", result, time_command("update", most, last, "-o", result, "--no-train"))
    yield row("update, in process", result, time_call(lambda: nextlike.load(most).update(last, seed=seed).save(result)))


def drift(data: Path, folder: Path, seed: int) -> Iterator[dict[str, object]]:
    """A large log's counts after many small updates, against counting everything again. The network stays the same."""
    names = {"household_id": "user", "product_id": "item", "basket_id": "order", "transaction_timestamp": "time"}
    log = pd.read_csv(data / "complete-journey/transactions.csv.gz", usecols=list(names)).rename(columns=names)
    time_of_line = pd.to_datetime(log["time"])

    def select(start: pd.Timestamp, stop: pd.Timestamp) -> pd.DataFrame:
        return log[time_of_line.between(start, stop, inclusive="left")]

    first, last = UPDATE_DAYS[0], UPDATE_DAYS[-1]
    path = folder / f"grocer-{seed}"
    nextlike.fit(log[time_of_line < first], settings={"epochs": 1, "refit": 0}, seed=seed, quiet=True, output=path)
    week = select(last, last + pd.Timedelta(days=7))
    week = week[week["user"].isin(log["user"][time_of_line < first])]
    users = week["user"].unique()

    def row(way: str, exports: list[pd.DataFrame]) -> dict[str, object]:
        model = nextlike.load(path)
        began = time.process_time()
        for export in exports:
            model.update(export, train=False)
        seconds = (time.process_time() - began) / max(len(exports), 1)
        usual = list_metrics(model.recommend(users), week)["precision@10"]
        unseen = list_metrics(model.recommend(users, seen="exclude"), week)["precision@10"]
        return {"way": way, "CPU seconds an update": seconds, "precision@10": usual, "of new items": unseen}

    yield row("no update", [])
    yield row(f"{len(UPDATE_DAYS) - 1} updates", [select(*days) for days in pairwise(UPDATE_DAYS)])
    with patch.object(graph_changes, "MOST_CHANGED_SHARE", 0):
        yield row("one that counts everything", [select(first, last)])


def run_and_kill(work: Callable[[], object], wait: Callable[[Callable[[], bool]], None]) -> bool:
    """Run `work` in a fork, and kill it when `wait` returns. Returns whether it was still running."""
    child = os.fork()
    if child == 0:
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    wait(lambda: os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None)
    os.kill(child, signal.SIGKILL)
    ending = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert ending in (0, -signal.SIGKILL), "the work itself failed"
    return ending != 0


class Kills:
    """Kills `fit`, `update` and `save`, and counts what each kill leaves in the model file.

    Each starts from the old model, amid whatever the earlier kills left. Every second kill is timed for the write.
    """

    def __init__(self, folder: Path, seed: int) -> None:
        torch.set_num_threads(1)  # a pool of threads does not survive a fork
        self.rng = np.random.default_rng(seed)
        self.path = folder / "model"
        self.old = folder / "old"
        log, _ = demo_data(users=100, seed=seed)
        earlier, later = log[: len(log) // 2], log[len(log) // 2 :]

        def fit(rows: pd.DataFrame, **options: object) -> nextlike.Recommender:
            return nextlike.fit(rows, settings={"epochs": 2}, quiet=True, **options)

        def update() -> None:
            with nextlike.editing(self.path) as model:
                model.update(later)

        fit(earlier, output=self.old)
        other = fit(later)
        self.works = {"fit": lambda: fit(log, output=self.path), "update": update}
        self.works["save"] = lambda: other.save(self.path)
        self.writing = min(time_call(self.works["save"]) for _ in range(3))

    def rows(self) -> Iterator[dict[str, object]]:
        for (name, work), turns in zip(self.works.items(), np.array_split(range(KILLS), 3), strict=True):
            shutil.copy(self.old, self.path)
            old = self._answer()
            seconds = time_call(work)
            new = self._answer()
            counts = Counter(dict.fromkeys(("kills", "while writing", "old", "new", "damaged", "most leftovers"), 0))
            while counts["kills"] < len(turns):
                shutil.copy(self.old, self.path)
                before = self._leftovers()
                wait = self._at_the_write if counts["kills"] % 2 else self._at_random(seconds)
                if run_and_kill(work, wait):
                    model_left = {old: "old", new: "new"}.get(self._answer(), "damaged")
                    counts.update(["kills", model_left])
                    counts["while writing"] += bool(self._leftovers() - before)
                    counts["most leftovers"] = max(counts["most leftovers"], len(self._leftovers("data")))
            self.works["save"]()
            yield {"command": name, **counts, "leftovers after a save": len(self._leftovers("data"))}

    def _at_random(self, seconds: float) -> Callable[[object], None]:
        return lambda ended: time.sleep(self.rng.uniform(0, seconds))

    def _at_the_write(self, ended: Callable[[], bool]) -> None:
        before = self._leftovers()
        while not ended() and all("checkpoint" in each.name for each in self._leftovers() - before):
            time.sleep(1e-4)
        time.sleep(self.rng.uniform(0, self.writing))

    def _leftovers(self, holding: str = "") -> set[Path]:
        folders = set(self.path.parent.glob(f".*{SUFFIX}"))
        return {each for each in folders if not holding or set(os.listdir(each)) - {LOCK}}  # noqa: PTH208

    def _answer(self) -> str:
        try:
            return nextlike.load(self.path).recommend(all=True, k=1).round(3).to_csv()
        except nextlike.NextlikeError as error:
            return str(error)


if __name__ == "__main__":
    parser = make_parser(__doc__, ("retail", "drift", "kills"), seeds=1)
    args = parser.parse_args()
    logging.getLogger("nextlike").setLevel(logging.ERROR)
    with TemporaryDirectory() as scratch:
        if "retail" in args.parts:
            runs = (row for seed in range(args.seeds) for row in retail(args.data, Path(scratch), seed))
            show(f"The last {LAST_SHARE:.0%} of the retail log before {DAY}", runs, "way")
        if "drift" in args.parts:
            runs = (row for seed in range(args.seeds) for row in drift(args.data, Path(scratch), seed))
            show("Two weeks of the grocer's log", runs, "way")
        if "kills" in args.parts:
            show(f"{KILLS} kills", Kills(Path(scratch), 0).rows(), "command")
