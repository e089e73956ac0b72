"""ARFM beside CatBoost on Adult's own split. The seconds are those of one whole `fit` call on a frame."""

import time
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import corpora
import pandas as pd
from harness import collected, like_figures

from contests.opponents import answer_of
from nextlike import fit


def rows(asked: Namespace) -> Iterator[dict[str, Any]]:
    train, test = corpora.adult(asked.data, "data"), corpora.adult(asked.data, "test")
    liked = test.pop("income") == "high"

    def row(name: str, like: Any, seconds: float) -> dict[str, Any]:
        figures = like_figures(liked, like)
        return {"case": name, "auc": figures["auc"], "logloss": figures["logloss"], "seconds": seconds}

    for name, answer in answer_of(asked, "catboost_table", "adult", train=train, test=test).items():
        yield row(f"CatBoost, {name}", **answer)
    began = time.perf_counter()
    model = fit(train, model="arfm", label_col="income", like="high", quiet=True)
    seconds = time.perf_counter() - began
    yield row("nextlike arfm", model.predict(test)["like"], seconds)


def run(asked: Namespace) -> dict[str, pd.DataFrame]:
    return {"Adult": collected(rows(asked))}
