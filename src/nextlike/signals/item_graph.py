"""What signals with a sparse item-item matrix share: its product with histories, its twin and its saved form."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import torch
from scipy import sparse
from scipy.sparse._sparsetools import csc_matvec, csr_row_index
from torch import Tensor, nn

from nextlike.data.events import UNKNOWN, pack_pairs
from nextlike.data.fields import Array
from nextlike.data.pair_index import find_representatives
from nextlike.signals.base import SparseFeature
from nextlike.signals.query import Interactions

MIN_WEIGHT = 0.02  # a history item whose weight has decayed below this is left out
FEW_USERS = 16  # up to so many, as in a server's batch, are scored sooner one by one
AGES = 1000  # by then, a weight that decays at all has fallen below that
CSR_PARTS = ("data", "indices", "indptr")
TINY = np.float32(1e-30)
SPARSE_RATIO = 16  # with so many items to each term, a pass over all items costs more than finding equal terms


class ItemGraph:
    """Scores items by the rows of a history's items.

    Args:
        graph: [items, items], from a history's item to the item that is scored.
        decay: An item's row is multiplied by this for each later basket.
        floor: The unit in which the shares are given.
    """

    def __init__(self, graph: sparse.csr_array, decay: float, floor: float) -> None:
        self._graph, self._items = graph, graph.shape[1]
        self._lengths = np.diff(graph.indptr)
        has_entries = self._lengths > 0
        self._magnitudes = np.zeros(len(has_entries), np.float32)
        self._magnitudes[has_entries] = np.add.reduceat(np.abs(graph.data), graph.indptr[:-1][has_entries]) * floor
        weights = np.float32(decay) ** np.arange(AGES, dtype=np.float32)
        self._weight_by_age = np.where(weights > MIN_WEIGHT, weights, 0)
        self._ages = np.count_nonzero(self._weight_by_age)

    def compute_shares(self, interactions: Interactions, users: int, *, as_sets: bool = False) -> SparseFeature:
        """The sum of the rows of each user's items, over the sum of the absolute values of its terms.

        `as_sets` counts only a user's last interaction with each item.
        """
        user, item, age = interactions
        if self._ages < AGES:
            recent = slice(np.count_nonzero(age >= self._ages), None) if users == 1 else age < self._ages
            user, item, age = user[recent], item[recent], age[recent]
        if as_sets:
            latest = _find_latest(item if users == 1 else pack_pairs(user, item))
            user, item, age = user[latest], item[latest], age[latest]
        weight = self._weight_by_age.take(age, mode="clip")
        if users == 1:
            return self._score_one_user(item, weight)
        score = self._score_users if users > FEW_USERS else self._score_each_user
        return score(item, weight, user, users)

    def _score_each_user(self, item: Array, weight: Array, user: Array, users: int) -> SparseFeature:
        starts = np.searchsorted(user, np.arange(users + 1)).tolist()
        shares = [self._score_one_user(item[start:stop], weight[start:stop]) for start, stop in pairwise(starts)]
        pairs = [own.pairs + row * self._items for row, own in enumerate(shares)]
        return SparseFeature(np.concatenate(pairs), np.concatenate([own.values for own in shares]))

    def _score_users(self, item: Array, weight: Array, user: Array, users: int) -> SparseFeature:
        totals = np.bincount(user, weight * self._magnitudes[item], users).astype(np.float32)
        weight = weight / (totals + TINY)[user]
        starts = np.searchsorted(user, np.arange(users + 1)).astype(np.int32)
        shares = sparse.csr_array((weight, item.astype(np.int32), starts), (users, self._items)) @ self._graph
        row_starts = np.arange(users) * self._items
        return SparseFeature(row_starts.repeat(np.diff(shares.indptr)) + shares.indices, shares.data)

    def _score_one_user(self, item: Array, weight: Array) -> SparseFeature:
        """It calls the two kernels of `weight @ graph[item]`, since SciPy's checks cost more than the product."""
        indptr, indices, data = self._graph.indptr, self._graph.indices, self._graph.data
        weight = weight / (self._magnitudes.take(item).dot(weight) + TINY)
        if len(item) == 1:
            row = slice(indptr[item[0]], indptr[item[0] + 1])
            return SparseFeature(indices[row].astype(np.int64), data[row] * weight)

        starts = np.zeros(len(item) + 1, indptr.dtype)
        np.add.accumulate(self._lengths.take(item), out=starts[1:])
        neighbours, similarity = np.empty(starts[-1], indptr.dtype), np.empty(starts[-1], np.float32)
        csr_row_index(len(item), item.astype(indptr.dtype, copy=False), indptr, indices, data, neighbours, similarity)
        is_sparse = len(neighbours) * SPARSE_RATIO < self._items
        cells = find_representatives(neighbours, self._items) if is_sparse else neighbours
        shares = np.zeros(len(cells) if is_sparse else self._items, np.float32)
        csc_matvec(len(shares), len(item), starts, cells, similarity, weight, shares)
        scored = (shares != 0).nonzero()[0]
        return SparseFeature(neighbours.take(scored).astype(np.int64) if is_sparse else scored, shares.take(scored))


def _find_latest(keys: Array) -> Array | slice:
    """The last position of each key."""
    order = keys.argsort(kind="stable")
    keys = keys[order]
    is_repeated = keys[1:] == keys[:-1]
    return order[np.append(~is_repeated, True)] if np.count_nonzero(is_repeated) else slice(None)


class SharesTwin(nn.Module):
    """`ItemGraph.compute_shares` for one user, as [items]."""

    def __init__(self, graph: sparse.csr_array, decay: float) -> None:
        super().__init__()
        self.decay = float(decay)
        # ONNX has no sparse product, so the rows are padded to one length.
        row = np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr))
        column = np.arange(len(row)) - graph.indptr[row]
        shape = (graph.shape[0], column.max(initial=0) + 1)
        neighbours, similarity = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
        neighbours[row, column] = graph.indices
        similarity[row, column] = graph.data
        self.neighbours = nn.Buffer(torch.from_numpy(neighbours))
        self.similarity = nn.Buffer(torch.from_numpy(similarity))

    def forward(self, item: Tensor, counted: Tensor, age: Tensor) -> Tensor:
        weight = counted * self.decay**age
        recent = ((weight > MIN_WEIGHT) | (item == UNKNOWN)).nonzero()[:, 0]
        torch._check(recent.shape[0] > 0)
        item, weight = item.index_select(0, recent), weight.index_select(0, recent)
        terms = (self.similarity.index_select(0, item) * weight[:, None]).flatten()
        neighbours = self.neighbours.index_select(0, item).long()
        scores = terms.new_zeros(len(self.similarity)).index_add(0, neighbours.flatten(), terms)
        return scores / terms.abs().sum().clamp(min=1e-30)


def pack_graph(name: str, graph: sparse.csr_array) -> dict[str, Array]:
    return {f"{name}.{part}": getattr(graph, part) for part in CSR_PARTS}


def unpack_graph(name: str, arrays: Mapping[str, Array]) -> sparse.csr_array:
    """The inverse of `pack_graph`."""
    data, indices, indptr = (arrays[f"{name}.{part}"] for part in CSR_PARTS)
    items = len(indptr) - 1
    graph = sparse.csr_array((data, indices, indptr), shape=(items, items))
    graph.check_format()  # SciPy would read outside the arrays of a damaged one
    return graph
