"""Count the co-occurrence and solve EASE for a few items, and patch the results into a large log's graphs."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import torch
from scipy import sparse

from nextlike.data import cooccurrence, ease
from nextlike.data.cooccurrence import NeighbourCounter, Occurrences, Relation
from nextlike.data.fields import Array
from nextlike.data.graph_changes import Entries, GraphChange, pad_graph, patch_graph
from nextlike.data.histories import EventView
from nextlike.data.item_blocks import MOST_CONTEXT_EVENTS, Block
from nextlike.runtime.thread_pool import thread_pool

BLOCK_ENTRIES = 400  # a block of EASE is for stale items with about so many neighbours together
BLOCK_PAIRS = 5_000_000
CONTEXT_EVENTS = 300_000  # a block leaves out its most popular neighbours, down to this many events


def patch_neighbours(
    graphs: Mapping[str, sparse.csr_array], view: EventView, counts: Array, change: GraphChange, *, ordered: bool
) -> dict[str, sparse.csr_array]:
    """The co-occurrence `graphs` with the stale items counted again. `counts` has each item's events in `view`."""
    graphs = {name: pad_graph(graph, len(counts)) for name, graph in graphs.items()}
    if not change.is_stale.any():
        return graphs
    counter = NeighbourCounter(view, counts, ordered=ordered, weighted_by=change.backlog.item_counts)
    parts = _count_stale(counter, graphs, change)
    relations = counter.relations
    scale = (counter.damping / cooccurrence.damp(change.earlier_counts)) ** cooccurrence.ITEM_EXPONENT
    del counter

    def patch(name: str) -> sparse.csr_array:
        fresh = [part[name] for part in parts]
        return patch_graph(graphs[name], fresh, change, column_scale=scale, most=relations[name].neighbours)

    with thread_pool() as parallel_map:
        return dict(zip(graphs, parallel_map(patch, graphs), strict=True))


def _count_stale(
    counter: NeighbourCounter, graphs: Mapping[str, sparse.csr_array], change: GraphChange
) -> list[dict[str, Entries]]:
    """The stale items' rows and the grown ones' columns, in parts, each by relation."""

    def count_rows(occurrences: Occurrences) -> dict[str, Entries]:
        return {name: Entries.of(rows, occurrences.first_item) for name, rows in counter.count(occurrences).items()}

    def count_columns(floors: Mapping[str, Array], occurrences: Occurrences) -> dict[str, Entries]:
        relations = counter.relations.items()
        return {name: _count_columns(counter, each, occurrences, floors[name]) for name, each in relations}

    sampling_rate = np.where(change.has_grown, 1, counter.sampling_rate)  # a sample would miss most of a column
    with thread_pool() as parallel_map:
        parts = list(parallel_map(count_rows, counter.sample(sampling_rate * change.is_stale)))
        if change.has_grown.any():
            floors = {
                name: change.find_floors(graphs[name], each.neighbours) for name, each in counter.relations.items()
            }
            parts += parallel_map(partial(count_columns, floors), counter.sample(change.has_grown.astype(np.float32)))
    return parts


def _count_columns(counter: NeighbourCounter, relation: Relation, occurrences: Occurrences, floors: Array) -> Entries:
    """The entries that lead to the items of `occurrences`, where they are above the row's floor."""
    distances = range(1 - relation.distances.stop, 1 - relation.distances.start)
    reverse = relation._replace(distances=distances, neighbours=len(floors))
    column, row, value = Entries.of(counter.count_relation(reverse, occurrences), occurrences.first_item)
    value *= (counter.damping[row] / counter.damping[column]) ** cooccurrence.ROW_EXPONENT
    return Entries(row, column, value).where(value > floors[row])


def patch_ease_weights(
    weights: sparse.csr_array, view: EventView, around: sparse.csr_array, change: GraphChange
) -> sparse.csr_array:
    """EASE's `weights` with each stale item solved again, in a block with its neighbours in `around`."""
    weights = pad_graph(weights, around.shape[0])
    regression = ease.prepare_regression(view, around.shape[0]) if change.is_stale.any() else None
    if regression is None:
        return weights
    floors = change.find_floors(weights, regression.kept)
    blocks = _find_blocks(np.flatnonzero(change.is_stale), around, weights, regression.counts)
    with thread_pool() as parallel_map:
        fresh = list(parallel_map(partial(_solve_block, regression, change.has_grown, floors), blocks))
    scale = (change.backlog.item_counts.clip(min=1) / change.earlier_counts.clip(min=1)) ** ease.TARGET_EXPONENT
    most = regression.kept
    del regression
    return patch_graph(weights, fresh, change, column_scale=scale.astype(np.float32), most=most)


def _find_blocks(stale: Array, around: sparse.csr_array, weights: sparse.csr_array, counts: Array) -> Iterator[Block]:
    """Each stale item is in one core. The context has its neighbours, and the items that it had weights to."""
    related = abs(around[stale]) + abs(weights[stale])
    for start, stop in cooccurrence.split_by_size(np.diff(related.indptr) + 1, BLOCK_ENTRIES):
        core = stale[start:stop]
        context = np.setdiff1d(related.indices[related.indptr[start] : related.indptr[stop]], core)
        context = context[np.argsort(counts[context], kind="stable")]
        affordable = max(CONTEXT_EVENTS, MOST_CONTEXT_EVENTS * counts[core].sum())
        yield Block(core, context[counts[context].cumsum() <= affordable])


def _solve_block(regression: ease.Regression, has_grown: Array, floors: Array, block: Block) -> Entries:
    """The core's rows, and those of its columns that have grown, where they are above the row's floor."""
    items = block.items.astype(np.int32)
    lower = ease.factorise_block(regression.by_item, regression.ridge, BLOCK_PAIRS, items)
    inverse = torch.cholesky_inverse(lower).numpy()
    counts = np.maximum(regression.counts[items], 1).astype(np.float32)
    weights = inverse * (counts**ease.SOURCE_EXPONENT)[:, None] * -(counts**ease.TARGET_EXPONENT / inverse.diagonal())
    np.fill_diagonal(weights, 0)
    is_core = np.arange(len(items)) >= len(block.context)
    is_entering = (is_core & has_grown[items]) & (np.abs(weights) > floors[items, None])
    row, column = np.nonzero((is_core[:, None] | is_entering) & (weights != 0))
    return Entries(items[row], items[column], weights[row, column])
