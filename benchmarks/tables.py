"""ARFM and its baselines on tables.

python benchmarks/tables.py default throughput paper ablation [--movielens FOLDER] [--peers FOLDER]

`--movielens` names a folder in MovieLens 1M's format, which MovieLens 10M shares.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import corpora
import numpy as np
import pandas as pd
from environments import install_peer
from harness import like_metrics, make_parser, run_peer, show
from scipy.special import expit

import nextlike
from nextlike.api.callbacks import InternalCallback
from nextlike.api.learning import TrainingRun
from nextlike.api.plan import Plan
from nextlike.api.training_data import TrainingData
from nextlike.data.splits import TEST, TRAIN, VALIDATION
from nextlike.evaluation.predictions import like_logits
from nextlike.models import get_model_class
from nextlike.training.loop import Trainer

Rows = Iterator[dict[str, Any]]
ADULT = {"label_col": "income", "like": "high"}
PAPER_NETWORK = {"hidden": 512, "layers": 3, "width": 8}
AFM_NETWORK = {"hidden": 16, "width": 8}
# Log loss and accuracy in the paper's tables 1 and 2.
PUBLISHED = {
    "arfm-paper": {"adult": (0.3206, 0.8489), "ml-1m": (0.4177, 0.8386), "ml-10m": (0.4328, 0.8271)},
    "deep-crossing": {"adult": (0.3169, 0.8269), "ml-1m": (0.4503, 0.8163), "ml-10m": (0.4835, 0.8069)},
    "wide-deep": {"adult": (0.2650, 0.8450), "ml-1m": (0.3894, 0.8206), "ml-10m": (0.4511, 0.8118)},
    "deepfm": {"adult": (0.3295, 0.8495), "ml-1m": (0.4350, 0.8220), "ml-10m": (0.4570, 0.8115)},
    "afm": {"adult": (0.3327, 0.8427), "ml-1m": (0.4633, 0.8238), "ml-10m": (0.4649, 0.8157)},
}
# A wide hidden layer and no prior, so that each block has room to matter.
ABLATED = {"epochs": 3, "refit": 0, "hidden": 128, "shrinkage": 0, "decay": 0.2, "dropout": 0.1}
ABLATIONS = ({}, {"fm": False}, {"residual": False}, {"gate": False}, {"aging": "off"})


def split_80_20(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    tested = np.random.default_rng(1).random(len(rows)) < 0.2
    return rows[~tested], rows[tested]


def default(args: argparse.Namespace) -> Rows:
    ratings, features = corpora.ml_dat(args.data / args.movielens)
    train, test = split_80_20(ratings)
    for seed in range(args.seeds):
        model = nextlike.fit(train, model="arfm", like=">=3", seed=seed, quiet=True, **features)
        metrics = like_metrics(test["rating"] >= 3, model.predict(test)["like"])
        always = (test["rating"] >= 3).mean()
        yield {"case": "arfm"} | metrics | {"always yes": always, "seconds": model.evaluation["seconds"]["total"]}


def throughput(args: argparse.Namespace) -> Rows:
    """DeepFM on Adult: 14 fields of width 8, layers of 512, 256 and 128, batches of 256."""
    rows = corpora.adult(args.data, "data")
    settings = PAPER_NETWORK | {"batch": 256, "epochs": 5, "patience": 5, "dropout": 0, "refit": 0}
    for seed in range(args.seeds):
        model = nextlike.fit(rows, model="deepfm", settings=settings, seed=seed, quiet=True, **ADULT)
        yield {"case": "nextlike", "rows/s": float(model.inspect()["training"]["targets_per_second"])}
        yield {"case": "DeepCTR-Torch"} | run_peer(install_peer("deepctr", args.peers), "deepctr_deepfm", rows=rows)


def paper(args: argparse.Namespace) -> Rows:
    """The paper's five models, trained on 80% for a fixed number of epochs and tested after each."""
    census = pd.concat([corpora.adult(args.data, "data"), corpora.adult(args.data, "test")])
    ratings, features = corpora.ml_dat(args.data / args.movielens)
    trials = {
        "adult": (census, ADULT, {"batch": 128, "epochs": 15, "rate": 1e-3}),
        "ml-1m" if len(ratings) < 2e6 else "ml-10m": (
            ratings,
            {"like": ">=3", **features},
            {"batch": args.batch, "epochs": args.epochs, "rate": 1e-3 * (args.batch / 128) ** 0.5},
        ),
    }
    for data_name, (rows, options, schedule) in trials.items():
        for name, published in PUBLISHED.items():
            network = AFM_NETWORK if name == "afm" else PAPER_NETWORK
            settings = schedule | network | {"dropout": 0, "shrinkage": 0}
            plan = nextlike.fit(
                rows, model=name, split="random:0.2", settings=settings, dry_run=True, quiet=True, **options
            )
            theirs = dict(zip(("paper's logloss", "paper's accuracy"), published[data_name], strict=True))
            for epoch, metrics in enumerate(score_each_epoch(plan), start=1):
                yield {"case": f"{data_name}, {name}, epoch {epoch}"} | metrics | theirs


class ScoreOnTest(InternalCallback):
    """Scores the averaged weights on the plan's test events after each epoch."""

    def __init__(self, plan: Plan) -> None:
        problem = plan.problem
        self.data = TrainingData.of(problem, problem.up_to(plan.part, VALIDATION), get_model_class(plan.model))
        self.test = plan.make_test()
        self.epochs: list[dict[str, float]] = []

    def on_resumable(self, trainer: Trainer) -> None:
        if trainer.curve.into_epoch:
            return
        liked = pd.Series(self.test.labelled.label > 0)
        like = expit(like_logits(self.data.ranker(trainer.average), self.test))
        metrics = like_metrics(liked, like)
        del metrics["ece"]
        self.epochs.append(metrics | {"always yes": liked.mean(), "training seconds": trainer.curve.seconds})


def score_each_epoch(plan: Plan) -> list[dict[str, float]]:
    scorer = ScoreOnTest(plan)
    part = np.where(plan.part == TEST, TEST, TRAIN)  # nothing validates, so every epoch runs
    TrainingRun(replace(plan, part=part), callbacks=[scorer], validation_only=True).run()
    return scorer.epochs


def ablation(args: argparse.Namespace) -> Rows:
    """Tail items are all but the most rated fifth; new users are the least active fifth."""
    ratings, features = corpora.ml_dat(args.data / args.movielens)
    train, test = split_80_20(ratings)
    items = train["item"].value_counts()
    users = train["user"].value_counts()
    groups = {
        "all": test.index,
        "tail items": test.index[~test["item"].isin(items.index[items > items.quantile(0.8)])],
        "new users": test.index[~test["user"].isin(users.index[users > users.quantile(0.2)])],
    }
    for seed in range(args.seeds):
        for switch in ABLATIONS:
            settings = ABLATED | switch
            model = nextlike.fit(train, model="arfm", like=">=3", settings=settings, seed=seed, quiet=True, **features)
            like = model.predict(test)["like"]
            row = {"case": "".join(f"no {name}" for name in switch) or "arfm"}
            for group, rows in groups.items():
                metrics = like_metrics(test["rating"][rows] >= 3, like[rows])
                row |= {f"{group} {metric}": metrics[metric] for metric in ("logloss", "auc")}
            yield row


PARTS = {part.__name__: part for part in (default, throughput, paper, ablation)}

if __name__ == "__main__":
    parser = make_parser(__doc__, PARTS)
    parser.add_argument("--movielens", type=Path, default=Path("ml-1m"))
    parser.add_argument("--batch", type=int, default=2048, help="for MovieLens in the paper's comparison; it used 128")
    parser.add_argument("--epochs", type=int, default=5, help="likewise; it used 15")
    args = parser.parse_args()
    for part in args.parts:
        show(part, PARTS[part](args), "case")
