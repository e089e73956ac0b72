"""The rules about a list as a whole: pins, caps, a share of new items, and variety. They give way in that order."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from torch import Tensor

from nextlike.data.fields import Array
from nextlike.ranking.columns import Candidates
from nextlike.ranking.rules.base import NO_ITEMS, Reranker
from nextlike.ranking.scorer import Scorer
from nextlike.signals.query import Query


class Pin(NamedTuple):
    rank: int
    items: Array  # codes; the best of them is pinned


class Cap(NamedTuple):
    at_most: int
    by_item: sparse.csr_array  # [items, groups]
    by_group: sparse.csc_array  # the same


class Variety(NamedTuple):
    at_most: int
    find_alike: Callable[[int], Array]  # an item's near-duplicates


@dataclass(frozen=True)
class Layout(Reranker):
    """It chooses each list from the whole catalogue and masks all else, so it comes after every other rule."""

    pins: tuple[Pin, ...] = ()
    caps: tuple[Cap, ...] = ()
    new_items: int = 0  # the fewest that are not in the user's history
    varieties: tuple[Variety, ...] = ()

    def rerank(self, sort_keys: Tensor, query: Query, scorer: Scorer) -> Tensor:
        events = query.histories.events
        is_seen = events.seen
        for user, keys in enumerate(sort_keys.numpy()):
            own_rows = slice(events.offsets[user], events.offsets[user + 1])
            is_new = np.ones(len(keys), bool)
            is_new[events.item[own_rows][is_seen[own_rows]]] = False
            listed = self._make_list(keys, is_new, query.k)
            keys.fill(-np.inf)
            keys[listed] = np.arange(len(listed), 0, -1)
        return sort_keys

    def list_favoured(self) -> Array:
        return np.concatenate([NO_ITEMS, *(pin.items for pin in self.pins)])

    def for_columns(self, columns: Candidates) -> Self:
        def find_alike(variety: Variety, column: int) -> Array:
            return columns.locate(variety.find_alike(int(columns.items[column])))

        caps = []
        for cap in self.caps:
            by_column = cap.by_item[columns.items]
            caps.append(Cap(cap.at_most, by_column, by_column.tocsc()))
        pins = [Pin(pin.rank, columns.locate(pin.items)) for pin in self.pins]
        varieties = [Variety(variety.at_most, partial(find_alike, variety)) for variety in self.varieties]
        return replace(self, pins=tuple(pins), caps=tuple(caps), varieties=tuple(varieties))

    def _make_list(self, keys: Array, is_new: Array, k: int) -> list[int]:
        listed = self._fill(keys, is_new, k, new_first=False)
        if self.caps and is_new[listed].sum() < min(self.new_items, k):  # old items may have filled the caps
            return self._fill(keys, is_new, k, new_first=True)
        return listed

    def _fill(self, keys: Array, is_new: Array, k: int, *, new_first: bool) -> list[int]:
        draft = _Draft(self, keys)
        pinned = self._take_pins(draft, k)
        missing_new = self.new_items - int(is_new[list(pinned.values())].sum())
        listed = []
        new_items = np.flatnonzero(is_new) if missing_new > 0 else None
        for places_left in range(k - len(pinned), 0, -1):
            item = None
            if missing_new >= (1 if new_first else places_left):
                item = draft.take_best(new_items)
            if item is None:
                item = draft.take_best()
            if item is None:
                break
            listed.append(item)
            missing_new -= int(is_new[item])
        listed.sort(key=lambda item: -keys[item])
        for rank in sorted(pinned):
            listed.insert(rank - 1, pinned[rank])
        return listed

    def _take_pins(self, draft: "_Draft", k: int) -> dict[int, int]:
        """The pinned items by rank. A pin whose rank is taken gets the next free one."""
        pinned: dict[int, int] = {}
        for pin in self.pins:
            rank = pin.rank
            while rank in pinned:
                rank += 1
            item = draft.take_best(pin.items, over_caps=True) if rank <= k else None
            if item is not None:
                pinned[rank] = item
        return pinned


class _Draft:
    """One list in the making. It masks the items that each pick rules out, in copies of the sort keys."""

    def __init__(self, layout: Layout, keys: Array) -> None:
        self._layout = layout
        self._unlisted = keys.copy()
        self._within_caps = keys.copy()
        self._varied = keys.copy()  # within the caps too
        self._group_counts: dict[tuple[int, int], int] = {}
        self._alike_counts = [np.zeros(len(keys), np.int32) for _ in layout.varieties]

    def take_best(self, among: Array | None = None, *, over_caps: bool = False) -> int | None:
        """Pick the best item that the caps allow, and a near-duplicate only if there is no other."""
        if among is not None and not len(among):
            return None
        pools = [self._varied, self._within_caps]
        if over_caps:
            pools.append(self._unlisted)
        for keys in pools:
            item = int(keys.argmax() if among is None else among[keys[among].argmax()])
            if keys[item] > -np.inf:
                self._take(item)
                return item
        return None

    def _take(self, item: int) -> None:
        self._unlisted[item] = self._within_caps[item] = self._varied[item] = -np.inf
        for number, cap in enumerate(self._layout.caps):
            for group in _get_entries(cap.by_item, item).tolist():
                count = self._group_counts.get((number, group), 0) + 1
                self._group_counts[number, group] = count
                if count == cap.at_most:
                    members = _get_entries(cap.by_group, group)
                    self._within_caps[members] = self._varied[members] = -np.inf
        for variety, counts in zip(self._layout.varieties, self._alike_counts, strict=True):
            alike = variety.find_alike(item)
            new_counts = counts[alike] + 1
            counts[alike] = new_counts
            self._varied[alike[new_counts >= variety.at_most]] = -np.inf


def _get_entries(matrix: sparse.csr_array | sparse.csc_array, index: int) -> Array:
    """The columns of a CSR matrix's row, or the rows of a CSC matrix's column."""
    return matrix.indices[matrix.indptr[index] : matrix.indptr[index + 1]]
