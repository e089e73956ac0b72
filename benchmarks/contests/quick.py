"""The time to the ndcg@10 of implicit's tuned ALS and item-kNN, and of EASE, in process.

A peer's clock counts its last fit, on a ready matrix. Ours counts whole `fit` calls on a frame, with growing `minutes`.
"""

import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from unittest.mock import patch

import corpora
import pandas as pd
from harness import collect_runs, list_metrics

from contests import race
from contests.opponents import ask_peer
from nextlike import fit

Row = dict[str, Any]

EASE_RIDGES = {"ml-latest-small": 300, "beauty": 100, "lastfm": 100, "movielens-unordered": 300, "goodbooks": 50}
BUDGETS = (0.1, 1, 1.5, 2, 3, 4, 6, 8, 12, 16)  # seconds
WARM_UP_ROWS = 3_000


def read_frames(data: Path, name: str) -> dict[str, pd.DataFrame]:
    """The test, and the split of the history on which the peers choose their settings."""
    if name in race.SETTINGS:
        split = race.read_split(data, name)
        before, validation = corpora.split_last_rows(split.history, 1)
    else:
        log = corpora.ml_small(data) if name == "movielens-unordered" else corpora.goodbooks(data)
        train, test = corpora.split_random_fifth(log.rename(columns={"user_id": "user", "book_id": "item"}))
        split = race.Split(train, train, test)
        before, validation = corpora.split_random_fifth(train)
    frames = split._asdict() | {"before": before, "validation": validation}
    return {part: frame.drop(columns="rating", errors="ignore") for part, frame in frames.items()}


def run_budgets(frames: dict[str, pd.DataFrame], goal: float) -> Iterator[Row]:
    train, history, test = frames["train"], frames["history"], frames["test"]
    history = history[history["user"].isin(test["user"])]
    fit(train.head(WARM_UP_ROWS), minutes=1e-3, quiet=True)  # imports are no part of either side's time
    last_plan = None
    for seconds in BUDGETS:
        plan = fit(train, minutes=seconds / 60, quiet=True, dry_run=True)
        if (plan.settings, plan.effort) == last_plan:
            continue
        last_plan = plan.settings, plan.effort
        began = time.monotonic()
        fitted = fit(train, minutes=seconds / 60, quiet=True)
        took = time.monotonic() - began
        ndcg = list_metrics(fitted.recommend(events=history), test)["ndcg@10"]
        yield {"budget": float(seconds), "model": plan.model, "seconds": took, "ndcg@10": ndcg}
        if ndcg >= goal:
            return


def standings(args: Namespace) -> Iterator[Row]:
    """For each peer, our first fit that passes it; or else our last."""
    for name, ridge in EASE_RIDGES.items():
        frames = read_frames(args.data, name)
        peers = ask_peer(args, "implicit_race", f"quick-{name}", **frames, ease=pd.DataFrame({"ridge": [ridge]}))
        ours = list(run_budgets(frames, goal=max(peer["ndcg@10"] for peer in peers.values())))
        for kind, peer in peers.items():
            passed = [row for row in ours if row["ndcg@10"] >= peer["ndcg@10"]]
            theirs = {"log": name, "peer": kind, "its seconds": peer["seconds"], "its ndcg@10": peer["ndcg@10"]}
            if passed:
                yield theirs | passed[0] | {"our time over its": passed[0]["seconds"] / peer["seconds"]}
            else:
                yield theirs | ours[-1]


def run(args: Namespace) -> dict[str, pd.DataFrame]:
    # On one thread both sides go by CPU time, deadlines included, so a busy machine changes nothing.
    with patch("time.monotonic", time.process_time) if args.threads == 1 else nullcontext():
        return {"Time to pass the quickest peers": collect_runs(standings(args))}
