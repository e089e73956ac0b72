"""Count each item's strongest co-occurrence neighbours, within a budget of time and memory."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nextlike.data.baskets import EXACT_EVENTS, MAX_DISTANCE, PAIR_BUDGET, Baskets
from nextlike.data.events import spans
from nextlike.data.fields import Array
from nextlike.data.histories import EventView
from nextlike.runtime.thread_pool import thread_pool

MOST_ENTRIES = 32_000_000  # of all graphs together
FEWEST_KEPT = 0.04  # as a share of each relation's `neighbours`
SHORTEST_REACH = 6  # the budget stops halving the distance at this many baskets
PAIRS_AT_ONCE = 1_000_000
OCCURRENCES_AT_ONCE = 4_000_000
ITEM_EXPONENT = -0.2  # an entry is multiplied by this power of each of its items' damped counts
ROW_EXPONENT = -0.5  # and by this one of its row's


class Relation(NamedTuple):
    """One way in which two items can co-occur in a user's history."""

    distances: range  # in baskets, from the item to its neighbour
    neighbours: int  # how many each item keeps, in a catalogue that is small enough
    decay: float  # when scoring, a history item's weight is multiplied by this for each later basket
    by_distance: bool = False  # whether a pair counts 1 / distance
    floor: float = 5e-3  # a smaller share of a user's item-kNN scores tells little

    def limit(self, max_distance: int, kept_share: float) -> "Relation":
        distances = range(max(self.distances.start, -max_distance), min(self.distances.stop, max_distance + 1))
        return self._replace(distances=distances, neighbours=round(self.neighbours * kept_share))


ORDERED_RELATIONS = {
    "around": Relation(range(-MAX_DISTANCE, MAX_DISTANCE + 1), neighbours=100, decay=0.97),  # the user's taste
    "after": Relation(range(21), neighbours=200, decay=0.75, by_distance=True),  # or in the same basket
    "before": Relation(range(-20, 0), neighbours=50, decay=0, by_distance=True),  # which can count against an item
    "next": Relation(range(1, 2), neighbours=50, decay=0),
}
UNORDERED_RELATIONS = {"around": Relation(range(1), neighbours=200, decay=1, floor=1e-3)}  # a history is one basket


class Occurrences(NamedTuple):
    """The baskets that hold each of a range of items."""

    first_item: int
    starts: Array  # [items + 1], into the other two
    basket: Array
    weight: Array


def get_relations(*, ordered: bool) -> dict[str, Relation]:
    return ORDERED_RELATIONS if ordered else UNORDERED_RELATIONS


def count_neighbours(
    view: EventView, counts: Array, *, ordered: bool, reach: int = MAX_DISTANCE
) -> dict[str, sparse.csr_array]:
    """A graph for each relation. [a, b] is how often b occurs within `reach` baskets of a, damped by their `counts`."""
    relations, items = get_relations(ordered=ordered), len(counts)
    if not counts.any():
        return {name: sparse.csr_array((items, items), dtype=np.float32) for name in relations}
    blocks: dict[str, list[sparse.csr_array]] = {name: [] for name in relations}
    counter = NeighbourCounter(view, counts, ordered=ordered, reach=reach)
    with thread_pool() as parallel_map:
        for rows in parallel_map(counter.count, counter.sample(counter.sampling_rate)):
            for name, block in rows.items():
                blocks[name].append(block)
    del counter
    # Popping frees each relation's blocks as soon as they are joined.
    return {name: sparse.vstack(blocks.pop(name), format="csr") for name in relations}


def join_relations(neighbours: Mapping[str, sparse.csr_array]) -> sparse.csr_array:
    """One graph to start the item vectors from: "around" and "after" in equal parts."""
    around = neighbours["around"]
    if "after" not in neighbours or not around.nnz:
        return around
    after = neighbours["after"]
    return around * (after.sum() / around.sum()) + after


def damp(counts: Array) -> Array:
    return (counts + 10).astype(np.float32)


class NeighbourCounter:
    """Counts the rows of every graph, for one range of items after another.

    Args:
        view: The events. There must be some.
        counts: Each item's interactions in `view`.
        ordered: Whether the log has an order.
        reach: The most baskets between an item and its neighbour.
        weighted_by: The counts that damp the entries, if not `counts`.

    Attributes:
        relations: As the budget limits them.
        sampling_rate: [items]: the share of its occurrences that the budget allows.
    """

    def __init__(
        self,
        view: EventView,
        counts: Array,
        *,
        ordered: bool,
        reach: int = MAX_DISTANCE,
        weighted_by: Array | None = None,
    ) -> None:
        self._counts = counts
        self.damping = damp(counts if weighted_by is None else weighted_by)
        item_weights = self.damping**ITEM_EXPONENT
        self._baskets = Baskets.build(view, int(counts.sum()), item_weights=item_weights, ordered=ordered)
        self._max_distance, self.sampling_rate = _fit_budget(self._baskets, counts, reach if ordered else 0)

        relations = get_relations(ordered=ordered)
        entries_an_item = sum(relation.neighbours for relation in relations.values())
        kept_share = np.clip(MOST_ENTRIES / len(counts) / entries_an_item, FEWEST_KEPT, 1)
        self.relations = {name: relation.limit(self._max_distance, kept_share) for name, relation in relations.items()}

    def sample(self, rate: Array) -> Iterator[Occurrences]:
        """This share of each item's occurrences, in ranges of items."""
        return _sample_occurrences(
            self._baskets.contents,
            expected=self._counts * rate,
            sampling_rate=rate,
            item_weights=self.damping**ROW_EXPONENT / np.where(rate > 0, rate, 1),
            block_size=PAIRS_AT_ONCE * self._counts.sum() / self._baskets.estimate_pairs(self._max_distance),
        )

    def count(self, occurrences: Occurrences) -> dict[str, sparse.csr_array]:
        return {name: self.count_relation(relation, occurrences) for name, relation in self.relations.items()}

    def count_relation(self, relation: Relation, occurrences: Occurrences) -> sparse.csr_array:
        return _count_relation(self._baskets, relation, occurrences)


def _fit_budget(baskets: Baskets, counts: Array, max_distance: int) -> tuple[int, Array]:
    """How many baskets away to look, and at what share of each item's occurrences. Rare items keep all theirs."""
    events = int(counts.sum())
    budget = PAIR_BUDGET * events**0.5
    if events <= EXACT_EVENTS or baskets.estimate_pairs(max_distance) <= budget:
        return max_distance, np.ones(len(counts), np.float32)
    while max_distance > SHORTEST_REACH and baskets.estimate_pairs(max_distance) > 1.5 * budget:
        max_distance //= 2
    affordable = events * budget / baskets.estimate_pairs(max_distance)
    roots = np.sqrt(np.maximum(counts, 1), dtype=np.float32)
    factor = 100.0  # an item keeps this many times the root of its count
    while factor > 2 and np.minimum(counts, factor * roots).sum() > affordable:
        factor *= 0.9
    return max_distance, np.minimum(factor / roots, 1)


def _sample_occurrences(
    contents: sparse.csr_array, *, expected: Array, sampling_rate: Array, item_weights: Array, block_size: float
) -> Iterator[Occurrences]:
    """The transpose of a sample of `contents`, made in several sweeps so that it is never whole in memory."""
    rng = np.random.default_rng(0)
    for low, high in split_by_size(expected, OCCURRENCES_AT_ONCE):
        parts = []
        for start in range(0, contents.nnz, OCCURRENCES_AT_ONCE):
            item = contents.indices[start : start + OCCURRENCES_AT_ONCE]
            chosen = np.flatnonzero((item >= low) & (item < high))
            chosen = chosen[rng.random(len(chosen), np.float32) < sampling_rate[item[chosen]]]
            item = item[chosen]
            entry = (chosen + start).astype(np.int32)
            basket = contents.indptr.searchsorted(entry, "right").astype(np.int32) - 1
            parts.append((contents.data[entry] * item_weights[item], item - low, basket))
        weight, row, basket = map(np.concatenate, zip(*parts, strict=True))
        by_item = sparse.csr_array((weight, (row, basket)), shape=(high - low, contents.shape[0]))
        for first, stop in split_by_size(np.diff(by_item.indptr), block_size):
            starts = by_item.indptr[first : stop + 1]
            entries = slice(starts[0], starts[-1])
            yield Occurrences(low + first, starts - starts[0], by_item.indices[entries], by_item.data[entries])


def split_by_size(sizes: Array, total: float) -> Iterator[tuple[int, int]]:
    """Consecutive ranges whose sizes add up to about `total` each."""
    cuts = np.flatnonzero(np.diff(sizes.cumsum() // total)) + 1
    return pairwise([0, *cuts.tolist(), len(sizes)])


def _count_relation(baskets: Baskets, relation: Relation, occurrences: Occurrences) -> sparse.csr_array:
    """The rows of one relation's graph for the items of `occurrences`."""
    distance = np.array(relation.distances, np.int32)
    distance_weight = (1 / np.maximum(abs(distance) * relation.by_distance, 1)).astype(np.float32)
    same_user = baskets.have_same_user(occurrences.basket, relation.distances)
    nearby_basket = (occurrences.basket[:, None] + distance)[same_user]
    weights = (occurrences.weight[:, None] * distance_weight)[same_user]
    starts = np.append(0, np.count_nonzero(same_user, axis=1).cumsum())[occurrences.starts].astype(np.int32)
    nearby = sparse.csr_array((weights, nearby_basket, starts), shape=(len(starts) - 1, baskets.contents.shape[0]))
    return keep_strongest(nearby @ baskets.contents, occurrences.first_item, relation.neighbours)


def keep_strongest(block: sparse.csr_array, first_item: int, count: int) -> sparse.csr_array:
    """Each row's `count` largest entries, leaving out the item itself."""
    sizes, starts, stops = np.diff(block.indptr), block.indptr[:-1], block.indptr[1:]
    row_item = np.arange(first_item, first_item + len(sizes), dtype=np.int32).repeat(sizes)
    block.data[block.indices == row_item] = 0

    # Positive floats order as their bits do, so one integer orders by weight and carries the item along.
    keys = block.data.view(np.int32).astype(np.int64) << 32 | block.indices
    too_long = sizes > count
    for start, stop in zip(starts[too_long].tolist(), stops[too_long].tolist(), strict=True):
        keys[start:stop].partition(stop - start - count)
    sizes = np.minimum(sizes, count)
    kept, _ = spans(stops - sizes, stops)
    keys = keys[kept]

    weights = (keys >> 32).astype(np.int32).view(np.float32)
    indptr = np.append(0, sizes.cumsum()).astype(np.int32)
    strongest = sparse.csr_array((weights, keys.astype(np.int32), indptr), shape=block.shape)
    strongest.eliminate_zeros()
    return strongest
