"""How long one cart takes in process, with and without rules, on the retail log.

python benchmarks/carts.py [--data FOLDER]
"""

import argparse
import time
from collections.abc import Iterator
from typing import Any

import corpora
import numpy as np
from harness import add_folders, show

import nextlike

CALLS = 500
RULES = {
    "block": [{"items": ["22502", "23166"]}],
    "keep": [{"where": ["UnitPrice<=20"]}],
    "boost": [{"where": ["UnitPrice>=5"], "factor": 1.5}],
    "pin": [{"items": ["22423"], "rank": 3}],
    "variety": [{"at_most": 2}],
}


def measure(model: nextlike.Recommender) -> Iterator[dict[str, object]]:
    """The median time for carts of the 1,000 bestsellers."""
    rng = np.random.default_rng(0)
    items = model.catalogue()["item"].head(1000).tolist()
    with_rules = model.with_rules(RULES)
    requests: dict[str, tuple[nextlike.Recommender, dict[str, Any]]] = {
        "no rules": (model, {}),
        "stored rules": (with_rules, {}),
        "rules in the request": (model, {"rules": RULES}),
        "stored rules and a user": (with_rules, {"users": [12583]}),
    }
    for name, (asked, options) in requests.items():
        for size in (1, 3, 10):
            seconds = []
            for cart in rng.choice(items, (CALLS, size)).tolist():
                began = time.thread_time()
                asked.recommend(cart=cart, **options)
                seconds.append(time.thread_time() - began)
            yield {"request": name, "items": size, "ms": 1000 * np.median(seconds)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add_folders(parser)
    fitted = nextlike.fit(corpora.retail(parser.parse_args().data), quiet=True)
    show("One cart on the retail log", measure(fitted), ["request", "items"])
