"""What each signal and the learned ranker add, on events that precede those that accuracy.py tests on.

python benchmarks/signals.py LOG...

The network is trained once. Each variant fits its own blend and ranker, and is scored on `fit`'s own test part.
"""

import copy
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import corpora
import numpy as np
import pandas as pd
import torch
from harness import make_parser, show

import nextlike
from nextlike.api.learning import TrainingRun
from nextlike.api.list_fitting import ListFitting, find_newest_time
from nextlike.api.training_data import TrainingData, choose_signals
from nextlike.data.splits import TRAIN, VALIDATION
from nextlike.evaluation.evaluate import evaluate_model

Log = tuple[pd.DataFrame, dict[str, Any]]  # with options of `fit`


def reviews(data: Path, *, dated: bool) -> Log:
    log, items = corpora.reviews(data, "amazon-beauty", dated=dated)
    return corpora.split_last_rows(log, 2)[0], {"item_features": items}


def unordered(data: Path) -> Log:
    pairs = corpora.ml_small(data)[["user", "item"]]
    return pairs[np.random.default_rng(0).random(len(pairs)) >= 0.2], {}


def tafeng(data: Path) -> Log:
    return corpora.tafeng(data)[0], {}


def taobao(data: Path) -> Log:
    log = corpora.taobao(data)
    early = log[log["time"] < log["time"].quantile(0.75)]
    return early.drop(columns="category"), {"item_features": log.drop_duplicates("item")[["item", "category"]]}


LOGS: dict[str, Callable[[Path], Log]] = {
    "beauty-text": lambda data: reviews(data, dated=False),
    "beauty-dated": lambda data: reviews(data, dated=True),
    "movielens": lambda data: (corpora.split_last_rows(corpora.ml_small(data), 5)[0], {"like": ">=3.5"}),
    "movielens-unordered": unordered,
    "yoochoose": lambda data: (corpora.sessions(data, "yoochoose")[0], {}),
    "tafeng": tafeng,
    "taobao": taobao,
}


def rows(log: pd.DataFrame, options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    plan = nextlike.fit(log, dry_run=True, quiet=True, **options)
    network = TrainingRun(plan, validation_only=True).run().ranker.model
    problem, kind = plan.problem, type(network)
    kinds = choose_signals(kind, plan.settings, problem.sizes)
    training, known = (
        TrainingData.of(problem, problem.up_to(plan.part, part), kind, signal_kinds=kinds)
        for part in (TRAIN, VALIDATION)
    )
    tested_network = copy.deepcopy(network)
    known.show(tested_network, np.random.default_rng(0))
    newest = find_newest_time(known)
    test = plan.make_test() if newest is None else plan.make_test().asked_before_targets(newest)

    def score_users(without: str) -> np.ndarray:
        def leave_out(data: TrainingData) -> TrainingData:
            return data._replace(signals={name: signal for name, signal in data.signals.items() if name != without})

        torch.manual_seed(0)
        fitting = ListFitting(plan, network)
        fitting.fit_on_validation(leave_out(training), plan.effort)
        if without == "ranker":
            fitting.blend.ranker = None
        return evaluate_model(leave_out(known).ranker(tested_network, fitting.blend), test, likes=False).ndcg

    default = score_users(without="nothing")
    yield {"without": "nothing", "ndcg@10": default.mean(), "change %": 0.0, "95% interval": 0.0}
    # A blend needs the repeats, and the buyers serve other questions than the next item.
    for name in ("ranker", *(name for name in training.signals if name not in ("repeats", "buyers"))):
        ndcg = score_users(without=name)
        change = 100 * (ndcg - default) / default.mean()
        interval = 1.96 * change.std() / len(change) ** 0.5
        yield {"without": name, "ndcg@10": ndcg.mean(), "change %": change.mean(), "95% interval": interval}


if __name__ == "__main__":
    args = make_parser(__doc__, LOGS).parse_args()
    for part in args.parts:
        show(part, rows(*LOGS[part](args.data)), "without")
