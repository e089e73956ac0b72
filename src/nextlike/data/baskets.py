"""The interactions as one sparse matrix of baskets by items, built a block at a time."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from nextlike.data.fields import Array
from nextlike.data.histories import EventView

MAX_DISTANCE = 50  # baskets further apart than this say nothing of each other
MAX_SIZE = 100  # a larger basket, or history without order, is counted in random groups of this many events
EXACT_EVENTS = 2_000_000  # a larger log is counted within a budget of pairs
PAIR_BUDGET = 40_000  # times the root of the number of events


@dataclass(frozen=True)
class Baskets:
    contents: sparse.csr_array  # [baskets, items], in the log's order: the item's weight over the root of the size
    user: Array  # each basket's user modulo 256, which tells nearby users apart; padded by MAX_DISTANCE at both ends
    user_events: Array  # for each user who has any
    user_baskets: Array

    @classmethod
    def build(cls, view: EventView, interactions: int, item_weights: Array, *, ordered: bool) -> Self:
        """`interactions` is how many the view holds. There must be some."""
        items = np.empty(interactions, np.int32)
        weights = np.empty(interactions, np.float32)
        starts = np.zeros(interactions + 1, np.int32)
        padded_user = np.full(interactions + 2 * MAX_DISTANCE, 255, np.uint8)
        user_events, user_baskets = [], []
        rng = np.random.default_rng(0)
        baskets = users = 0  # so far
        for block, kept in view.marked():
            taken = kept & block.taken
            if not taken.any():
                continue
            starts_user = _find_changes(block.user[taken])
            starts_basket = starts_user | _find_changes(block.basket[taken]) if ordered else starts_user
            item, sizes, first = _split_large(block.item[taken], np.flatnonzero(starts_basket), rng)

            rows = slice(baskets, baskets + len(sizes))
            entries = slice(starts[baskets], starts[baskets] + len(item))
            items[entries] = item
            weights[entries] = item_weights[item] / np.sqrt(sizes, dtype=np.float32).repeat(sizes)
            starts[1:][rows] = entries.start + sizes.cumsum()

            user = starts_user[first].cumsum() - 1
            padded_user[MAX_DISTANCE:][rows] = users + user
            user_events.append(np.bincount(user, sizes))
            user_baskets.append(np.bincount(user))
            baskets = rows.stop
            users += user[-1] + 1
        padded_user[MAX_DISTANCE + baskets :] = users % 256
        contents = sparse.csr_array((weights, items, starts[: baskets + 1]), shape=(baskets, len(item_weights)))
        return cls(contents, padded_user, np.concatenate(user_events), np.concatenate(user_baskets))

    def have_same_user(self, basket: Array, distances: range) -> Array:
        """[baskets, distances]: whether the basket at each distance belongs to the same user."""
        nearby_users = sliding_window_view(self.user, len(distances))[basket + (MAX_DISTANCE + distances.start)]
        return np.asarray(nearby_users == self.user[basket + MAX_DISTANCE, None])

    def estimate_pairs(self, max_distance: int) -> float:
        """The work of counting: pairs of events within `max_distance` baskets, and look-ups that find none."""
        beyond = np.maximum(self.user_baskets - max_distance, 1)
        nearby_events = self.user_events * (1 - beyond * (beyond - 1) / self.user_baskets**2)
        return float(self.user_events @ np.maximum(nearby_events, 2 * max_distance + 1))


def _find_changes(values: Array) -> Array:
    return np.append(True, values[1:] != values[:-1])


def _split_large(item: Array, first: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Split the large ones of the baskets that start at `first`. Returns the items, and the new sizes and starts."""
    sizes = np.diff(first, append=len(item))
    if sizes.max() <= MAX_SIZE:
        return item, sizes, first
    pieces = (sizes + MAX_SIZE - 1) // MAX_SIZE
    first_piece = pieces.cumsum() - pieces
    piece = first_piece.repeat(sizes) + rng.integers(0, pieces.repeat(sizes))
    sizes = np.bincount(piece)
    sizes = sizes[sizes > 0]
    item_by_piece = np.sort(piece << 32 | item).astype(np.int32)
    return item_by_piece, sizes, sizes.cumsum() - sizes
