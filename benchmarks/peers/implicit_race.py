"""implicit's ALS and item-kNN on train.csv, scored on test.csv. Settings are chosen on before.csv and validation.csv.

If there is an ease.csv, dense EASE runs too, with the ridge in that file. The seconds are those of the last fit only,
and on one thread they are CPU time.
"""

import json
import os
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from implicit.cpu.als import AlternatingLeastSquares
from implicit.nearest_neighbours import BM25Recommender, CosineRecommender
from scipy.linalg import lapack
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

THREADS = int(os.environ.get("OMP_NUM_THREADS", 0))
CLOCK = time.process_time if THREADS == 1 else time.perf_counter
DISCOUNTS = 1 / np.log2(np.arange(2, 12))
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


class Ease:
    """Steck 2019, by a Cholesky inverse in single precision, behind implicit's interface."""

    def __init__(self, ridge: float, num_threads: int) -> None:
        self.ridge, self.threads = ridge, num_threads or None

    def fit(self, taken: csr_matrix, show_progress: bool) -> None:
        taken = taken.astype(np.float32)
        gram = (taken.T @ taken).toarray(order="F")
        gram[np.diag_indices_from(gram)] += self.ridge
        with threadpool_limits(self.threads, "blas"):
            factor, _ = lapack.spotrf(gram, overwrite_a=True)
            upper, _ = lapack.spotri(factor, overwrite_c=True)
        self.weights = upper + upper.T  # the diagonal is doubled, but only seen items get it
        self.weights /= -upper.diagonal()

    def recommend(self, users: np.ndarray, seen: csr_matrix, count: int, recalculate_user: bool) -> tuple:
        scores = seen.astype(np.float32) @ self.weights
        scores[seen.nonzero()] = -np.inf
        best = scores.argpartition(-count, axis=1)[:, -count:]
        order = np.argsort(-np.take_along_axis(scores, best, 1), axis=1)
        return np.take_along_axis(best, order, 1), None


def trial(kind: type, settings: dict, train: str, history: str, test: str) -> dict:
    is_als = kind is AlternatingLeastSquares
    seed = {"random_state": 0} if is_als else {}
    model = kind(**settings, num_threads=THREADS, **seed)
    taken = matrix(train)
    began = CLOCK()
    model.fit(taken, show_progress=False)
    seconds = CLOCK() - began
    asked, seen = users.get_indexer(logs[test]["user"].unique()), matrix(history)
    listed, _ = model.recommend(asked, seen[asked], 10, recalculate_user=is_als and (seen != taken).nnz > 0)
    wanted = matrix(test)[asked]
    hits = wanted[np.arange(len(asked))[:, None], listed.clip(min=0)].toarray() * (listed >= 0)
    ideal = DISCOUNTS.cumsum()[np.diff(wanted.indptr).clip(max=10) - 1]
    words = [*([] if is_als else [kind.__name__]), *(f"{name}={value}" for name, value in settings.items())]
    return {"setting": " ".join(words), "seconds": seconds, "ndcg@10": (hits @ DISCOUNTS / ideal).mean()}


chosen = {
    name: max(grid, key=lambda choice: trial(*choice, "before", "before", "validation")["ndcg@10"])
    for name, grid in GRIDS.items()
}
if Path("ease.csv").exists():
    chosen["EASE"] = Ease, pd.read_csv("ease.csv").to_dict("records")[0]
print(json.dumps({name: trial(*choice, "train", "history", "test") for name, choice in chosen.items()}))
