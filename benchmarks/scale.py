"""Large generated logs, a step against the machine's peak, and two processes against one.

python benchmarks/scale.py 10m 100m peak processes

A log is written to the data folder on first use. `100m` needs about 25 GB of disk, and its fit is cut short.
"""

import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import corpora
import numpy as np
import torch
from generated import write_log
from harness import NEXTLIKE, arguments, list_figures, show, timed_process

import nextlike

Rows = Iterator[dict[str, Any]]
SHAPE = ("width", "layers", "window", "batch", "negatives")


def generated(data: Path, name: str, events: int, items: int) -> Path:
    if not (path := data / f"gen-{name}.csv").exists():
        write_log(partial_path := path.with_suffix(".partial"), events, items)
        partial_path.rename(path)
    return path


def fitted(log: Path, model: Path, *options: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The figures of one `nextlike fit` process and of its model, and the model's settings."""
    seconds, peak = timed_process(*NEXTLIKE, "fit", log, "-o", model, *options)
    began = time.perf_counter()
    loaded = nextlike.load(model)
    loading, facts, waits = time.perf_counter() - began, loaded.inspect(), []
    with log.open() as lines:
        users = [next(lines).split(",")[0] for _ in range(101)][1:]
    for user in users:
        began = time.perf_counter()
        loaded.recommend([user], k=10)
        waits.append(time.perf_counter() - began)
    return {
        "first step, s": facts["training"]["seconds_to_start"],
        "whole fit, s": seconds,
        "peak MB": peak,
        "targets/s": float(facts["training"]["targets_per_second"]),
        "ndcg@10": facts["test"]["ndcg@10"],
        "counter's": facts["baselines"]["counter"]["ndcg@10"],
        "file MB": model.stat().st_size / 2**20,
        "load, s": loading,
        "top 10, ms": 1000 * float(np.median(waits)),
    }, facts["settings"]


def large(name: str, events: int, items: int, options: str, asked: Namespace, model: Path) -> Rows:
    row, settings = fitted(generated(asked.data, name, events, items), model, *options.split())
    yield {"case": f"{events:,} events, {items:,} items"} | row
    small, brief = generated(asked.data, "100k", 100_000, 5_000), ["--set=epochs=3", "--set=refit=0"]
    same = [f"--set={key}={settings[key]}" for key in SHAPE]
    yield {"case": "100,000 events, the same network"} | fitted(small, model, *brief, *same)[0]
    yield {"case": "100,000 events, its own defaults"} | fitted(small, model, *brief)[0]


def peak(asked: Namespace, _: Path) -> Rows:
    """Operations are those of the layers' matrix products, counted from the settings: six for each multiplication."""
    matrix, product, times = torch.randn(2048, 2048), torch.empty(2048, 2048), []
    for _ in range(10):
        began = time.perf_counter()
        torch.mm(matrix, matrix, out=product)
        times.append(time.perf_counter() - began)
    best = 2 * 2048**3 / min(times) / 1e9
    logs = {"ml-latest-small": corpora.ml_small(asked.data), "beauty": corpora.sequences(asked.data, "beauty")}
    for name, log in logs.items():
        facts = nextlike.fit(log, settings={"epochs": 4, "refit": 0}, quiet=True).inspect()
        settings, speed = facts["settings"], float(facts["training"]["targets_per_second"])
        steps = log.drop_duplicates(["user", "time"]).groupby("user").size()
        reach = np.average(steps.clip(upper=settings["window"]), weights=steps) / 2
        width, heads = settings["width"], settings["heads"] * settings["head_width"]
        a_layer = 5 * width * heads + 3 * width**2 + 2 * reach * heads
        a_step = settings["layers"] * a_layer + 2 * width**2 + settings["negatives"] * width
        a_label = ("like" in facts["tasks"]) * (4 * width * 12 + 72 * (2 * 48 + 72))
        rate = 6 * (a_step * steps.sum() / len(log) + a_label) * speed / 1e9
        yield {"case": name, "targets/s": speed, "GFLOPS": rate, "peak GFLOPS": best, "share": rate / best}


def processes(asked: Namespace, model: Path) -> Rows:
    """Beauty, with each user's last event held out."""
    (train, test), log = corpora.last_rows(corpora.sequences(asked.data, "beauty"), 1), model.with_suffix(".csv")
    train.to_csv(log, index=False)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2", "-m", "nextlike"]
    for seed in range(asked.seeds):
        for case, command in {"one process": NEXTLIKE, "two processes": torchrun}.items():
            seconds, _ = timed_process(*command, "fit", log, "-o", model, "--seed", seed)
            loaded = nextlike.load(model)
            speed = float(loaded.inspect()["training"]["targets_per_second"])
            ndcg = list_figures(loaded.recommend(all=True), test)["ndcg@10"]
            yield {"case": case, "ndcg@10": ndcg, "targets/s": speed, "whole fit, s": seconds}


PARTS = {
    "10m": partial(large, "10m", 10_000_000, 200_000, "--set epochs=1 --set refit=0"),
    "100m": partial(large, "100m", 100_000_000, 1_000_000, "--minutes 6"),
    "peak": peak,
    "processes": processes,
}

if __name__ == "__main__":
    asked = arguments(__doc__, PARTS, seeds=1).parse_args()
    with TemporaryDirectory() as folder:
        for part in asked.parts:
            show(part, PARTS[part](asked, Path(folder) / "model"), "case")
