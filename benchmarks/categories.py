"""The default table model beside LightGBM and CatBoost, on tables of many-valued categories.

python benchmarks/categories.py movielens amazon frappe taobao books trivago [--seeds N] [--peers FOLDER]

All three train on 70% of the rows, stop early on 10%, refit on both, and are tested on the other 20%.
Seconds are those of the CPU. Set OMP_NUM_THREADS=1 to compare them.
"""

import argparse
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from category_tables import TABLES
from environments import install_peer
from harness import like_metrics, make_parser, run_peer, show

import nextlike

PEERS = ("LightGBM", "CatBoost")


def split_rows(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    draw = np.random.default_rng(1).random(len(table))
    return {"train": table[draw >= 0.3], "valid": table[(draw >= 0.2) & (draw < 0.3)], "test": table[draw < 0.2]}


def fit_nextlike(parts: dict[str, pd.DataFrame], seed: int) -> dict[str, Any]:
    """Answer as a peer's script does."""
    began = time.process_time()
    model = nextlike.fit(parts["train"], valid=parts["valid"], model="arfm", label_col="liked", seed=seed, quiet=True)
    seconds = time.process_time() - began
    return {"like": model.predict(parts["test"].drop(columns="liked"))["like"], "seconds": seconds}


def compare(name: str, args: argparse.Namespace) -> Iterator[dict[str, Any]]:
    parts = split_rows(TABLES[name](args.data))

    def make_row(method: str, answer: dict[str, Any]) -> dict[str, Any]:
        metrics = like_metrics(parts["test"]["liked"] > 0, answer["like"])
        return {"method": method, "auc": metrics["auc"], "logloss": metrics["logloss"], "seconds": answer["seconds"]}

    for seed in range(args.seeds):
        yield make_row("nextlike", fit_nextlike(parts, seed))
    for peer in PEERS:
        python = install_peer(peer.lower(), args.peers)
        yield make_row(peer, run_peer(python, f"{peer.lower()}_categories", **parts))


if __name__ == "__main__":
    args = make_parser(__doc__, TABLES).parse_args()
    for name in args.parts:
        show(name, compare(name, args), "method")
