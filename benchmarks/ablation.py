"""The default model with one part taken out or added, on events that precede those that accuracy.py tests on.

python benchmarks/ablation.py ml-latest-small beauty lastfm retail [--seeds N] [--keep FOLDER]
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import corpora
import pandas as pd
from harness import describe_clear_gaps, make_parser, show

import nextlike

CHANGES = ("memory=false", "spectral_start=false", "filter=false", "layers=0", "gated=false", "projection=false")
LIKE_CHANGES = ("like_head=mlp", "alpha=0")
METRICS = ["ndcg@10", "auc"]


def retail(data: Path) -> pd.DataFrame:
    export = corpora.retail(data)
    return export[pd.to_datetime(export["InvoiceDate"]) < "2011-10-06"]


# Each log, and its split.
LOGS: dict[str, tuple[Callable[[Path], pd.DataFrame], str]] = {
    "ml-latest-small": (lambda data: corpora.split_last_rows(corpora.ml_small(data), 5)[0], "last:5"),
    "beauty": (lambda data: corpora.split_last_rows(corpora.sequences(data, "beauty"), 1)[0], "last:1"),
    "lastfm": (lambda data: corpora.split_last_rows(corpora.sequences(data, "lastfm"), 1)[0], "last:3"),
    "retail": (retail, "time:0.1"),
}


def rows(name: str, data: Path, seeds: int, keep: Path | None) -> Iterator[dict[str, Any]]:
    read, split = LOGS[name]
    log = read(data)
    output = None if keep is None else keep / f"{name}.csv"
    changes = CHANGES + LIKE_CHANGES if "rating" in log else CHANGES
    models = ["fatrec", *(f"fatrec:{change}" for change in changes)]
    result = nextlike.compare(log, models, seeds=seeds, split=split, output=output, quiet=True)
    for model, metrics in result.means.reindex(columns=[*METRICS, "seconds"]).astype(float).iterrows():
        clear = describe_clear_gaps(result.differences, model, "fatrec", METRICS)
        yield {"model": model, "against the default": clear, **metrics}


if __name__ == "__main__":
    parser = make_parser(__doc__, LOGS)
    parser.add_argument("--keep", type=Path, help="a folder for the runs, so that more seeds can be added later")
    args = parser.parse_args()
    for part in args.parts:
        show(part, rows(part, args.data, args.seeds, args.keep), ["model", "against the default"])
