"""A whole epoch on a large generated log and an update of its model, a step against the machine's peak, and torchrun.

python benchmarks/scale.py 10m 100m peak processes shares

A log is written to the data folder on first use. `100m` needs about 30 GB of disk.
"""

import socket
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import corpora
import numpy as np
import pandas as pd
import torch
from generated import write_log
from harness import NEXTLIKE, list_metrics, make_parser, show, time_process

import nextlike

Rows = Iterator[dict[str, Any]]
TIMED_REQUESTS = 100
TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]
NEW_EVENTS = 50_000
ONE_EPOCH = ["--set=epochs=1", "--set=refit=0"]
SHAPE = ("width", "layers", "window", "batch", "negatives")


def generate_log(data: Path, name: str, events: int, items: int) -> Path:
    """Return the path of a generated log, and write it if it is not there yet."""
    path = data / f"gen-{name}.csv"
    if not path.exists():
        partial_path = path.with_suffix(".partial")
        write_log(partial_path, events, items)
        partial_path.rename(path)
    return path


def generate_split_log(data: Path, name: str, events: int, items: int) -> tuple[Path, Path]:
    """Return the paths of a generated log of so many events, and of the `NEW_EVENTS` that follow it."""
    stored, later = data / f"gen-{name}-stored.csv", data / f"gen-{name}-later.csv"
    if not stored.exists():
        whole = generate_log(data, f"{name}-whole", events + NEW_EVENTS, items)
        with whole.open("r+b") as file:
            header = file.readline()
            end = len(header) + sum(map(len, islice(file, events)))
            later.write_bytes(header + file.read())
            file.truncate(end)
        whole.rename(stored)
    return stored, later


def measure_changes(model: Path, later: Path, fit_seconds: float) -> Rows:
    """Run `update` and `forget`, beside a process that only loads the model and makes one list."""
    user = later.read_text().splitlines()[1].split(",")[0]
    commands = {
        "one list": ["recommend", model, "--user", user],
        f"update with {NEW_EVENTS:,} events": ["update", model, later],
        "forget one user": ["forget", model, "--user", user],
    }
    for case, words in commands.items():
        seconds, peak = time_process(*NEXTLIKE, *words)
        yield {"case": case, "seconds": seconds, "of the fit's": seconds / fit_seconds, "peak MB": peak}


def measure_fit(log: Path, model: Path, *options: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Run `nextlike fit`. Returns the measurements of the process and of its model, and the model's settings."""
    seconds, peak = time_process(*NEXTLIKE, "fit", log, "-o", model, *options)
    began = time.perf_counter()
    loaded = nextlike.load(model)
    load_seconds = time.perf_counter() - began
    facts = loaded.inspect()
    with log.open() as lines:
        users = [line.split(",")[0] for line in islice(lines, 1, 1 + TIMED_REQUESTS)]
    waits = []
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
        "load, s": load_seconds,
        "top 10, ms": 1000 * float(np.median(waits)),
    }, facts["settings"]


def large(name: str, events: int, items: int, options: list[str], args: Namespace, model: Path) -> Rows:
    log, later = generate_split_log(args.data, name, events, items)
    row, settings = measure_fit(log, model, *options)
    yield {"case": f"{events:,} events, {items:,} items"} | row
    yield from measure_changes(model, later, row["whole fit, s"])
    small = generate_log(args.data, "100k", 100_000, 5_000)
    brief = ["--set=epochs=3", "--set=refit=0"]
    same_shape = [f"--set={key}={settings[key]}" for key in SHAPE]
    row, _ = measure_fit(small, model, *brief, *same_shape)
    yield {"case": "100,000 events, the same network"} | row
    row, _ = measure_fit(small, model, *brief)
    yield {"case": "100,000 events, its own defaults"} | row


def measure_peak_gflops(size: int = 2048) -> float:
    """Return the machine's best rate on one large matrix product."""
    matrix = torch.randn(size, size)
    product = torch.empty(size, size)
    times = []
    for _ in range(10):
        began = time.perf_counter()
        torch.mm(matrix, matrix, out=product)
        times.append(time.perf_counter() - began)
    return 2 * size**3 / min(times) / 1e9


def count_operations_per_event(log: pd.DataFrame, settings: dict[str, Any], learns_likes: bool) -> float:
    """Count the layers' matrix products from the settings: six operations for each multiplication."""
    steps_per_user = log.drop_duplicates(["user", "time"]).groupby("user").size()
    attended_steps = np.average(steps_per_user.clip(upper=settings["window"]), weights=steps_per_user) / 2
    width = settings["width"]
    attention_width = settings["heads"] * settings["head_width"]
    per_layer = 5 * width * attention_width + 3 * width**2 + 2 * attended_steps * attention_width
    per_step = settings["layers"] * per_layer + 2 * width**2 + settings["negatives"] * width
    like_head = 4 * width * 12 + 72 * (2 * 48 + 72) if learns_likes else 0
    return 6 * (per_step * steps_per_user.sum() / len(log) + like_head)


def peak(args: Namespace, _: Path) -> Rows:
    """Training's rate of operations against the machine's best."""
    best = measure_peak_gflops()
    logs = {"ml-latest-small": corpora.ml_small(args.data), "beauty": corpora.sequences(args.data, "beauty")}
    for name, log in logs.items():
        facts = nextlike.fit(log, settings={"epochs": 4, "refit": 0}, quiet=True).inspect()
        speed = float(facts["training"]["targets_per_second"])
        rate = count_operations_per_event(log, facts["settings"], "like" in facts["tasks"]) * speed / 1e9
        yield {"case": name, "targets/s": speed, "GFLOPS": rate, "peak GFLOPS": best, "share": rate / best}


def processes(args: Namespace, model: Path) -> Rows:
    """Beauty, with each user's last event held out."""
    train, test = corpora.split_last_rows(corpora.sequences(args.data, "beauty"), 1)
    log = model.with_suffix(".csv")
    train.to_csv(log, index=False)
    torchrun = [*TORCHRUN, "--standalone", "--nproc-per-node=2", "-m", "nextlike"]
    for seed in range(args.seeds):
        for case, command in {"one process": NEXTLIKE, "two processes": torchrun}.items():
            seconds, _ = time_process(*command, "fit", log, "-o", model, "--seed", seed)
            loaded = nextlike.load(model)
            speed = float(loaded.inspect()["training"]["targets_per_second"])
            ndcg = list_metrics(loaded.recommend(all=True), test)["ndcg@10"]
            yield {"case": case, "ndcg@10": ndcg, "targets/s": speed, "whole fit, s": seconds}


def shares(args: Namespace, model: Path) -> Rows:
    """The peak memory of each of two processes on 10 million events, as two machines on loopback."""
    log, _ = generate_split_log(args.data, "10m", 10_000_000, 200_000)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]

    def run_machine(rank: int) -> dict[str, Any]:
        place = ["--nnodes=2", f"--node-rank={rank}", "--master-addr=127.0.0.1", f"--master-port={port}"]
        seconds, peak = time_process(*TORCHRUN, *place, "-m", "nextlike", "fit", log, "-o", model, *ONE_EPOCH)
        return {"case": f"process {rank}", "whole fit, s": seconds, "peak MB": peak}

    with ThreadPoolExecutor(2) as pool:
        yield from pool.map(run_machine, range(2))


PARTS = {
    "10m": partial(large, "10m", 10_000_000, 200_000, ONE_EPOCH),
    "10m-in-4-minutes": partial(large, "10m", 10_000_000, 200_000, ["--minutes=4"]),
    "100m": partial(large, "100m", 100_000_000, 1_000_000, ONE_EPOCH),
    "peak": peak,
    "processes": processes,
    "shares": shares,
}

if __name__ == "__main__":
    args = make_parser(__doc__, PARTS, seeds=1).parse_args()
    with TemporaryDirectory() as folder:
        for part in args.parts:
            show(part, PARTS[part](args, Path(folder) / "model"), "case")
