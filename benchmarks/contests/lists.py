"""The top 10 for all users of Beauty, seen items masked. Longer training would make no list slower."""

import statistics
import timeit
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import corpora
import pandas as pd
from harness import collect_runs

import nextlike
from contests.opponents import ask_peer

SIZE = {"width": 64, "window": 50, "layers": 2, "heads": 2}


def rows(args: Namespace) -> Iterator[dict[str, Any]]:
    log = corpora.sequences(args.data, "beauty").sort_values(["user", "time"], kind="stable")
    theirs = ask_peer(args, "rectools_lists", "beauty", log=log, settings=pd.DataFrame([SIZE]))
    fastest = min(theirs, key=theirs.__getitem__)

    def row(name: str, seconds: float) -> dict[str, Any]:
        speed = log["user"].nunique() / seconds
        return {"case": name, "seconds": seconds, "users/s": speed, "times RecTools": theirs[fastest] / seconds}

    yield row(f"RecTools SASRec: {fastest}", theirs[fastest])
    for name in ("fatrec", "sasrec"):
        with TemporaryDirectory() as folder:
            file = Path(folder) / "model.nextlike"
            nextlike.fit(log, model=name, settings=SIZE | {"epochs": 1, "refit": 0}, output=file, quiet=True)
            model = nextlike.load(file)
            for case, whom in {"stored encodings": {"all": True}, "encoding a log": {"events": log}}.items():
                seconds = timeit.repeat(partial(model.recommend, k=10, seen="exclude", **whom), number=1, repeat=3)
                yield row(f"nextlike {name}: {case}", statistics.median(seconds))


def run(args: Namespace) -> dict[str, pd.DataFrame]:
    return {"The top 10 for all users of Beauty": collect_runs(rows(args))}
