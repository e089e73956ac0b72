"""The taken events as one sparse matrix of baskets by items, built a block at a time."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from nextlike.data.fields import Array
from nextlike.data.histories import EventView

REACH = 50  # baskets further apart than this say nothing of each other
GROUP = 100  # a larger basket, or history without order, is counted in random groups of this many events


@dataclass(frozen=True)
class Baskets:
    contents: sparse.csr_array  # [baskets, items], in the log's order: the item's weight over the root of the size
    owner: Array  # each basket's user, with REACH of nobody's at both ends; a uint8 tells nearby users apart
    user_events: Array  # for each user who has any
    user_baskets: Array

    @classmethod
    def of(cls, view: EventView, events: int, item_weights: Array, *, ordered: bool) -> Self:
        """`events` is how many were taken. There must be some."""
        items, weights = np.empty(events, np.int32), np.empty(events, np.float32)
        starts, owner = np.zeros(events + 1, np.int32), np.full(events + 2 * REACH, 255, np.uint8)
        rng, count, users, histories = np.random.default_rng(0), 0, 0, []
        for block, kept in view.marked():
            if not (taken := kept & block.taken).any():
                continue
            arrives = _changes(block.user[taken])
            opens = arrives | _changes(block.basket[taken]) if ordered else arrives
            item, sizes, first = _in_groups(block.item[taken], np.flatnonzero(opens), rng)
            rows, own = slice(count, count + len(sizes)), slice(starts[count], starts[count] + len(item))
            items[own], weights[own] = item, item_weights[item] / np.sqrt(sizes, dtype=np.float32).repeat(sizes)
            starts[1:][rows] = own.start + sizes.cumsum()
            user = arrives[first].cumsum() - 1
            owner[REACH:][rows] = users + user
            histories.append((np.bincount(user, sizes), np.bincount(user)))
            count, users = rows.stop, users + user[-1] + 1
        owner[REACH + count :] = users % 256
        contents = sparse.csr_array((weights, items, starts[: count + 1]), shape=(count, len(item_weights)))
        return cls(contents, owner, *map(np.concatenate, zip(*histories, strict=True)))

    def share_owner(self, basket: Array, distances: range) -> Array:
        """[baskets, distances]: which of the baskets so far from each are of the same user."""
        owners = sliding_window_view(self.owner, len(distances))[basket + (REACH + distances.start)]
        return np.asarray(owners == self.owner[basket + REACH, None])

    def pairs(self, reach: int) -> float:
        """About how many pairs of events are within `reach` baskets of each other. Looking in vain counts too."""
        beyond = np.maximum(self.user_baskets - reach, 1)
        near = self.user_events * (1 - beyond * (beyond - 1) / self.user_baskets**2)
        return float(self.user_events @ np.maximum(near, 2 * reach + 1))


def _changes(values: Array) -> Array:
    return np.append(True, values[1:] != values[:-1])


def _in_groups(item: Array, first: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Cut the large ones of the baskets that start at `first`. Returns the items, and the new sizes and starts."""
    sizes = np.diff(first, append=len(item))
    if sizes.max() <= GROUP:
        return item, sizes, first
    pieces = -(-sizes // GROUP)
    group = (pieces.cumsum() - pieces).repeat(sizes) + rng.integers(0, pieces.repeat(sizes))
    sizes = np.bincount(group)
    sizes = sizes[sizes > 0]
    return np.sort(group << 32 | item).astype(np.int32), sizes, sizes.cumsum() - sizes
