"""Which items go with which: the counts behind the memory term and the item vectors' start."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch.nn.functional import embedding_bag

from nextlike.data.baskets import REACH, Baskets
from nextlike.data.events import spans
from nextlike.data.fields import Array
from nextlike.data.histories import EventView
from nextlike.runtime.thread_pool import thread_pool

MOST_ENTRIES = 32_000_000  # of all graphs together
FEWEST_KEPT = 0.04  # of each graph's `keep`
EXACT_EVENTS = 2_000_000  # a larger log is counted within a budget of pairs
PAIR_BUDGET = 40_000  # times the root of the number of events
SHORTEST_REACH = 6
PAIRS_AT_ONCE = 1_000_000
OCCURRENCES_AT_ONCE = 4_000_000
FACTORISED_ITEMS, FACTORISED_ENTRIES = 100_000, 8_000_000


class Tie(NamedTuple):
    """One way in which an item can go with another."""

    distances: range  # in baskets, from the one to the other
    weakens: bool  # a pair counts 1 / distance
    keep: int  # an item's strongest neighbours, in a catalogue that is small enough
    fade: float  # how much a history's basket still counts after each later one
    floor: float = 5e-3  # a smaller share of the votes tells little

    def within(self, reach: int) -> "Tie":
        return self._replace(distances=range(max(self.distances.start, -reach), min(self.distances.stop, reach + 1)))


TIES = (
    Tie(range(-REACH, REACH + 1), False, 100, 0.97),  # around: the user's taste
    Tie(range(21), True, 200, 0.75),  # with or soon after
    Tie(range(-20, 0), True, 50, 0),  # shortly before, which can tell against an item
    Tie(range(1, 2), False, 50, 0),  # next
)
UNORDERED_TIES = (Tie(range(1), False, 200, 1, 1e-3),)  # a history is then one basket


class Occurrences(NamedTuple):
    """The baskets that hold each of a range of items."""

    first_item: int
    starts: Array  # [items + 1], into the other two
    basket: Array
    weight: Array


def ties(*, ordered: bool) -> tuple[Tie, ...]:
    return TIES if ordered else UNORDERED_TIES


def neighbours(view: EventView, counts: Array, *, ordered: bool) -> list[sparse.csr_array]:
    """For each tie, [a, b] is how strongly b goes with a, damped by both counts. Each row keeps its strongest."""
    if not counts.any():
        return [sparse.csr_array((len(counts), len(counts)), dtype=np.float32) for _ in ties(ordered=ordered)]
    graphs = [list(blocks) for blocks in zip(*_rows(view, counts, ordered), strict=True)]
    # Each tie's blocks are freed as they are joined.
    return [sparse.vstack(graphs.pop(0), format="csr") for _ in ties(ordered=ordered)]


def _rows(view: EventView, counts: Array, ordered: bool) -> Iterator[list[sparse.csr_array]]:
    damping, wanted = (counts + 10).astype(np.float32), ties(ordered=ordered)
    baskets = Baskets.of(view, int(counts.sum()), damping**-0.2, ordered=ordered)
    reach, chance = _affordable(baskets, counts, REACH if ordered else 0)
    kept = np.clip(MOST_ENTRIES / len(counts) / sum(tie.keep for tie in wanted), FEWEST_KEPT, 1)
    afforded = [tie.within(reach)._replace(keep=round(tie.keep * kept)) for tie in wanted]
    at_once = PAIRS_AT_ONCE * counts.sum() / baskets.pairs(reach)
    occurrences = _occurrences(baskets.contents, counts * chance, chance, damping**-0.5 / chance, at_once)
    with thread_pool() as mapped:
        yield from mapped(lambda found: [_strongest_near(baskets, tie, found) for tie in afforded], occurrences)


def _affordable(baskets: Baskets, counts: Array, reach: int) -> tuple[int, Array]:
    """How far to look, and at what share of each item's occurrences. Rare items keep all theirs."""
    events = int(counts.sum())
    budget = PAIR_BUDGET * events**0.5
    if events <= EXACT_EVENTS or baskets.pairs(reach) <= budget:
        return reach, np.ones(len(counts), np.float32)
    while reach > SHORTEST_REACH and baskets.pairs(reach) > 1.5 * budget:
        reach //= 2
    wanted, roots = events * budget / baskets.pairs(reach), np.sqrt(np.maximum(counts, 1), dtype=np.float32)
    factor = 100.0  # an item keeps this many times the root of its count
    while factor > 2 and np.minimum(counts, factor * roots).sum() > wanted:
        factor *= 0.9
    return reach, np.minimum(factor / roots, 1)


def _occurrences(
    contents: sparse.csr_array, expected: Array, chance: Array, scale: Array, at_once: float
) -> Iterator[Occurrences]:
    """A transpose of a sample of `contents`, made in several sweeps so that it is never whole in memory."""
    rng = np.random.default_rng(0)
    for low, high in _ranges(expected, OCCURRENCES_AT_ONCE):
        found = []
        for start in range(0, contents.nnz, OCCURRENCES_AT_ONCE):
            item = contents.indices[start : start + OCCURRENCES_AT_ONCE]
            place = np.flatnonzero((item >= low) & (item < high))
            place = place[rng.random(len(place), np.float32) < chance[item[place]]]
            item, place = item[place], (place + start).astype(np.int32)
            basket = contents.indptr.searchsorted(place, "right").astype(np.int32) - 1
            found.append((contents.data[place] * scale[item], item - low, basket))
        weight, row, basket = map(np.concatenate, zip(*found, strict=True))
        holders = sparse.csr_array((weight, (row, basket)), shape=(high - low, contents.shape[0]))
        for first, stop in _ranges(np.diff(holders.indptr), at_once):
            starts = holders.indptr[first : stop + 1]
            own = slice(starts[0], starts[-1])
            yield Occurrences(low + first, starts - starts[0], holders.indices[own], holders.data[own])


def _ranges(sizes: Array, total: float) -> Iterator[tuple[int, int]]:
    """Consecutive ranges whose sizes add up to about `total` each."""
    cuts = np.flatnonzero(np.diff(sizes.cumsum() // total)) + 1
    return pairwise([0, *cuts.tolist(), len(sizes)])


def _strongest_near(baskets: Baskets, tie: Tie, found: Occurrences) -> sparse.csr_array:
    distance = np.array(tie.distances, np.int32)
    nearness = (1 / np.maximum(abs(distance) * tie.weakens, 1)).astype(np.float32)
    near, same = found.basket[:, None] + distance, baskets.share_owner(found.basket, tie.distances)
    starts = np.append(0, np.count_nonzero(same, axis=1).cumsum())[found.starts].astype(np.int32)
    weights = (found.weight[:, None] * nearness)[same]
    nearby = sparse.csr_array((weights, near[same], starts), shape=(len(starts) - 1, baskets.contents.shape[0]))
    return _strongest(nearby @ baskets.contents, found.first_item, tie.keep)


def _strongest(block: sparse.csr_array, first_item: int, keep: int) -> sparse.csr_array:
    sizes, stops = np.diff(block.indptr), block.indptr[1:]
    block.data[block.indices == np.arange(first_item, first_item + len(sizes), dtype=np.int32).repeat(sizes)] = 0
    # Positive floats order as their bits do, so one integer orders by weight and carries the item along.
    keys = block.data.view(np.int32).astype(np.int64) << 32 | block.indices
    for start, stop in zip(block.indptr[:-1][sizes > keep].tolist(), stops[sizes > keep].tolist(), strict=True):
        keys[start:stop].partition(stop - start - keep)
    sizes = np.minimum(sizes, keep)
    keys, starts = keys[spans(stops - sizes, stops)[0]], np.append(0, sizes.cumsum()).astype(np.int32)
    weights = (keys >> 32).astype(np.int32).view(np.float32)
    strongest = sparse.csr_array((weights, keys.astype(np.int32), starts), shape=block.shape)
    strongest.eliminate_zeros()
    return strongest


def rows_of(matrix: sparse.csr_array) -> Array:
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def spectral_vectors(graph: sparse.csr_array, width: int, rng: np.random.Generator) -> Array:
    """Unit item vectors; zero for an item with no neighbours. A large catalogue's tail is placed by its neighbours."""
    items = graph.shape[0]
    factorised = min(FACTORISED_ITEMS, FACTORISED_ENTRIES * items // max(graph.nnz, 1))
    if items <= factorised:
        return _factorised(graph, width, rng)
    core = np.sort(np.argpartition(-(graph.sum(0) + graph.sum(1)), factorised)[:factorised])
    known, vectors = _factorised(graph[core][:, core], width, rng), np.zeros((items, width), np.float32)
    for _ in range(2):  # the second round reaches items with no neighbour in the core
        vectors[core] = known
        vectors = _to_unit(_times(graph, vectors))
    vectors[core] = np.where(known.any(1, keepdims=True), known, vectors[core])
    return vectors


def _factorised(graph: sparse.csr_array, width: int, rng: np.random.Generator) -> Array:
    """A randomised truncated SVD (Halko et al. 2011)."""
    graph = (graph + graph.T).astype(np.float32, copy=False)
    degree = graph.sum(1)
    scale = (degree + 0.3 * degree.mean() + 1e-9) ** -0.5
    graph.data *= scale.repeat(np.diff(graph.indptr)) * scale[graph.indices]
    basis = rng.standard_normal((graph.shape[0], width + 9), np.float32)
    for _ in range(3):
        basis = _times(graph, _times(graph, basis))
        strengths, turn = np.linalg.eigh((basis.T @ basis).astype(float))
        basis = basis @ (turn / np.sqrt(np.maximum(strengths, 1e-6 * strengths[-1] + 1e-30))).astype(np.float32)
    values, turn = np.linalg.eigh(basis.T @ _times(graph, basis))
    leading = slice(-2, -width - 2, -1)  # the first component is only popularity
    return _to_unit(basis @ turn[:, leading] * np.sqrt(np.abs(values[leading])))


def _times(graph: sparse.csr_array, vectors: Array) -> Array:
    """`graph @ vectors`, several times faster than SciPy's."""
    items, table, starts, weights = map(torch.from_numpy, (graph.indices, vectors, graph.indptr[:-1], graph.data))
    return embedding_bag(items, table, starts, mode="sum", per_sample_weights=weights).numpy()


def _to_unit(vectors: Array) -> Array:
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None] + 1e-12
    return vectors
