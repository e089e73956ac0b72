"""Which items stopped selling long ago."""

import numpy as np

from nextlike.data.events import DAY, LATEST
from nextlike.data.fields import Array
from nextlike.data.time_counts import BIN_LIMIT, TimeCounts

SHORTEST_SILENCE = 28 * DAY
SILENT_SHARE = 0.1  # of the time that the log covers
FEWEST_SALES = 10  # fewer give no rate to judge by
CHANCE = 1e-4  # that an item which still sells at its rate is silent for so long


def find_stopped(counts: TimeCounts | None, items: int, now: int = LATEST) -> Array:
    """[items]: which have been silent at `now` for long, and for far longer than their own rate explains.

    Time is measured in the log's events, so that a quiet season or a growing shop misleads no rate.
    """
    stopped = np.zeros(items, bool)
    if counts is None:
        return stopped
    end = counts.find_end(now)
    item_starts = np.arange(items) * BIN_LIMIT
    starts, stops = counts.keys.searchsorted(item_starts), counts.keys.searchsorted(item_starts + end)
    sales = stops - starts  # a burst within one bin counts once
    judged = np.flatnonzero(sales >= FEWEST_SALES)
    first = counts.keys[starts[judged]] % BIN_LIMIT
    after_last = counts.keys[stops[judged] - 1] % BIN_LIMIT + 1

    is_long = end - after_last >= max(SILENT_SHARE * end, SHORTEST_SILENCE / counts.width)
    totals = counts.totals_before
    active_share = (totals[after_last] - totals[first]) / (totals[end] - totals[first])
    chance = active_share ** (sales[judged] - 1)  # that every sale after the first falls in the active part
    stopped[judged] = is_long & (chance < CHANCE)
    return stopped
