"""Tell when an exported event and one that was posted to the server are the same, though their times differ.

The server stamps an event a moment after the shop records it, and an export may round times down.
"""

from enum import IntEnum

import numpy as np
import pandas as pd

from nextlike.data.events import DAY, SECOND
from nextlike.data.fields import Array
from nextlike.ingest.hashing import hash_columns, pair_off

LIVE_MARK = "live"
STAMP_TOLERANCE = 300 * SECOND
_ROUNDINGS = (DAY, 60 * SECOND, SECOND, 1000, 1)


class Origin(IntEnum):
    """The values of the mark. Model files store these numbers."""

    EXPORTED = 0
    POSTED = 1  # with its own time
    STAMPED = 2  # posted, and given the server's time
    BOTH = 3  # posted and exported, so it is matched by its exact time from now on


def align_live_times(key: Array, time: Array, origin: Array, *, stored: int, calendar: bool) -> None:
    """Give each posted event the time of its exported twin, so that they match. Changes `time` and `origin`.

    Args:
        key: A hash of each event's user, item and type.
        time: Each event's time.
        origin: Each event's `Origin`.
        stored: How many of the events, from the first, are stored. A twin is looked for among the others.
        calendar: Whether the times are dates. Counters match only exactly.
    """
    is_stored = np.arange(len(key)) < stored
    is_exported = origin == Origin.EXPORTED.value
    is_posted = ~is_exported & (origin != Origin.BOTH.value)
    for side in (is_stored, ~is_stored):
        posted = np.flatnonzero(is_posted & side)
        exported = np.flatnonzero(is_exported & ~side)
        if not len(posted) or not len(exported):
            continue
        exported = exported[pd.Index(key[exported]).isin(key[posted])]
        if not len(exported):
            continue
        twin = pair_off(hash_columns([key[exported], time[exported]]), hash_columns([key[posted], time[posted]]))
        pairs = np.column_stack([posted[twin >= 0], exported[twin[twin >= 0]]])
        if calendar:
            rounding = next(unit for unit in _ROUNDINGS if not (time[is_exported] % unit).any())
            unpaired = np.setdiff1d(exported, pairs[:, 1])
            pairs = np.vstack([pairs, _pair_near(posted[twin < 0], unpaired, key, time, origin, rounding)])
        time[pairs[:, 0]] = time[pairs[:, 1]]
        origin[pairs.ravel()] = Origin.BOTH


def _pair_near(posted: Array, exported: Array, key: Array, time: Array, origin: Array, rounding: int) -> Array:
    """Rows of a posted event and its exported twin. Each takes the earliest free twin that is near enough."""
    posted = posted[np.lexsort((time[posted], key[posted]))]
    exported = exported[np.lexsort((time[exported], key[exported]))]
    candidates = list(zip(key[exported].tolist(), time[exported].tolist(), strict=True))
    tolerances = np.where(origin[posted] == Origin.STAMPED.value, STAMP_TOLERANCE, 0)
    earliest = time[posted] - tolerances - (rounding - 1)
    latest = time[posted] + tolerances
    pairs = []
    free = 0
    for row, own_key, start, end in zip(posted, key[posted].tolist(), earliest.tolist(), latest.tolist(), strict=True):
        while free < len(candidates) and candidates[free] < (own_key, start):
            free += 1
        if free < len(candidates) and candidates[free] <= (own_key, end):
            pairs.append((row, exported[free]))
            free += 1
    return np.array(pairs, np.int64).reshape(-1, 2)
