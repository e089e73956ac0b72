"""What signals with a sparse item-item matrix share: its product with histories, its twin and its saved form."""

from collections.abc import Mapping

import numpy as np
import torch
from scipy import sparse
from scipy.sparse._sparsetools import csc_matvec, csr_row_index
from torch import Tensor, nn

from nextlike.data.events import UNKNOWN
from nextlike.data.fields import Array
from nextlike.signals.base import SparseFeature
from nextlike.signals.query import Interactions

MIN_WEIGHT = 0.02  # a history item whose weight has decayed below this is left out
CSR_PARTS = ("data", "indices", "indptr")
TINY = np.float32(1e-30)


def compute_shares(graph: sparse.csr_array, interactions: Interactions, users: int, decay: float) -> SparseFeature:
    """The sum of the rows of each user's items, over the sum of the absolute values of its terms.

    Args:
        graph: [items, items], from a history's item to the item that is scored.
        interactions: The users' histories.
        users: How many users there are.
        decay: An item's row is multiplied by this for each later basket.
    """
    user, item, age = interactions
    weight = np.float32(decay) ** age.astype(np.float32)
    recent = (weight > MIN_WEIGHT).nonzero()[0]
    if users > 1:
        return _score_users(graph, item[recent], weight[recent], user[recent], users)
    return _score_one_user(graph, item[recent], weight[recent])


def _score_users(graph: sparse.csr_array, item: Array, weight: Array, user: Array, users: int) -> SparseFeature:
    distinct_items, column = np.unique(item, return_inverse=True)
    rows = graph[distinct_items]
    magnitudes = sparse.csr_array((np.abs(rows.data), rows.indices, rows.indptr), rows.shape)  # `abs` would sort them
    totals = np.bincount(user, weight * magnitudes.sum(1)[column], users).astype(np.float32)
    weight = weight * (1 / (totals + TINY))[user]
    starts = np.searchsorted(user, np.arange(users + 1)).astype(np.int32)
    histories = sparse.csr_array((weight, column.astype(np.int32), starts), (users, len(distinct_items)))
    shares = histories @ rows
    row_starts = np.arange(users) * graph.shape[1]
    return SparseFeature(row_starts.repeat(np.diff(shares.indptr)) + shares.indices, shares.data)


def _score_one_user(graph: sparse.csr_array, item: Array, weight: Array) -> SparseFeature:
    """`_score_users` for one user. It calls the kernels of `weight @ graph[item]`, whose checks cost more than they."""
    indptr, items = graph.indptr, graph.shape[1]
    item = item.astype(indptr.dtype, copy=False)
    lengths = indptr[1:].take(item) - indptr.take(item)
    starts = np.zeros(len(item) + 1, indptr.dtype)
    np.add.accumulate(lengths, out=starts[1:])
    neighbours, similarity = np.empty(starts[-1], indptr.dtype), np.empty(starts[-1], np.float32)
    csr_row_index(len(item), item, indptr, graph.indices, graph.data, neighbours, similarity)

    weight = weight / (np.abs(similarity).dot(weight.repeat(lengths)) + TINY)
    if len(item) == 1:
        return SparseFeature(neighbours.astype(np.int64), similarity * weight)
    shares = np.zeros(items, np.float32)
    csc_matvec(items, len(item), starts, neighbours, similarity, weight, shares)
    scored = (shares != 0).nonzero()[0]
    return SparseFeature(scored, shares[scored])


class SharesTwin(nn.Module):
    """`compute_shares` for one user, as [items]."""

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
