"""What `update` costs and keeps beside a full fit, and what a kill leaves of the model file.

python benchmarks/updating.py retail kills [--seeds N] [--keep FOLDER]
"""

import logging
import os
import shutil
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import corpora
import numpy as np
import pandas as pd
import torch
from accuracy import NEXTLIKE
from harness import arguments, list_figures, show

import nextlike
from nextlike.api.demo import demo_data
from nextlike.sources.scratch import LOCK, SUFFIX

DAY, LAST_SHARE = "2011-10-06", 0.05
KILLS = 50


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def around_the_day(export: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The raw export before the day, oldest first, and what its customers buy in the next seven days."""
    days = (pd.to_datetime(export["InvoiceDate"]) - pd.Timestamp(DAY)).dt.days
    sale = (export["Quantity"].astype(float) > 0) & export["CustomerID"].notna()
    week = export[sale & days.between(0, 6) & export["CustomerID"].isin(export["CustomerID"][sale & (days < 0)])]
    before = export[days < 0].sort_values("InvoiceDate", kind="stable")
    return before, week.rename(columns={"CustomerID": "user", "StockCode": "item"})


def retail(data: Path, folder: Path, seed: int) -> Iterator[dict[str, object]]:
    export, week = around_the_day(corpora.retail(data))
    cut = round(len(export) * (1 - LAST_SHARE))
    for name, rows in (("all", export), ("most", export[:cut]), ("last", export[cut:])):
        rows.to_csv(folder / f"{name}.csv", index=False)
    full, most, last, result = folder / f"all-{seed}", folder / f"most-{seed}", folder / "last.csv", folder / "updated"

    def process(*words: object) -> float:
        command = [*NEXTLIKE, *map(str, words), "--seed", str(seed)]
        return timed(lambda: subprocess.run(command, check=True, capture_output=True))

    nextlike.fit(folder / "most.csv", seed=seed, quiet=True, output=most)
    fitting = process("fit", folder / "all.csv", "-o", full)

    def precision(path: Path) -> float:
        return list_figures(nextlike.load(path).recommend(week["user"].unique()), week)["precision@10"]

    def row(way: str, path: Path, seconds: float) -> dict[str, object]:
        figures = {"seconds": seconds, "of the fit's time": seconds / fitting, "precision@10": precision(path)}
        return {"way": way} | figures | {"of the fit's precision": figures["precision@10"] / best}

    best = precision(full)
    yield row("fit on everything", full, fitting)
    yield row("no update", most, 0.0)
    yield row("update", result, process("update", most, last, "-o", result))
    yield row("update --no-train", result, process("update", most, last, "-o", result, "--no-train"))
    yield row("update, in process", result, timed(lambda: nextlike.load(most).update(last, seed=seed).save(result)))


def killed(work: Callable[[], object], wait: Callable[[Callable[[], bool]], None]) -> bool:
    """Run `work` in a fork, and kill it when `wait` returns. Returns whether it was still running."""
    if not (child := os.fork()):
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
    """Each kill meets the old model in place, amid whatever the earlier kills left. Every second aims at the write."""

    def __init__(self, folder: Path, seed: int) -> None:
        torch.set_num_threads(1)  # a pool of threads does not survive a fork
        self.rng, self.path, self.old = np.random.default_rng(seed), folder / "model", folder / "old"
        log = demo_data(users=100, seed=seed)[0]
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
        self.writing = min(timed(self.works["save"]) for _ in range(3))

    def rows(self) -> Iterator[dict[str, object]]:
        for (name, work), turns in zip(self.works.items(), np.array_split(range(KILLS), 3), strict=True):
            shutil.copy(self.old, self.path)
            old = self._answer()
            seconds, new = timed(work), self._answer()
            counts = Counter(dict.fromkeys(("kills", "while writing", "old", "new", "damaged", "most leftovers"), 0))
            while counts["kills"] < len(turns):
                shutil.copy(self.old, self.path)
                before = self._leftovers()
                if killed(work, self._at_the_write if counts["kills"] % 2 else self._at_random(seconds)):
                    counts.update(["kills", {old: "old", new: "new"}.get(self._answer(), "damaged")])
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
    parser = arguments(__doc__, ("retail", "kills"), seeds=1)
    asked = parser.parse_args()
    logging.getLogger("nextlike").setLevel(logging.ERROR)
    with TemporaryDirectory() as scratch:
        if "retail" in asked.parts:
            runs = (row for seed in range(asked.seeds) for row in retail(asked.data, Path(scratch), seed))
            show(f"The last {LAST_SHARE:.0%} of the retail log before {DAY}", runs, "way")
        if "kills" in asked.parts:
            show(f"{KILLS} kills", Kills(Path(scratch), 0).rows(), "command")
