"""Cut a catalogue into overlapping blocks of related items, each small enough for dense algebra."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nextlike.data.fields import Array

FIRST_GROWTH = 8  # items that join a core's first one; after that it doubles
MOST_CONTEXT_EVENTS = 30  # times the core's, or every block of a long tail would read all the bestsellers' events


class Block(NamedTuple):
    core: Array  # an item is in the core of one block
    context: Array  # the other items that are most related to the core

    @property
    def items(self) -> Array:
        """The context, then the core."""
        return np.concatenate([self.context, self.core])


def find_blocks(graph: sparse.csr_array, counts: Array, *, core_size: int, context_size: int) -> Iterator[Block]:
    """Grow each core from the most popular item that has none yet, along the co-occurrence `graph`.

    An item with no neighbours is in no core. No step reads the whole catalogue, so the time is linear in its size.
    """
    is_free = np.diff(graph.indptr) > 0
    typical_events = counts.sum() * core_size / max(np.count_nonzero(is_free), 1)
    row_scale = 1 / (graph.sum(1) + 1e-30)
    seeds = (item for item in np.argsort(-counts, kind="stable").tolist() if is_free[item])

    def find_related(core: Array) -> tuple[Array, Array]:
        rows = graph[core]
        shares = rows.data * row_scale[core].repeat(np.diff(rows.indptr))
        items, index = find_distinct(rows.indices, len(counts))
        return items, np.bincount(index, shares)

    for seed in seeds:
        core = np.array([seed])
        is_free[seed] = False
        related, affinity = find_related(core)
        while len(core) < core_size:
            wanted = min(core_size - len(core), max(len(core), FIRST_GROWTH))
            free = is_free[related]
            # Popular items are related to everything, so the count is discounted.
            joining = _select_largest(related[free], affinity[free] / np.sqrt(counts[related[free]] + 10), wanted)
            if not len(joining):
                joining = np.fromiter(islice(seeds, max(wanted // 2, 1)), np.int64)
            if not len(joining):
                break
            is_free[joining] = False
            core = np.append(core, joining)
            related, affinity = find_related(core)

        outside = ~np.isin(related, core, kind="sort")
        context = _select_largest(related[outside], affinity[outside], context_size)
        context = context[np.argsort(counts[context], kind="stable")]
        affordable = counts[context].cumsum() <= MOST_CONTEXT_EVENTS * max(counts[core].sum(), typical_events)
        yield Block(core, context[affordable])


def find_distinct(codes: Array, limit: int) -> tuple[Array, Array]:
    """`np.unique` with its inverse, for codes below `limit`, but in no order and so without sorting."""
    positions = np.arange(len(codes), dtype=np.int32)
    table = np.empty(limit, np.int32)
    table[codes] = positions
    distinct = codes[table[codes] == positions]
    table[distinct] = positions[: len(distinct)]
    return distinct, table[codes]


def _select_largest(items: Array, values: Array, count: int) -> Array:
    if len(items) <= count:
        return items
    return items[np.argpartition(-values, count)[:count]]
