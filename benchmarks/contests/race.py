"""The time to RecTools SASRec's best ndcg@10. Its clock counts training only; ours counts whole `fit` calls."""

import itertools
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import corpora
import pandas as pd
from harness import collect_runs, list_metrics

from contests import chart
from contests.opponents import ask_peer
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


def read_split(data: Path, name: str) -> Split:
    """Beauty and Last.fm as in the papers: the last event but one is history, and never a target."""
    if name == "ml-latest-small":
        history, test = corpora.split_last_rows(corpora.ml_small(data), 1)
        return Split(history, history, test)
    log = corpora.sequences(data, name)
    train, _ = corpora.split_last_rows(log, 2)
    history, test = corpora.split_last_rows(log, 1)
    return Split(train, history, test)


def rectools_curve(args: Namespace, name: str, split: Split) -> list[Row]:
    settings = pd.DataFrame([SETTINGS[name] | {"seconds": 60 * args.minutes}])
    curve = ask_peer(args, "rectools_race", name, **split._asdict(), settings=settings)["curve"]
    return [{"runner": RECTOOLS, "setting": f"epochs={point.pop('epochs')}"} | point for point in curve]


def implicit_points(args: Namespace, name: str, split: Split) -> list[Row]:
    before, validation = corpora.split_last_rows(split.history, 1)
    frames = split._asdict() | {"before": before, "validation": validation}
    points = ask_peer(args, "implicit_race", name, **frames)
    return [{"runner": f"implicit {kind}"} | point for kind, point in points.items()]


def run_nextlike(split: Split, runner: str, epochs: int | None) -> tuple[Row, dict[str, Any]]:
    model = "sasrec" if runner == SASREC else None
    settings = {"epochs": epochs} if epochs else {}
    began = time.perf_counter()
    fitted = fit(split.train, model=model, settings=settings, quiet=True)
    seconds = time.perf_counter() - began
    ndcg = list_metrics(fitted.recommend(events=split.history), split.test)["ndcg@10"]
    setting = f"epochs={epochs}" if epochs else "default"
    return {"runner": runner, "setting": setting, "seconds": seconds, "ndcg@10": ndcg}, fitted.inspect()


def run_doubling_epochs(split: Split, goal: Row) -> Iterator[Row]:
    """Run 1, 2, 4, ... epochs: the default model up to its own length, and SASRec until it reaches the goal."""
    plain, facts = run_nextlike(split, DEFAULT, None)
    for power in range((len(facts["training"]["losses"]) - 1).bit_length()):  # those shorter than the default
        yield run_nextlike(split, DEFAULT, 2**power)[0]
    yield plain
    for power in itertools.count():
        row, facts = run_nextlike(split, SASREC, 2**power)
        yield row
        stopped_early = len(facts["training"]["losses"]) < 2**power  # so more epochs would give the same run
        if row["ndcg@10"] >= goal["ndcg@10"] or stopped_early or row["seconds"] > goal["seconds"]:
            return


def find_best(points: list[Row]) -> Row:
    return max(points, key=lambda point: point["ndcg@10"])


def points(args: Namespace) -> Iterator[Row]:
    for name in args.logs:
        split = read_split(args.data, name)
        curve = rectools_curve(args, name, split)
        for row in itertools.chain(
            curve, implicit_points(args, name, split), run_doubling_epochs(split, find_best(curve))
        ):
            yield {"log": name} | row


def standings(all_points: pd.DataFrame) -> Iterator[Row]:
    """Each runner's first point that reaches RecTools' best; for one that never does, its best and no ratio."""
    for _, of_log in all_points.groupby("log", sort=False):
        goal = find_best(of_log[of_log["runner"] == RECTOOLS].to_dict("records"))
        for _, own in of_log.groupby("runner", sort=False):
            reached = own[own["ndcg@10"] >= goal["ndcg@10"]].to_dict("records")
            if reached:
                yield reached[0] | {"times sooner": goal["seconds"] / reached[0]["seconds"]}
            else:
                yield find_best(own.to_dict("records"))


def run(args: Namespace) -> dict[str, pd.DataFrame]:
    all_points = collect_runs(points(args))
    chart.draw(all_points, RECTOOLS, args.out / "race.svg")
    return {
        "Time to RecTools SASRec's best ndcg@10": pd.DataFrame(standings(all_points)),
        "Every run of nextlike": all_points[all_points["runner"].isin([DEFAULT, SASREC])],
    }
