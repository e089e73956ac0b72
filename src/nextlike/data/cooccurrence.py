"""Which items go with which: the counts behind the memory term and the item vectors' start."""

from itertools import pairwise

import numpy as np
from scipy import sparse

from nextlike.data.events import Events
from nextlike.data.fields import Array

REACH = 20  # baskets
BACKWARD = 0.5  # the weight of "came before", against 1 for "came after"
GROUP = 100  # a larger basket, or history without order, is counted in random groups of this many events
PAIRS_AT_ONCE = 4_000_000


def neighbours(events: Events, items: int, *, ordered: bool, keep: int) -> sparse.csr_array:
    """[a, b] is how strongly b goes with or follows a, damped by both counts; each row keeps its strongest."""
    taken = events[events.taken]
    baskets, nearness = _baskets(taken, items, ordered)
    counts = np.bincount(taken.item, minlength=items).astype(np.float32)
    holders = baskets.T.tocsr()
    damped = baskets @ sparse.diags_array((counts + 10) ** -0.2)
    work = np.cumsum(holders.astype(bool) @ (nearness.astype(bool) @ np.diff(baskets.indptr).astype(float)))
    edges = np.unique([0, *np.searchsorted(work, np.arange(0, work[-1], PAIRS_AT_ONCE)), items])
    blocks = [_strongest(holders[start:stop] @ nearness @ damped, start, keep) for start, stop in pairwise(edges)]
    return (sparse.diags_array((counts + 10) ** -0.7) @ sparse.vstack(blocks)).tocsr()


def _baskets(taken: Events, items: int, ordered: bool) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Baskets by items, and how near each basket is to each other."""
    whole = taken.basket_number if ordered else taken.user.astype(np.int64)
    pieces = -(-np.bincount(whole) // GROUP)
    basket = (np.cumsum(pieces) - pieces)[whole] + np.random.default_rng(0).integers(0, pieces[whole])
    count = int(pieces.sum())
    weight = np.bincount(basket)[basket].astype(np.float32) ** -0.5
    baskets = sparse.csr_array((weight, (basket.astype(np.int32), taken.item)), shape=(count, items))
    owner = np.full(count, -1)
    owner[basket] = taken.user
    bands, offsets = [np.ones(count, np.float32)], [0]
    for distance in range(1, min(REACH + 1, count) if ordered else 0):
        band = (owner[distance:] == owner[:-distance]).astype(np.float32) / distance
        bands += [band, band * BACKWARD]
        offsets += [distance, -distance]
    return baskets, sparse.diags_array(bands, offsets=offsets, shape=(count, count), format="csr")


def _strongest(block: sparse.csr_array, first_item: int, keep: int) -> sparse.csr_array:
    row = rows_of(block)
    weight = np.where(block.indices == row + first_item, 0, block.data).astype(np.float32)
    # Positive floats sort as their bits do, so one integer sort orders by row and then by falling weight.
    order = np.argsort((row << 32) - weight.view(np.int32))
    kept = order[(np.arange(len(row)) - block.indptr[row] < keep) & (weight[order] > 0)]
    return sparse.csr_array((weight[kept], (row[kept].astype(np.int32), block.indices[kept])), shape=block.shape)


def rows_of(matrix: sparse.csr_array) -> Array:
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def spectral_vectors(graph: sparse.csr_array, width: int, rng: np.random.Generator) -> Array:
    """Unit item vectors from a randomised truncated SVD (Halko et al. 2011); zero for an item with no neighbours."""
    graph = graph + graph.T
    degree = graph.sum(1)
    scale = sparse.diags_array((degree + 0.3 * degree.mean() + 1e-9) ** -0.5)
    graph = (scale @ graph @ scale).astype(np.float32)
    basis = rng.standard_normal((graph.shape[0], width + 9), np.float32)
    for _ in range(3):
        basis = graph @ (graph @ basis)
        strengths, turn = np.linalg.eigh((basis.T @ basis).astype(float))
        basis = basis @ (turn / np.sqrt(np.maximum(strengths, 1e-6 * strengths[-1] + 1e-30))).astype(np.float32)
    values, turn = np.linalg.eigh(basis.T @ (graph @ basis))
    leading = slice(-2, -width - 2, -1)  # the first component is only popularity
    vectors = basis @ turn[:, leading] * np.sqrt(np.abs(values[leading]))
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)
