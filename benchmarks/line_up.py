"""FAT-Rec's paper again: its table of models, its ablations and its sweeps, every run under the same cap on time.

python benchmarks/line_up.py table ablations sweeps [--on ml-latest-small goodbooks] [--seconds S]

`ablations` runs the paper's own model, whole and with blocks taken out. ablation.py does that for the default one.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import corpora
import numpy as np
import pandas as pd
from harness import describe_clear_gaps, make_parser, show

import nextlike

GOODBOOKS_READERS = 2_500  # of those with ten ratings or more: about as many events as ml-latest-small has
SWEEPS = {
    "batch": (256, 512, 1024, 2048, 4096),  # events; the paper's 64 to 1,024 are histories
    "layers": (1, 2, 3, 4, 5),
    "alpha": (0.1, 0.3, 0.5, 5, 20),
    "width": (16, 32, 64, 128, 256),
    "heads": (2, 3, 4, 5, 6),
}
# Precision, recall and accuracy in the paper's tables 2 to 4, on each of DATA_SETS.
TABLE = {
    "bst": ((0.6742, 0.7586, 0.6190), (0.6932, 0.7366, 0.6102)),
    "din": ((0.6839, 0.8333, 0.6370), (0.7026, 0.7219, 0.6010)),
    "dien": ((0.6120, 0.6167, 0.6156), (0.6969, 0.7142, 0.6002)),
    "gru4rec": ((0.6860, 0.7746, 0.6495), (0.7042, 0.7480, 0.6196)),
    "sasrec": ((0.6852, 0.7974, 0.6396), (0.7095, 0.7494, 0.6214)),
    "cl4srec": ((0.6883, 0.8629, 0.6547), (0.7195, 0.7536, 0.6238)),
    "duorec": ((0.6904, 0.8742, 0.6625), (0.7236, 0.7678, 0.6312)),
    "fatrec-paper": ((0.6918, 0.8779, 0.6694), (0.7265, 0.7754, 0.6371)),
}
ABLATIONS = {
    "fatrec-paper:like_weight=0": ((0.6667, 0.8188, 0.6356), ()),
    "fatrec-paper:alpha=0": ((0.6848, 0.7101, 0.6399), ()),
    "fatrec-paper:decoder_layers=0": ((0.6834, 0.7032, 0.6041), ()),
    "fatrec-paper:filter=false": ((0.6822, 0.6956, 0.5949), ()),
}
# Each part's models, the reference first, and the seconds that a run gets.
PARTS = {
    "table": (["fatrec", *list(TABLE)[:-1], "fmlp"], 30),
    "ablations": (["fatrec-paper", *ABLATIONS], 900),
    "sweeps": ([f"fatrec:{name}={value},epochs=3" for name, values in SWEEPS.items() for value in values], 30),
}
DATA_SETS = ("ml-latest-small", "goodbooks")


def read_log(data: Path, name: str, models: list[str]) -> tuple[pd.DataFrame, str]:
    """Return the log, and how to split it."""
    if name == "goodbooks":
        log = corpora.goodbooks(data)
        counts = log["user_id"].value_counts().sort_index()
        readers = np.random.default_rng(0).permutation(counts.index[counts >= 10])[:GOODBOOKS_READERS]
        return log[log["user_id"].isin(readers)], "random:0.1"
    log = corpora.ml_small(data)
    if all(model.partition(":")[0] == "fatrec" for model in models):
        log, _ = corpora.split_last_rows(log, 5)  # these runs guide the defaults, so they never meet the test events
    return log, "last:5"


def rows(data: Path, name: str, models: list[str], seconds: float, seeds: int) -> Iterator[dict[str, Any]]:
    log, split = read_log(data, name, models)
    result = nextlike.compare(log, models, seeds=seeds, minutes=seconds / 60, split=split, like=">=3.5", quiet=True)
    shown = ["precision", "recall", "accuracy", "auc", "logloss", "ndcg@10", "epochs"]
    for model, metrics in result.means.reindex(columns=shown).astype(float).iterrows():
        published = (TABLE | ABLATIONS).get(model, ((), ()))[DATA_SETS.index(name)]
        yield {
            "model": model,
            "paper": " ".join(f"{each:.3f}" for each in published),
            "against the first": describe_clear_gaps(result.differences, model, models[0], shown),
            **metrics,
        }


if __name__ == "__main__":
    parser = make_parser(__doc__, PARTS, seeds=1)
    parser.add_argument("--on", nargs="+", choices=DATA_SETS, default=DATA_SETS)
    parser.add_argument("--seconds", type=float, help="for each run, in place of the part's own")
    args = parser.parse_args()
    for part in args.parts:
        for name in args.on:
            models, seconds = PARTS[part]
            results = rows(args.data, name, models, args.seconds or seconds, args.seeds)
            show(f"{part}, {name}", results, ["model", "paper", "against the first"])
