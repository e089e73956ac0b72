"""What the benchmarks share: arguments, figures computed outside nextlike, and tables."""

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
from sklearn import metrics

Metrics = dict[str, float]

NEXTLIKE = [sys.executable, "-m", "nextlike"]
# A child's peak memory starts at its parent's, so the parent must be a small process and not this one.
LAUNCHER = """
import os, subprocess, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - began, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
sys.exit(status != 0)
"""


def arguments(description: str | None, parts: Iterable[str], seeds: int = 3) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, allow_abbrev=False)
    parser.add_argument("parts", nargs="+", choices=list(parts))
    parser.add_argument("--seeds", type=int, default=seeds, help="run seeds 0, 1, ... below this")
    add_folders(parser)
    return parser


def add_folders(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, default=Path("data"), help="the folder of data sets")
    parser.add_argument("--peers", type=Path, default=Path(".peers"), help="where the peers are installed on first use")


def some_or_all(description: str | None, parts: Iterable[str]) -> argparse.ArgumentParser:
    """A parser whose `parts` are all of them unless some are named."""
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


def timed_process(*command: object) -> tuple[float, float]:
    """Its seconds, and its peak resident megabytes, which count the pages of mapped files."""
    words = list(map(str, command))
    done = subprocess.run([sys.executable, "-c", LAUNCHER, *words], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{done.stderr}")
    seconds, peak = map(float, done.stdout.split())
    return seconds, peak


def list_figures(lists: pd.DataFrame, taken: pd.DataFrame) -> Metrics:
    """Means over the users of `taken`, for lists of ten."""
    wanted = taken.astype({"user": str, "item": str}).groupby("user")["item"].agg(set)
    listed = lists.astype({"user": str, "item": str}).groupby("user")["item"].agg(list)
    discount = 1 / np.log2(np.arange(2, 12))
    hits = np.zeros((len(wanted), 10))
    for row, (user, items) in enumerate(wanted.items()):
        hits[row, [place for place, item in enumerate(listed.get(user, [])) if item in items]] = 1
    best = discount.cumsum()[wanted.map(len).clip(upper=10) - 1]
    return {
        "hr@10": hits.any(axis=1).mean(),
        "ndcg@10": (hits @ discount / best).mean(),
        "precision@10": hits.mean(),
        "distinct": lists["item"].nunique(),
    }


def like_figures(liked: pd.Series, like: pd.Series) -> Metrics:
    yes, chance = liked.to_numpy(), np.asarray(like, float)
    by_bin = pd.Series(chance - yes).groupby(np.minimum(chance * 10, 9).astype(int)).sum()
    return {
        "auc": metrics.roc_auc_score(yes, chance),
        "logloss": metrics.log_loss(yes, chance),
        "accuracy": metrics.accuracy_score(yes, chance > 0.5),
        "ece": by_bin.abs().sum() / len(yes),
    }


def clear_gaps(differences: pd.DataFrame, model: object, against: str, figures: Iterable[str]) -> str:
    """Such as "auc worse": the figures in which a comparison tells a model from another."""
    own = differences[(differences["model"] == model) & (differences["against"] == against)]
    verdicts = own.set_index("figure")["verdict"]
    return ", ".join(f"{each} {verdicts[each]}" for each in figures if verdicts.get(each, "unclear") != "unclear")


def show(title: str, rows: Iterable[Mapping[str, object]], by: str | list[str]) -> None:
    """Print each run as it ends, then the means as a Markdown table."""
    means = collected(rows).groupby(by, sort=False).mean().reset_index()
    print(f"\n{title}\n\n{markdown(means)}", flush=True)


def collected(rows: Iterable[Mapping[str, object]]) -> pd.DataFrame:
    """The runs as a frame. Each is printed as it ends."""
    runs = []
    for row in rows:
        runs.append(row)
        print(" ".join(f"{name}={_cell(value)}" for name, value in row.items()), flush=True)
    return pd.DataFrame(runs)


def markdown(table: pd.DataFrame) -> str:
    lines = [list(table), ["---"] * table.shape[1], *([_cell(value) for value in row] for row in table.to_numpy())]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return "" if np.isnan(value) else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.{1 if value > 2 else 4}f}"
