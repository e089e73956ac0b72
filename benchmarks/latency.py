"""One request's CPU time on one thread: beside implicit's ALS, and as the catalogue grows; and the index's recall.

python benchmarks/latency.py peer catalogues recall [--models FOLDER]

Each request counts with the quickest of three rounds, and a figure is the median request's.
"""

import copy
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import corpora
import numpy as np
import pandas as pd
import torch
from environments import install_peer
from harness import make_parser, run_peer, show
from scale import generate_log

import nextlike

Rows = Iterator[dict[str, Any]]
Requests = list[Callable[[nextlike.Recommender], pd.DataFrame]]
REQUESTS = 150
ROUNDS = 3
HISTORY = 20
BRIEF = {"epochs": 1, "refit": 0}
CATALOGUES = {  # the events, the items that they are drawn from, and the options of the fit
    "5k": (100_000, 5_000, {"settings": BRIEF | {"width": 96}}),
    "200k": (1_500_000, 230_000, {"settings": BRIEF}),
    "1m": (3_000_000, 1_400_000, {"settings": BRIEF, "split": "time:0.003"}),
}


def load_or_fit(path: Path, get_log: Callable[[], Any], **options: Any) -> nextlike.Recommender:
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        nextlike.fit(get_log(), quiet=True, **options).save(path)
    return nextlike.load(path)


def draw_users(model: nextlike.Recommender) -> list[Any]:
    users = model._preprocessor.users
    return list(users.ids(np.random.default_rng(0).permutation(np.arange(1, len(users)))[:REQUESTS]).tolist())


def make_requests(model: nextlike.Recommender) -> dict[str, Requests]:
    """Items are drawn by their popularity."""
    catalogue, rng = model.catalogue(), np.random.default_rng(0)
    items, shares = catalogue["item"].to_numpy(), catalogue["events"] / catalogue["events"].sum()
    histories = [list(dict.fromkeys(row)) for row in rng.choice(items, (REQUESTS, HISTORY), p=shares).tolist()]
    rated = [[{"item": item, "rating": int(rng.integers(1, 6))} for item in history] for history in histories]
    timed = [[entry | {"time": 1_700_000_000 + 60 * step} for step, entry in enumerate(each)] for each in rated]
    recommend = nextlike.Recommender.recommend
    return {
        "stored user": [partial(recommend, users=[user]) for user in draw_users(model)],
        "history of ids": [partial(recommend, history=history) for history in histories],
        "with ratings": [partial(recommend, history=history) for history in rated],
        "with ratings and times": [partial(recommend, history=history) for history in timed],
        "cart": [partial(recommend, cart=history[:3]) for history in histories],
        "similar": [partial(nextlike.Recommender.similar, items=history[:1]) for history in histories],
    }


def time_requests(model: nextlike.Recommender, requests: Requests) -> list[float]:
    seconds = []
    for request in requests:
        began = time.thread_time()
        request(model)
        seconds.append(time.thread_time() - began)
    return seconds


def time_in_turn(cases: dict[Any, Callable[[], list[float]]]) -> dict[Any, float]:
    """Each case's milliseconds. The cases take turns, so that a busy spell slows all alike."""
    torch.set_num_threads(1)
    rounds = [{name: run() for name, run in cases.items()} for _ in range(ROUNDS)]
    return {name: 1000 * float(np.median(np.min([each[name] for each in rounds], axis=0))) for name in cases}


def without_index(model: nextlike.Recommender) -> nextlike.Recommender:
    exact = copy.copy(model)
    exact._ranker = replace(model._ranker, clusters=None)
    return exact


def compare_with_exact(
    model: nextlike.Recommender, exact: nextlike.Recommender, requests: Requests
) -> dict[str, float]:
    """The share of the exact lists' items that are listed, and how far their scores are off."""
    pairs = pd.concat(request(exact).merge(request(model), how="left", on="item") for request in requests)
    errors = (pairs["score_x"] - pairs["score_y"]).abs()
    return {"recall": errors.notna().mean(), "median error": errors.median(), "p99 error": errors.quantile(0.99)}


def peer(args: Namespace) -> Rows:
    log, films = corpora.ml_small(args.data), args.data / "ml-latest-small/movies.csv"
    model = load_or_fit(args.models / "ml.nextlike", lambda: log, item_features=films)
    frames = {
        "users": pd.DataFrame({"user": draw_users(model)}),
        "settings": pd.DataFrame([model.inspect()["settings"]]),
    }
    python = install_peer("implicit", args.peers)
    cases = {"implicit's ALS": lambda: run_peer(python, "implicit_latency", log=log, **frames)["seconds"]}
    cases |= {name: partial(time_requests, model, requests) for name, requests in make_requests(model).items()}
    times = time_in_turn(cases)
    for name, milliseconds in times.items():
        yield {
            "case": name,
            "microseconds": 1000 * milliseconds,
            "times ALS": milliseconds / times["implicit's ALS"],
            "times a stored user": milliseconds / times["stored user"],
        }


def catalogues(args: Namespace) -> Rows:
    cases, accuracy = {}, {}
    for size, (events, items, options) in CATALOGUES.items():
        get_log = partial(generate_log, args.data, f"{size}-items", events, items)
        model = load_or_fit(args.models / f"{size}.nextlike", get_log, **options)
        exact, requests = without_index(model), make_requests(model)
        for name in ("stored user", "cart", "similar"):
            accuracy[size, name] = compare_with_exact(model, exact, requests[name])
            cases[size, name, "index"] = partial(time_requests, model, requests[name])
            cases[size, name, "exact"] = partial(time_requests, exact, requests[name][:20])
    times = time_in_turn(cases)
    for (size, name), figures in accuracy.items():
        yield {
            "case": f"{name}, {size}",
            "microseconds": 1000 * times[size, name, "index"],
            "times 5k": times[size, name, "index"] / times["5k", name, "index"],
            "exact": 1000 * times[size, name, "exact"],
        } | figures


def recall(args: Namespace) -> Rows:
    """Diginetica has 43,000 items, which would get no index by default."""
    settings = {"epochs": 2, "refit": 0, "index_from": 1000}
    log = args.data / "sessions/diginetica-train.csv.gz"
    model = load_or_fit(args.models / "diginetica.nextlike", lambda: log, settings=settings)
    exact, requests = without_index(model), make_requests(model)
    for name in ("stored user", "cart", "similar"):
        yield {"case": name} | compare_with_exact(model, exact, requests[name])


PARTS = {"peer": peer, "catalogues": catalogues, "recall": recall}

if __name__ == "__main__":
    parser = make_parser(__doc__, PARTS, seeds=1)
    parser.add_argument("--models", type=Path, default=Path(".models"), help="where fitted models are kept")
    args = parser.parse_args()
    for part in args.parts:
        show(part, PARTS[part](args), "case")
