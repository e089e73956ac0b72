"""How many interactions each item had before any given time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from nextlike.data.events import DAY, LATEST, NO_TIME
from nextlike.data.fields import Array
from nextlike.data.histories import EventView

MOST_BINS = 8192
FEWEST_BINS = 32
SHORTEST_BIN = DAY // 24  # files without histories hold the counts too, and must not time single events
STRAY_SHARE = 0.001  # of the events, at most, may be dated far after the others
MOST_ENTRIES = 4_000_000  # a larger log gets wider bins
ENTRIES_AT_ONCE = 500_000
BIN_LIMIT = 2**20  # no bin's number reaches this
YEAR = 365 * DAY


@dataclass(frozen=True, eq=False)
class TimeCounts:
    """A sparse histogram of items by time. Bin b starts at `start + b * width`, and bin 0 has earlier events too."""

    start: int
    width: int
    newest: int  # the time of the last interaction
    keys: Array  # sorted: item * BIN_LIMIT + bin, for each bin in which the item has interactions
    cumulative: Array  # [keys + 1]: the interactions of all earlier keys

    @classmethod
    def count(cls, view: EventView, item_counts: Array, start: int, end: int) -> Self:
        """Count the events in bins that divide the time from `start` to `end`."""
        items = len(item_counts)
        is_small = item_counts.sum() <= MOST_ENTRIES
        bins = MOST_BINS if is_small else int(np.clip(MOST_ENTRIES // items, FEWEST_BINS, MOST_BINS))
        nothing = np.zeros(0, np.int64)
        grid = cls(
            start, width=max((end - start) // bins + 1, SHORTEST_BIN), newest=end, keys=nothing, cumulative=nothing
        )
        return grid.recount(view, items, until=end)

    def recount(self, view: EventView, items: int, until: int = LATEST) -> Self:
        """Count other events in the same bins. One that is dated after `until` counts at that time."""
        histogram = sparse.csr_array((items, BIN_LIMIT), dtype=np.int32)
        newest = self.start
        for block, kept in view.marked():
            counted = kept & block.taken & (block.time != NO_TIME)
            time = block.time[counted].clip(max=until)
            newest = int(time.max(initial=newest))
            bins = ((time - self.start) // self.width).clip(0, BIN_LIMIT - 2)
            cells = (block.item[counted], bins.astype(np.int32))
            histogram += sparse.csr_array((np.ones(len(bins), np.int32), cells), histogram.shape)
        histogram.sort_indices()
        keys = (np.arange(items) * BIN_LIMIT).repeat(np.diff(histogram.indptr))
        keys += histogram.indices
        cumulative = np.zeros(len(keys) + 1, np.int64)
        cumulative[1:] = histogram.data
        return replace(self, newest=newest, keys=keys, cumulative=cumulative.cumsum(out=cumulative))

    def is_dated(self, time: Any) -> Any:
        """Whether each time is a date. Row numbers, which stand in for missing times, fall in 1970."""
        return time > (YEAR if self.start > 2 * YEAR else NO_TIME)

    def is_past(self, now: Any) -> Any:
        """Whether a request at each time knows only some of the events. Takes an array or a tensor."""
        return (now <= self.newest) & self.is_dated(now)

    def find_end(self, now: int) -> int:
        """The first bin that a request at `now` does not know whole."""
        return max(now - self.start, 0) // self.width if self.is_past(now) else self.bins

    def count_before(self, item: int, bins: Array) -> Array:
        """The item's interactions before each of the `bins`, plus a constant."""
        return np.asarray(self.cumulative[self.keys.searchsorted(item * BIN_LIMIT + bins)])

    def blocks(self) -> Iterator[tuple[Array, Array, Array]]:
        """Yield the entries' items, bins and counts, in blocks: a large log has tens of millions."""
        for start in range(0, len(self.keys), ENTRIES_AT_ONCE):
            item, bins = np.divmod(self.keys[start : start + ENTRIES_AT_ONCE], BIN_LIMIT)
            yield item, bins, np.diff(self.cumulative[start : start + ENTRIES_AT_ONCE + 1])

    @cached_property
    def totals_before(self) -> Array:
        """[bins + 1]: all items' interactions before each bin."""
        totals = np.zeros(self.bins)
        for _, bins, count in self.blocks():
            totals += np.bincount(bins, count, self.bins)
        return np.append(0, totals.cumsum())

    @property
    def bins(self) -> int:
        """How many bins it takes to hold the newest event."""
        return min((self.newest - self.start) // self.width + 1, BIN_LIMIT - 1)


def find_time_span(view: EventView) -> tuple[int, float]:
    """The time of the last interaction, and how long the log runs until then. Stray dates stretch neither end."""
    events = view.whole.events
    rows = events.sampled_rows()
    counted = events.taken[rows] if view.keep is None else events.taken[rows] & view.keep[rows]
    times = events.time[rows][counted]
    times = times[times != NO_TIME]
    if not len(times):
        return NO_TIME, 1
    start = np.quantile(times, 0.01)
    end = np.quantile(times, 1 - STRAY_SHARE, method="lower")
    limit = end + max((end - start) / 4, 31 * DAY)
    now = NO_TIME
    for block, kept in view.marked():
        now = int(block.time[kept & block.taken & (block.time <= limit)].max(initial=now))
    return now, max(float(now - start), 1)
