"""ARFM beside CatBoost on Adult's own split. The seconds are those of one whole `fit` call on a frame."""

import time
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import corpora
import pandas as pd
from harness import collect_runs, like_metrics

from contests.opponents import ask_peer
from nextlike import fit


def rows(args: Namespace) -> Iterator[dict[str, Any]]:
    train = corpora.adult(args.data, "data")
    test = corpora.adult(args.data, "test")
    liked = test.pop("income") == "high"

    def row(name: str, like: Any, seconds: float) -> dict[str, Any]:
        metrics = like_metrics(liked, like)
        return {"case": name, "auc": metrics["auc"], "logloss": metrics["logloss"], "seconds": seconds}

    for name, answer in ask_peer(args, "catboost_table", "adult", train=train, test=test).items():
        yield row(f"CatBoost, {name}", **answer)
    began = time.perf_counter()
    model = fit(train, model="arfm", label_col="income", like="high", quiet=True)
    seconds = time.perf_counter() - began
    yield row("nextlike arfm", model.predict(test)["like"], seconds)


def run(args: Namespace) -> dict[str, pd.DataFrame]:
    return {"Adult": collect_runs(rows(args))}
