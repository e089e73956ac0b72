"""The long tail, and items with no events.

python benchmarks/catalogue.py tail cold
"""

from collections.abc import Iterator
from pathlib import Path

import corpora
import numpy as np
from harness import list_metrics, make_parser, show

import nextlike

Rows = Iterator[dict[str, object]]


def tail(data: Path, seed: int) -> Rows:
    train, test = corpora.split_last_rows(corpora.ml_small(data), 5)
    model = nextlike.fit(train, seed=seed, quiet=True)
    plain = list_metrics(model.recommend(all=True), test)
    for strength in (0, 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 1):
        metrics = list_metrics(model.recommend(all=True, tail=strength), test)
        shares = {f"{name} against tail=0": metrics[name] / plain[name] for name in ("ndcg@10", "distinct")}
        yield {"case": f"tail={strength}", "ndcg@10": metrics["ndcg@10"], "distinct": metrics["distinct"]} | shares


def cold(data: Path, seed: int) -> Rows:
    """A tenth of the films lose all their events. Each user's last such event is then looked for among them."""
    log = corpora.ml_small(data)
    items = log["item"].unique()
    removed = np.random.default_rng(seed).choice(items, len(items) // 10, replace=False)
    is_removed = log["item"].isin(removed)
    model = nextlike.fit(log[~is_removed], item_features=data / "ml-latest-small/movies.csv", seed=seed, quiet=True)
    _, test = corpora.split_last_rows(log[is_removed], 1)
    before = log[~is_removed & (log["time"] < log["user"].map(test.set_index("user")["time"]))]
    hit_rate = list_metrics(model.recommend(events=before, among=removed), test)["hr@10"]
    yield {"case": "removed films", "hr@10": hit_rate, "chance": 10 / len(removed)}


PARTS = {"tail": tail, "cold": cold}

if __name__ == "__main__":
    args = make_parser(__doc__, PARTS, seeds=1).parse_args()
    for part in args.parts:
        show(part, (row for seed in range(args.seeds) for row in PARTS[part](args.data, seed)), "case")
