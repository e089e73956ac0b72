"""A log's orders, or what stands for them, and how often two items share one."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from nextlike.data.cooccurrence import keep_strongest, split_by_size
from nextlike.data.events import DAY, NO_TIME, UNKNOWN, Events, pack_pairs
from nextlike.data.fields import Array
from nextlike.data.histories import EventView

MAX_SIZE = 100  # a larger order is counted in pieces
MOST_WORK = 200_000_000  # in pairs of lines; of a larger log, only the newest orders are counted
LINE_WORK = 50  # a line costs as much as so many pairs
PAIRS_AT_ONCE = 2_000_000
HALF_LIFE = 120 * DAY
HALF_LIVES = 4  # the most that a log spans, or nearly all of a long one would count for nothing
FULL_WEIGHT_SIZE = 15  # a larger order counts less
SMOOTHING = 5  # orders
NEIGHBOURS = 300
FEWEST_NEIGHBOURS = 20
MOST_ENTRIES = 4_000_000


class Orders(NamedTuple):
    """The distinct items of each order, end to end."""

    item: Array  # [lines]
    size: Array  # [orders]
    user: Array  # [orders]
    time: Array  # [orders]

    @classmethod
    def collect(cls, view: EventView, order_keys: Array | None = None) -> Self:
        """Group the interactions.

        Args:
            view: The events.
            order_keys: For each event of the whole log, what it shares with the others of its user and order.
                None takes the baskets.
        """
        whole = view.whole.events
        parts = []
        for rows, block in whole.blocks():
            kept = block.in_history & (block.item != UNKNOWN)
            if view.keep is not None:
                kept &= view.keep[rows]
            keys = block.basket if order_keys is None else order_keys[rows]
            orders = cls._group(block, np.flatnonzero(kept), keys)
            parts.append(orders._keep_newest(MOST_WORK * len(block) / max(len(whole), 1)))
        return cls._make(np.concatenate(column) for column in zip(*parts, strict=True))

    @classmethod
    def _group(cls, events: Events, rows: Array, keys: Array) -> Self:
        # The pieces of a long history are runs in time, and those of a large basket are random.
        shuffled = np.random.default_rng(0).permutation(rows)
        rows = shuffled[np.lexsort((events.time[shuffled], keys[shuffled], events.user[shuffled]))]
        user, key = events.user[rows], keys[rows]
        opens = np.ones(len(rows), bool)
        opens[1:] = (user[1:] != user[:-1]) | (key[1:] != key[:-1])
        place = np.arange(len(rows)) - np.flatnonzero(opens)[opens.cumsum() - 1]
        opens = place % MAX_SIZE == 0
        lines = np.sort(pack_pairs(opens.cumsum() - 1, events.item[rows]))
        lines = lines[np.diff(lines, prepend=-1) > 0]
        return cls(lines.astype(np.int32), np.bincount(lines >> 32), user[opens], events.time[rows[opens]])

    def _keep_newest(self, most_work: float) -> Self:
        newest_first = np.argsort(self.time, kind="stable")[::-1]
        work = self.size * (self.size + LINE_WORK)
        kept = np.zeros(len(self.size), bool)
        kept[newest_first] = work[newest_first].cumsum() <= most_work
        return type(self)(self.item[kept.repeat(self.size)], self.size[kept], self.user[kept], self.time[kept])

    @property
    def starts(self) -> Array:
        """Order o's items are `item[starts[o]:starts[o + 1]]`."""
        return np.append(0, self.size.cumsum())


@dataclass(frozen=True, eq=False)
class OrderCounts:
    """Weighted numbers of orders. Old and large ones count less."""

    totals: Array  # [items]: those that hold the item
    together: sparse.csr_array  # [items, items]: those that hold both, for each item's strongest partners

    @classmethod
    def count(cls, orders: Orders, items: int, *, calendar: bool) -> Self:
        weight = np.minimum(FULL_WEIGHT_SIZE / orders.size, 1)
        dated = orders.time != NO_TIME
        if calendar and dated.any():
            times = orders.time[dated]
            first, now = np.quantile(times, [0.05, 0.999])  # not the very ends, which may be stray dates
            half_life = max(HALF_LIFE, (now - first) / HALF_LIVES)
            weight[dated] *= np.exp2(np.minimum(times - now, 0) / half_life)
        line_weight = weight.repeat(orders.size).astype(np.float32)
        totals = np.bincount(orders.item, line_weight, items).astype(np.float32)

        # Partners are chosen by a measure between the plain count and the cosine, since both are read.
        discount = (totals + SMOOTHING) ** -0.25
        shape, starts = (len(orders.size), items), orders.starts.astype(np.int32)
        by_item = sparse.csr_array((line_weight, orders.item, starts), shape).T.tocsr()
        discounted = sparse.csr_array((discount[orders.item], orders.item, starts), shape)
        pairs = np.bincount(orders.item, orders.size.repeat(orders.size), items)
        neighbours = _choose_neighbours(pairs)
        ranges = split_by_size(pairs, PAIRS_AT_ONCE)
        blocks = [keep_strongest(by_item[start:stop] @ discounted, start, neighbours) for start, stop in ranges]
        together = sparse.vstack(blocks, format="csr")
        together.data /= discount[together.indices]
        return cls(totals, together)


def _choose_neighbours(pairs: Array) -> int:
    """The most partners an item with which the graph stays small enough. `pairs` bounds each item's."""
    counts = range(NEIGHBOURS, FEWEST_NEIGHBOURS, -10)
    return next((count for count in counts if np.minimum(pairs, count).sum() <= MOST_ENTRIES), FEWEST_NEIGHBOURS)
