"""What the benchmarks share: arguments, metrics computed outside nextlike, and tables."""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score

Metrics = dict[str, float]

CUTOFF = 10
CALIBRATION_BINS = 10
NEXTLIKE = [sys.executable, "-m", "nextlike"]
# A child's peak memory starts at its parent's, so the parent must be a small process and not this one.
LAUNCHER = """
import os, subprocess, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - began, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
sys.exit(status != 0)
"""


def make_parser(description: str | None, parts: Iterable[str], seeds: int = 3) -> argparse.ArgumentParser:
    """Return a parser for a script that runs one or more of its `parts`, each with several seeds."""
    parser = argparse.ArgumentParser(description=description, allow_abbrev=False)
    parser.add_argument("parts", nargs="+", choices=list(parts))
    parser.add_argument("--seeds", type=int, default=seeds, help="run seeds 0, 1, ... below this")
    add_folders(parser)
    return parser


def add_folders(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, default=Path("data"), help="the folder of data sets")
    parser.add_argument("--peers", type=Path, default=Path(".peers"), help="where the peers are installed on first use")


def make_parser_of_optional_parts(description: str | None, parts: Iterable[str]) -> argparse.ArgumentParser:
    """Return a parser for a script that runs all its `parts`, unless some are named."""
    known = list(parts)

    def part(name: str) -> str:  # before Python 3.12, `choices` refuses an empty list
        if name not in known:
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(known)}")
        return name

    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", type=part, default=known, help=f"{', '.join(known)}; all by default")
    return parser


def run_peer(python: Path, script: str, **frames: pd.DataFrame) -> dict[str, Any]:
    """Run peers/SCRIPT.py on these frames, in the peer's own environment. Its last line of output is JSON."""
    with TemporaryDirectory() as folder:
        for name, frame in frames.items():
            frame.to_csv(Path(folder) / f"{name}.csv", index=False)
        output = subprocess.check_output([python, Path(__file__).resolve().parent / f"peers/{script}.py"], cwd=folder)
    return json.loads(output.splitlines()[-1])


def time_process(*command: object) -> tuple[float, float]:
    """Run a command. Returns its seconds, and its peak resident megabytes, which count the pages of mapped files."""
    words = list(map(str, command))
    done = subprocess.run([sys.executable, "-c", LAUNCHER, *words], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{done.stderr}")
    seconds, peak = map(float, done.stdout.split())
    return seconds, peak


def list_metrics(lists: pd.DataFrame, held_out: pd.DataFrame, k: int = CUTOFF) -> Metrics:
    """Score lists of k against the held-out events. The metrics are means over the users of those events."""
    wanted_by_user = held_out.astype({"user": str, "item": str}).groupby("user")["item"].agg(set)
    list_by_user = lists.astype({"user": str, "item": str}).groupby("user")["item"].agg(list)
    hits = np.zeros((len(wanted_by_user), k))
    for row, (user, wanted) in enumerate(wanted_by_user.items()):
        for position, item in enumerate(list_by_user.get(user, [])):
            hits[row, position] = item in wanted
    discounts = 1 / np.log2(np.arange(k) + 2)
    ideal_dcg = discounts.cumsum()[wanted_by_user.map(len).clip(upper=k) - 1]
    return {
        f"hr@{k}": hits.any(axis=1).mean(),
        f"ndcg@{k}": (hits @ discounts / ideal_dcg).mean(),
        f"precision@{k}": hits.mean(),
        f"recall@{k}": (hits.sum(axis=1) / wanted_by_user.map(len)).mean(),
        f"mrr@{k}": (hits / np.arange(1, k + 1)).max(axis=1).mean(),
        "distinct": lists["item"].nunique(),
    }


def like_metrics(liked: pd.Series, like: pd.Series) -> Metrics:
    """Score the probabilities `like` against the outcomes `liked`."""
    outcome = liked.to_numpy()
    probability = np.asarray(like, float)
    bins = np.minimum(probability * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    error_by_bin = pd.Series(probability - outcome).groupby(bins).sum()
    return {
        "auc": roc_auc_score(outcome, probability),
        "logloss": log_loss(outcome, probability),
        "accuracy": accuracy_score(outcome, probability > 0.5),
        "ece": error_by_bin.abs().sum() / len(outcome),
    }


def describe_clear_gaps(differences: pd.DataFrame, model: object, against: str, metrics: Iterable[str]) -> str:
    """List the metrics in which a comparison tells a model from another, such as "auc worse"."""
    rows = differences[(differences["model"] == model) & (differences["against"] == against)]
    verdicts = rows.set_index("figure")["verdict"]
    clear = [metric for metric in metrics if verdicts.get(metric, "unclear") != "unclear"]
    return ", ".join(f"{metric} {verdicts[metric]}" for metric in clear)


def show(title: str, rows: Iterable[Mapping[str, object]], by: str | list[str]) -> None:
    """Print each run as it ends, then the means as a Markdown table."""
    means = collect_runs(rows).groupby(by, sort=False).mean().reset_index()
    print(f"\n{title}\n\n{to_markdown(means)}", flush=True)


def collect_runs(rows: Iterable[Mapping[str, object]]) -> pd.DataFrame:
    """Print each run as it ends, and return them all as a frame."""
    runs = []
    for row in rows:
        runs.append(row)
        print(" ".join(f"{name}={_format_cell(value)}" for name, value in row.items()), flush=True)
    return pd.DataFrame(runs)


def to_markdown(table: pd.DataFrame) -> str:
    lines = [list(table), ["---"] * table.shape[1]]
    lines += [[_format_cell(value) for value in row] for row in table.to_numpy()]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _format_cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    if np.isnan(value):
        return ""
    if abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{value:.1f}" if value > 2 else f"{value:.4f}"
