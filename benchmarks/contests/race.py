"""The time to RecTools SASRec's best ndcg@10. Its clock counts training only; ours counts whole `fit` calls."""

import itertools
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import corpora
import pandas as pd
from harness import collected, list_figures

from contests import chart
from contests.opponents import answer_of
from nextlike import fit

Row = dict[str, Any]

SETTINGS = {
    "ml-latest-small": {"session_max_len": 100, "batch_size": 32, "lr": 3e-3, "dropout_rate": 0.3},
    "beauty": {"session_max_len": 20, "batch_size": 128, "lr": 3e-3, "dropout_rate": 0.5},
    "lastfm": {"session_max_len": 50, "batch_size": 32, "lr": 3e-3, "dropout_rate": 0.5},
}
RECTOOLS, DEFAULT, SASREC = "RecTools SASRec", "nextlike", "nextlike sasrec"


class Split(NamedTuple):
    train: pd.DataFrame
    history: pd.DataFrame  # what the lists are made from
    test: pd.DataFrame


def split_of(data: Path, name: str) -> Split:
    """Beauty and Last.fm as in the papers: the last event but one is history, and never a target."""
    if name == "ml-latest-small":
        history, test = corpora.last_rows(corpora.ml_small(data), 1)
        return Split(history, history, test)
    log = corpora.sequences(data, name)
    return Split(corpora.last_rows(log, 2)[0], *corpora.last_rows(log, 1))


def rectools_curve(asked: Namespace, name: str, split: Split) -> list[Row]:
    settings = pd.DataFrame([SETTINGS[name] | {"seconds": 60 * asked.minutes}])
    curve = answer_of(asked, "rectools_race", name, **split._asdict(), settings=settings)["curve"]
    return [{"runner": RECTOOLS, "setting": f"epochs={point.pop('epochs')}"} | point for point in curve]


def implicit_points(asked: Namespace, name: str, split: Split) -> list[Row]:
    before, validation = corpora.last_rows(split.history, 1)
    frames = split._asdict() | {"before": before, "validation": validation}
    points = answer_of(asked, "implicit_race", name, **frames)
    return [{"runner": f"implicit {kind}"} | point for kind, point in points.items()]


def our_run(split: Split, runner: str, epochs: int | None) -> tuple[Row, dict[str, Any]]:
    model, settings = "sasrec" if runner == SASREC else None, {"epochs": epochs} if epochs else {}
    began = time.perf_counter()
    fitted = fit(split.train, model=model, settings=settings, quiet=True)
    seconds = time.perf_counter() - began
    ndcg = list_figures(fitted.recommend(events=split.history), split.test)["ndcg@10"]
    setting = f"epochs={epochs}" if epochs else "default"
    return {"runner": runner, "setting": setting, "seconds": seconds, "ndcg@10": ndcg}, fitted.inspect()


def our_ladders(split: Split, goal: Row) -> Iterator[Row]:
    plain, facts = our_run(split, DEFAULT, None)
    for rung in range((len(facts["training"]["losses"]) - 1).bit_length()):  # those shorter than the default
        yield our_run(split, DEFAULT, 2**rung)[0]
    yield plain
    for rung in itertools.count():
        row, facts = our_run(split, SASREC, 2**rung)
        yield row
        stopped_early = len(facts["training"]["losses"]) < 2**rung  # so a higher rung would be the same run
        if row["ndcg@10"] >= goal["ndcg@10"] or stopped_early or row["seconds"] > goal["seconds"]:
            return


def best_of(points: list[Row]) -> Row:
    return max(points, key=lambda point: point["ndcg@10"])


def points(asked: Namespace) -> Iterator[Row]:
    for name in asked.logs:
        split = split_of(asked.data, name)
        curve = rectools_curve(asked, name, split)
        for row in itertools.chain(curve, implicit_points(asked, name, split), our_ladders(split, best_of(curve))):
            yield {"log": name} | row


def standings(every: pd.DataFrame) -> Iterator[Row]:
    """Each runner's first point that reaches RecTools' best; for one that never does, its best and no ratio."""
    for _, of_log in every.groupby("log", sort=False):
        goal = best_of(of_log[of_log["runner"] == RECTOOLS].to_dict("records"))
        for _, own in of_log.groupby("runner", sort=False):
            if reached := own[own["ndcg@10"] >= goal["ndcg@10"]].to_dict("records"):
                yield reached[0] | {"times sooner": goal["seconds"] / reached[0]["seconds"]}
            else:
                yield best_of(own.to_dict("records"))


def run(asked: Namespace) -> dict[str, pd.DataFrame]:
    every = collected(points(asked))
    chart.draw(every, RECTOOLS, asked.out / "race.svg")
    return {
        "Time to RecTools SASRec's best ndcg@10": pd.DataFrame(standings(every)),
        "Every run of nextlike": every[every["runner"].isin([DEFAULT, SASREC])],
    }
