"""Training targets a second on ml-latest-small: the same model, width, depth, window, dropout and loss."""

import math
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import corpora
import pandas as pd
from environments import fetch_fuxictr_zoo
from harness import collect_runs

import nextlike
from contests.opponents import ask_peer

PEERS = {"rectools": "RecTools", "recbole": "RecBole", "deepctr": "DeepCTR-Torch", "fuxictr": "FuxiCTR"}
# More negatives than items make the softmax a full one.
NEXT_ITEM = {"width": 64, "window": 50, "dropout": 0.2, "negatives": 100_000, "scoring": "dot"}
# A candidate looks back within its window only, so a long window gives nearly all of them their whole span.
CLICK = {"width": 32, "window": 400, "dropout": 0}
# The peers are given this head, which is smaller than those of DIEN's and BST's papers.
SMALL_HEAD = {"mlp": "80-40", "activation": "relu"}
BST_BLOCK = {"layers": 1, "heads": 2, "head_width": 16, "norm_first": True, "readout": "all"}
MODELS = {
    "sasrec": (NEXT_ITEM | {"layers": 2, "heads": 2, "head_width": 32}, ["rectools", "recbole"]),
    "gru4rec": (NEXT_ITEM | {"layers": 1}, ["recbole"]),
    "din": (CLICK | {"span": 50}, ["deepctr", "fuxictr"]),
    "dien": (CLICK | SMALL_HEAD | {"span": 50}, ["deepctr", "fuxictr"]),
    "bst": (CLICK | SMALL_HEAD | BST_BLOCK | {"span": 20}, ["fuxictr"]),
}
OUR_BATCHES = (1024, 2048, 4096)


def read_events(args: Namespace, settings: dict[str, Any]) -> pd.DataFrame:
    """Each event has a time of its own, or nextlike would read several as one step. Only click models get labels."""
    log = corpora.ml_small(args.data).sort_values(["user", "time"], kind="stable")
    events = log[["user", "item"]].assign(time=range(10**9, 10**9 + len(log)))
    return events.assign(liked=(log["rating"] >= 3.5).astype(int)) if "span" in settings else events


def measure_our_speeds(log: pd.DataFrame, model: str, settings: dict[str, Any], seconds: float) -> dict[int, float]:
    def speed(batch: int, epochs: int) -> float:
        schedule = {"batch": batch, "epochs": epochs, "patience": epochs, "refit": 0, "id_dropout": 0}
        label = {"label_col": "liked"} if "liked" in log else {}
        fitted = nextlike.fit(log, model=model, settings=settings | schedule, split="last:1", quiet=True, **label)
        return fitted.inspect()["training"]["targets_per_second"]

    epochs = math.ceil(seconds * speed(OUR_BATCHES[0], 1) / len(log))  # this fit is also the warm-up
    return {batch: speed(batch, epochs) for batch in OUR_BATCHES}


def at_best_batch(model: str, library: str, speeds: dict[Any, float]) -> dict[str, Any]:
    batch = max(speeds, key=speeds.__getitem__)
    return {"model": model, "library": library, "best batch": batch, "targets/s": float(speeds[batch])}


def rows(args: Namespace) -> Iterator[dict[str, Any]]:
    for model in args.models:
        settings, peers = MODELS[model]
        log = read_events(args, settings)
        theirs = []
        for peer in peers:
            given = settings | {"model": model, "seconds": args.seconds}
            if peer == "fuxictr":
                given["zoo"] = (args.fuxictr_zoo or fetch_fuxictr_zoo(args.peers)).resolve()
            speeds = ask_peer(args, f"{peer}_throughput", model, log=log, settings=pd.DataFrame([given]))
            theirs += speeds.values()
            yield at_best_batch(model, PEERS[peer], speeds)
        ours = at_best_batch(model, "nextlike", measure_our_speeds(log, model, settings, args.seconds))
        yield ours | {"times the fastest peer": ours["targets/s"] / max(theirs)}


def run(args: Namespace) -> dict[str, pd.DataFrame]:
    return {"Training throughput on ml-latest-small": collect_runs(rows(args))}
