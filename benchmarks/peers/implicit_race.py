"""implicit's ALS and item-kNN on train.csv, scored on test.csv. Settings are chosen on before.csv and validation.csv.

The seconds are those of the last fit only.
"""

import json
import os
import time
import warnings

import numpy as np
import pandas as pd
from implicit.cpu.als import AlternatingLeastSquares
from implicit.nearest_neighbours import BM25Recommender, CosineRecommender
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

THREADS = int(os.environ.get("OMP_NUM_THREADS", 0))
GRIDS = {
    "ALS": [
        (AlternatingLeastSquares, {"factors": factors, "alpha": alpha, "regularization": 10})
        for factors in (32, 128)
        for alpha in (2, 10, 40)
    ],
    "item-kNN": [(kind, {"K": K}) for kind in (CosineRecommender, BM25Recommender) for K in (20, 100, 400)],
}

warnings.simplefilter("ignore")
threadpool_limits(1, "blas")  # as its manual asks: it runs its own threads
logs = {name: pd.read_csv(f"{name}.csv") for name in ("before", "validation", "train", "history", "test")}
users, items = (pd.Index(pd.concat(logs.values())[column].unique()) for column in ("user", "item"))


def matrix(name: str) -> csr_matrix:
    cells = users.get_indexer(logs[name]["user"]), items.get_indexer(logs[name]["item"])
    return csr_matrix((np.ones(len(logs[name])), cells), (len(users), len(items))).sign()


def trial(kind: type, settings: dict, train: str, history: str, test: str) -> dict:
    is_als = kind is AlternatingLeastSquares
    seed = {"random_state": 0} if is_als else {}
    model = kind(**settings, num_threads=THREADS, **seed)
    taken = matrix(train)
    began = time.perf_counter()
    model.fit(taken, show_progress=False)
    seconds = time.perf_counter() - began
    asked, seen = users.get_indexer(logs[test]["user"]), matrix(history)
    listed, _ = model.recommend(asked, seen[asked], 10, recalculate_user=is_als and (seen != taken).nnz > 0)
    hits = listed == items.get_indexer(logs[test]["item"])[:, None]
    words = [*([] if is_als else [kind.__name__]), *(f"{name}={value}" for name, value in settings.items())]
    return {"setting": " ".join(words), "seconds": seconds, "ndcg@10": (hits @ (1 / np.log2(np.arange(2, 12)))).mean()}


chosen = {
    name: max(grid, key=lambda choice: trial(*choice, "before", "before", "validation")["ndcg@10"])
    for name, grid in GRIDS.items()
}
print(json.dumps({name: trial(*choice, "train", "history", "test") for name, choice in chosen.items()}))
