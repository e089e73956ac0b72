"""Look up pairs of a user and an item among some events."""

import numpy as np

from nextlike.data.events import Events, pack_pairs
from nextlike.data.fields import Array

MOST_TABLE_ITEMS = 2**16  # a longer table takes longer to clear than a search takes


def find_representatives(codes: Array, limit: int) -> Array:
    """For each of the `codes`, which are below `limit`, a position of it. Equal codes get the same one."""
    positions = np.empty(limit, codes.dtype)  # only what is written is read
    index = codes.astype(np.intp, copy=False)
    positions[index] = np.arange(len(codes), dtype=codes.dtype)
    return positions.take(index)


class PairIndex:
    """Gives each pair that has events a slot of its own, from 1 to the number of events. All other pairs get 0."""

    def __init__(self, events: Events, items: int) -> None:
        self._slot_of_item: Array | None = None
        if events.users == 1 and items <= MOST_TABLE_ITEMS:  # a table over the items is quicker than a search
            self._slot_of_item = np.zeros(items, np.int32)
            self._slot_of_item[events.item] = np.arange(1, len(events) + 1)
        else:
            self._pairs = np.append(-1, np.sort(pack_pairs(events.user, events.item)))

    def find(self, user: Array, item: Array) -> Array:
        """The slots of these pairs, in the shape of `item`."""
        if self._slot_of_item is not None:
            return self._slot_of_item.take(item)
        pairs = pack_pairs(user, item)
        slot = self._pairs.searchsorted(pairs, "right") - 1
        return slot * (self._pairs[slot] == pairs)
