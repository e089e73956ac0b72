"""EASE's item-item weights (Steck 2019), as a sparse matrix, within a budget of time and memory.

With P = (XᵀX + ridge)⁻¹, the weight from item i to item j is -P[i, j] / P[j, j]. P is exact where the items or the
users are few. Otherwise each item's row comes from the inverse for a block of related items alone.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from nextlike.data.fields import Array
from nextlike.data.histories import EventView
from nextlike.data.item_blocks import Block, find_blocks, find_distinct
from nextlike.runtime.thread_pool import thread_pool

# The model. The exponents are those of degree normalisation, and the ridge's second part is EDLAE's.
USER_EXPONENT = -0.35  # a user counts by this power of their number of items
SOURCE_EXPONENT = 0.15  # a weight is multiplied by these powers of the two items' counts
TARGET_EXPONENT = -0.15
RIDGE_BY_HISTORY = 17.0  # times the root of a typical history's length
RIDGE_BY_COUNT = 3.0  # times what the item's count has over the median

# The budget.
NEIGHBOURS_BY_HISTORY = 8  # an item keeps this many weights for each item of a mean history, within NEIGHBOURS
NEIGHBOURS = (100, 300)
ENTRIES = 8_000_000  # or fewer, so that the matrix has this many, but never under FEWEST_NEIGHBOURS
FEWEST_NEIGHBOURS = 16
MOST_EVENTS = 20_000_000  # a larger log is fitted on a sample of its users
OPERATIONS_AN_EVENT = 200_000
FEWEST_OPERATIONS = 1.5e11  # about two seconds of one core
ORDERED_SHARE = 0.1  # of those operations, in a log with an order
LARGEST_INVERSE = 6_000
BLOCK_BY_HISTORY = 30  # a block has this many items for each item of a mean history, within BLOCK_SIZES
BLOCK_SIZES = (900, 3_000)
SMALLEST_BLOCK = 240  # the operations may allow fewer, down to this
CORE_SHARE = 1 / 3  # of a block
FEWEST_TARGETS = 3_000  # with few users, weights lead only to this many of the most popular items
TARGET_COUNT = 5  # and to any others with a higher count than this
PAIRS_AN_EVENT = 400  # a block that would count more than its share of these pairs samples its users
DENSE_SHARE = 1 / 20  # a user who has more of a block's items than this is quicker to count in a dense product
ROWS_AT_ONCE = 1024


class Regression(NamedTuple):
    by_item: sparse.csr_array  # Xᵀ
    counts: Array  # [items]: the users of each
    ridge: Array  # [items]
    kept: int  # weights an item


class Rows(NamedTuple):
    """Some items' rows of P: the diagonal, and the largest of the other entries."""

    items: Array
    diagonal: Array
    neighbours: Array  # [items, kept]
    values: Array  # [items, kept]


def fit_ease_weights(
    view: EventView, items: int, get_graph: Callable[[], sparse.csr_array], *, ordered: bool = False
) -> sparse.csr_array:
    """[items, items]: each item's strongest weights, of either sign.

    Args:
        view: The events. Only which users have which items matters.
        items: The size of the catalogue.
        get_graph: Gives each item's co-occurrence neighbours. It is called only if blocks are needed.
        ordered: Whether the log has an order. EASE then adds less, and gets less time.
    """
    regression = prepare_regression(view, items)
    if regression is None:
        return sparse.csr_array((items, items), dtype=np.float32)
    by_item, counts, ridge, kept = regression
    budget_share = ORDERED_SHARE if ordered else 1
    with thread_pool() as parallel_map:
        parts = list(parallel_map(lambda solve: solve(), _plan(by_item, ridge, kept, get_graph, budget_share)))
    return _join_rows(parts, counts)


def prepare_regression(view: EventView, items: int) -> Regression | None:
    """None if nobody has two items."""
    histories = _build_histories(view, items)
    if not histories.nnz:
        return None
    by_item, typical_length = _weigh_users(histories)
    del histories
    counts = np.diff(by_item.indptr)
    excess = np.maximum(counts - np.median(counts[counts > 0]), 0)
    ridge = (RIDGE_BY_HISTORY * typical_length**0.5 + RIDGE_BY_COUNT * excess).astype(np.float32)
    wanted = np.clip(NEIGHBOURS_BY_HISTORY * by_item.nnz // by_item.shape[1], *NEIGHBOURS)
    kept = int(np.clip(ENTRIES // np.count_nonzero(counts), FEWEST_NEIGHBOURS, wanted))
    return Regression(by_item, counts, ridge, kept)


def _build_histories(view: EventView, items: int) -> sparse.csr_array:
    """[users, items]: who has what, for the users with several items. The others relate no item to another."""
    share = MOST_EVENTS / max(len(view.whole.events), 1)
    is_sampled = np.random.default_rng(0).random(len(view.whole)) < share
    parts = []
    for block, kept in view.marked():
        chosen = kept & block.taken & is_sampled[block.user]
        users, row = np.unique(block.user[chosen], return_inverse=True)
        pairs = (row.astype(np.int32), block.item[chosen])
        part = sparse.csr_array((np.ones(len(row), bool), pairs), shape=(len(users), items))
        parts.append(part[np.diff(part.indptr) > 1])
    return sparse.vstack(parts, format="csr")


def _weigh_users(histories: sparse.csr_array) -> tuple[sparse.csr_array, float]:
    """Xᵀ with the roots of the users' weights, which average 1 an event; and the mean length of an event's history."""
    lengths = np.diff(histories.indptr)
    weights = lengths**USER_EXPONENT
    weights *= histories.nnz / (weights @ lengths)
    values = np.sqrt(weights, dtype=np.float32).repeat(lengths)
    weighted = sparse.csr_array((values, histories.indices, histories.indptr), shape=histories.shape)
    return weighted.T.tocsr(), float((weights * lengths) @ lengths / histories.nnz)


def _plan(
    by_item: sparse.csr_array, ridge: Array, kept: int, get_graph: Callable[[], sparse.csr_array], budget_share: float
) -> Iterable[Callable[[], Rows]]:
    """The jobs that give all rows, by the most exact method that the budget allows."""
    counts = np.diff(by_item.indptr)
    by_count = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    items, users = len(by_count), by_item.shape[1]
    operations = budget_share * max(OPERATIONS_AN_EVENT * by_item.nnz, FEWEST_OPERATIONS)
    pairs = PAIRS_AN_EVENT * operations / OPERATIONS_AN_EVENT

    if items <= LARGEST_INVERSE and items**3 <= operations:
        return [partial(_solve_block, by_item, ridge, kept, pairs, Block(by_count, context=by_count[:0]))]
    targets = by_count[: max(FEWEST_TARGETS, np.count_nonzero(counts > TARGET_COUNT))]
    if users * items * (users + 2 * len(targets)) <= operations:
        return _plan_by_users(by_item, ridge, kept, by_count, len(targets))

    wanted = np.clip(BLOCK_BY_HISTORY * by_item.nnz / users, *BLOCK_SIZES)
    affordable = (operations / items / 3) ** 0.5  # a block takes about 3 size² operations for each core item
    size = np.clip(affordable, SMALLEST_BLOCK, wanted)
    core_size = int(size * CORE_SHARE)
    blocks = find_blocks(get_graph(), counts, core_size=core_size, context_size=int(size) - core_size)
    return (partial(_solve_block, by_item, ridge, kept, pairs * core_size / items, block) for block in blocks)


def _plan_by_users(
    by_item: sparse.csr_array, ridge: Array, kept: int, by_count: Array, targets: int
) -> Iterator[Callable[[], Rows]]:
    """Woodbury's identity: with S = Xᵀ / √ridge and LLᵀ = I + SᵀS, P = (I - FFᵀ) / √ridge√ridgeᵀ for F = SL⁻ᵀ."""
    scale = torch.from_numpy(ridge[by_count] ** -0.5)[:, None]
    scaled = torch.from_numpy(by_item[by_count].toarray()).mul_(scale)
    lower = torch.linalg.cholesky(torch.eye(scaled.shape[1]).addmm_(scaled.T, scaled))
    factors = torch.linalg.solve_triangular(lower.T, scaled, upper=True, left=False).mul_(scale)
    diagonal = (scale[:, 0].square() - factors.square().sum(1)).numpy()

    def solve(rows: slice) -> Rows:
        products = (-factors[rows] @ factors[:targets].T).numpy()
        np.fill_diagonal(products[:, rows.start :], 0)
        neighbours, values = _keep_largest(products, by_count[:targets], ridge, kept)
        return Rows(by_count[rows], diagonal[rows], neighbours, values)

    for start in range(0, len(by_count), ROWS_AT_ONCE):
        yield partial(solve, slice(start, start + ROWS_AT_ONCE))


def _solve_block(by_item: sparse.csr_array, ridge: Array, kept: int, most_pairs: float, block: Block) -> Rows:
    """The core's rows of the inverse for the block's items."""
    items, core = block.items, slice(len(block.context), None)
    lower = factorise_block(by_item, ridge, most_pairs, items)
    if len(block.context):
        # The core comes last, so its columns of L⁻¹ are 0 in the context's rows.
        columns = torch.zeros(len(block.core), len(items)).T
        columns[core] = torch.linalg.solve_triangular(lower[core, core], torch.eye(len(block.core)), upper=False)
        rows = torch.linalg.solve_triangular(lower.T, columns, upper=True).T.numpy()
    else:
        rows = torch.cholesky_inverse(lower).T.numpy()
    diagonal = rows[:, core].diagonal().copy()
    np.fill_diagonal(rows[:, core], 0)
    return Rows(block.core, diagonal, *_keep_largest(rows, items, ridge, kept))


def factorise_block(by_item: sparse.csr_array, ridge: Array, most_pairs: float, items: Array) -> Tensor:
    """The Cholesky factor L of XᵀX + ridge for these items."""
    gram = _compute_gram(by_item[items], most_pairs)
    gram.diagonal().add_(torch.from_numpy(ridge[items]))
    lower: Tensor = torch.linalg.cholesky(gram.T)  # it is symmetric, and LAPACK reads columns
    return lower


def _compute_gram(by_item: sparse.csr_array, most_pairs: float) -> Tensor:
    """XᵀX as a dense matrix, from a sample of the users if all would take more than `most_pairs`."""
    size = by_item.shape[0]
    users, column = find_distinct(by_item.indices, by_item.shape[1])
    by_user = sparse.csr_array((by_item.data, column, by_item.indptr), shape=(size, len(users))).T.tocsr()
    lengths = np.diff(by_user.indptr)
    dense_length = size * DENSE_SHARE
    pairs = np.square(np.minimum(lengths, dense_length)).sum()
    share = min(most_pairs / max(pairs, 1), 1)
    is_sampled = np.random.default_rng(0).random(len(users)) < share

    short = by_user[is_sampled & (lengths <= dense_length)]
    gram = torch.from_numpy((short.T.tocsr() @ short).toarray())
    long = by_user[is_sampled & (lengths > dense_length)]
    for start in range(0, long.shape[0], ROWS_AT_ONCE):
        dense = torch.from_numpy(long[start : start + ROWS_AT_ONCE].toarray())
        gram.addmm_(dense.T, dense)
    return gram.div_(share)


def _keep_largest(rows: Array, items: Array, ridge: Array, kept: int) -> tuple[Array, Array]:
    """The `items` and the values of each row's largest weights. The ridge stands in for 1 / P[j, j], which is near."""
    first = max(len(items) - kept, 0)
    sizes = np.abs(rows)
    sizes *= ridge[items]
    largest = sizes.argpartition(first, axis=1)[:, first:]
    return items.astype(np.int32)[largest], np.take_along_axis(rows, largest, axis=1)


def _join_rows(parts: list[Rows], counts: Array) -> sparse.csr_array:
    """The weights, from the rows of P. It empties `parts`, so that a large matrix is not held twice."""
    source_scale = np.maximum(counts, 1).astype(np.float32) ** SOURCE_EXPONENT
    target_scale = np.zeros(len(counts), np.float32)
    lengths = np.zeros(len(counts), np.int32)
    for part in parts:
        target_scale[part.items] = -(np.maximum(counts[part.items], 1) ** TARGET_EXPONENT) / part.diagonal
        lengths[part.items] = part.values.shape[1]

    starts = np.append(0, lengths.cumsum()).astype(np.int32)
    neighbours, values = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
    while parts:
        part = parts.pop()
        entries = starts[part.items, None] + np.arange(part.values.shape[1])
        neighbours[entries] = part.neighbours
        values[entries] = part.values * source_scale[part.items, None] * target_scale[part.neighbours]
    weights = sparse.csr_array((values, neighbours, starts), shape=(len(counts), len(counts)))
    weights.eliminate_zeros()
    return weights
