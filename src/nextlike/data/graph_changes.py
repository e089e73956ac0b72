"""Which items of a large log's item graphs an update counts again, and how their entries enter the graphs."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from nextlike.data.cooccurrence import split_by_size
from nextlike.data.events import UNKNOWN, pack_pairs, spans
from nextlike.data.fields import Array

GROWTH = 1.25  # an item is counted again once it has this many times the events that it was counted with
# All items are counted again after so large a share of the log has changed, or if that is hardly more work.
MOST_CHANGED_SHARE = 0.05
MOST_ITEM_SHARE = 0.25
MOST_EVENT_SHARE = 0.4
ENTRIES_AT_ONCE = 2_000_000


class Backlog(NamedTuple):
    """How far a large log's item graphs are behind its events, since updates only patch them."""

    item_counts: Array  # [items]: each one's events when its row was counted
    events: int  # those that came or went since all rows were counted


@dataclass(frozen=True)
class GraphChange:
    """Each array is [items].

    An event that is taken back was paired only with items of its user. So the rows of the items that lost an event
    hold all that a forgotten user gave. An item that has grown may belong in any row, so its column is counted too.
    """

    has_grown: Array
    is_stale: Array  # it has grown, or lost an event
    earlier_counts: Array  # those that the graphs were weighted by
    backlog: Backlog  # of the patched graphs

    @classmethod
    def find(cls, backlog: Backlog, old_counts: Array, counts: Array, has_lost: Array) -> Self | None:
        """Compare each item's `counts` with those from before the update. None means that all is counted again."""
        new_items = len(counts) - len(old_counts)
        difference = counts - np.pad(old_counts, (0, new_items))
        earlier_counts = np.pad(backlog.item_counts, (0, new_items))
        has_grown = counts > GROWTH * earlier_counts
        is_stale = has_grown | has_lost | (difference < 0)
        is_stale[UNKNOWN] = False
        changed = backlog.events + int(np.abs(difference).sum())
        if (
            changed > MOST_CHANGED_SHARE * counts.sum()
            or np.count_nonzero(is_stale) > MOST_ITEM_SHARE * np.count_nonzero(counts)
            or counts[is_stale].sum() > MOST_EVENT_SHARE * counts.sum()
        ):
            return None
        return cls(has_grown, is_stale, earlier_counts, Backlog(np.where(is_stale, counts, earlier_counts), changed))

    def find_floors(self, graph: sparse.csr_array, most: int) -> Array:
        """[items]: the size that an entry of a column needs to enter each row, which holds `most`."""
        lengths = np.diff(graph.indptr)
        floors = np.zeros(len(lengths), np.float32)
        if graph.nnz:
            floors[lengths > 0] = np.minimum.reduceat(np.abs(graph.data), graph.indptr[:-1][lengths > 0])
        floors[lengths < most] = 0
        floors[self.is_stale] = np.inf  # the row is counted itself
        return floors


class Entries(NamedTuple):
    """Some entries of a graph."""

    row: Array
    column: Array
    value: Array

    @classmethod
    def of(cls, rows: sparse.csr_array, first_item: int) -> Self:
        """Those of consecutive rows."""
        row = np.arange(first_item, first_item + rows.shape[0], dtype=np.int32).repeat(np.diff(rows.indptr))
        return cls(row, rows.indices, rows.data)

    def where(self, keep: Array) -> Self:
        return type(self)(self.row[keep], self.column[keep], self.value[keep])


def pad_graph(graph: sparse.csr_array, items: int) -> sparse.csr_array:
    """The graph with empty rows and columns for new items. It shares the entries."""
    indptr = np.pad(graph.indptr, (0, items - graph.shape[0]), mode="edge")
    return sparse.csr_array((graph.data, graph.indices, indptr), shape=(items, items))


def patch_graph(
    graph: sparse.csr_array, fresh: list[Entries], change: GraphChange, *, column_scale: Array, most: int
) -> sparse.csr_array:
    """A copy of the graph with the stale items' rows emptied, and the `fresh` entries put in.

    Args:
        graph: With a row for each item.
        fresh: Distinct entries, each in a stale item's row or in a grown one's column.
        change: Which items those are.
        column_scale: [items]: the factor of the column's remaining entries.
        most: A row keeps this many, the largest of either sign.
    """
    row, column, value = map(np.concatenate, zip(*fresh, strict=True))
    entering = sparse.csr_array((value, (row, column)), shape=graph.shape, dtype=np.float32)
    lengths = np.diff(graph.indptr)
    capacity = int(np.minimum(lengths + np.diff(entering.indptr), most).sum())
    data, indices = np.empty(capacity, np.float32), np.empty(capacity, np.int32)
    indptr = np.zeros_like(graph.indptr)
    for start, stop in split_by_size(lengths, ENTRIES_AT_ONCE):
        block, added = graph[start:stop], entering[start:stop]
        block.data *= column_scale[block.indices]
        block.data[change.is_stale[start:stop].repeat(lengths[start:stop])] = 0
        _clear_replaced(block, added, change.has_grown)
        block = sparse.hstack([block, added], format="csr")  # which is quicker than their sum
        block.eliminate_zeros()
        _keep_largest(block, most)
        entries = slice(indptr[start], indptr[start] + block.nnz)
        data[entries] = block.data
        indices[entries] = np.where(block.indices < len(lengths), block.indices, block.indices - len(lengths))
        indptr[start : stop + 1] = entries.start + block.indptr
    return sparse.csr_array((data[: indptr[-1]], indices[: indptr[-1]], indptr), shape=graph.shape)


def _clear_replaced(block: sparse.csr_array, added: sparse.csr_array, has_grown: Array) -> None:
    entries = np.flatnonzero(has_grown[block.indices])
    pairs = pack_pairs(block.indptr.searchsorted(entries, "right") - 1, block.indices[entries])
    row, column, _ = Entries.of(added, 0)
    block.data[entries[np.isin(pairs, pack_pairs(row, column))]] = 0


def _keep_largest(block: sparse.csr_array, most: int) -> None:
    too_long = np.flatnonzero(np.diff(block.indptr) > most)
    starts = block.indptr[too_long]
    entries, row = spans(starts, block.indptr[too_long + 1])
    # Positive floats order as their bits do.
    largest_first = np.argsort((row << 32) - np.abs(block.data[entries]).view(np.int32))
    block.data[entries[largest_first][entries - starts[row] >= most]] = 0
    block.eliminate_zeros()
