"""Tell when an exported event and one that was posted to the server are the same, though their times differ.

The shop, its client and the server each have a clock. An export may round times, or give local ones without a zone.
"""

from enum import IntEnum

import numpy as np
import pandas as pd

from nextlike.data.events import DAY, SECOND
from nextlike.data.fields import Array
from nextlike.ingest.hashing import hash_columns, pair_off
from nextlike.parsing.clocks import HOUR

LIVE_MARK = "live"
TOLERANCE = 300 * SECOND
_ROUNDINGS = (DAY, HOUR, 60 * SECOND, 1)  # coarsest first, so that an event before midnight keeps its day
_ZONE_STEP = 900 * SECOND
_MOST_ZONE_OFFSET = 14 * HOUR
_MIN_SHIFTED = 10  # events that must agree on a zone's offset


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
            unpaired = np.setdiff1d(exported, pairs[:, 1])
            pairs = np.vstack([pairs, _pair_inexactly(posted[twin < 0], unpaired, key, time)])
        time[pairs[:, 0]] = time[pairs[:, 1]]
        origin[pairs.ravel()] = Origin.BOTH


def _pair_inexactly(posted: Array, exported: Array, key: Array, time: Array) -> Array:
    """Pair them as they are timed, and then by each offset that most of the rest agree on: summer's and winter's."""
    pairs = np.zeros((0, 2), np.int64)
    offset: int | None = 0
    while offset is not None:
        before = len(pairs)
        for rounding in _ROUNDINGS:
            rounded = exported[time[exported] % rounding == 0]
            if len(posted) and len(rounded):
                found = _pair_near(posted, rounded, key, time, rounding, offset)
                pairs = np.vstack([pairs, found])
                posted, exported = np.setdiff1d(posted, found[:, 0]), np.setdiff1d(exported, found[:, 1])
        offset = None if offset and len(pairs) == before else _guess_offset(posted, exported, key, time)
    return pairs


def _guess_offset(posted: Array, exported: Array, key: Array, time: Array) -> int | None:
    """How far the export's clock is ahead, if most posted events have their nearest exported one at that distance."""
    if min(len(posted), len(exported)) < _MIN_SHIFTED:
        return None
    own, theirs = (
        pd.DataFrame({"key": key[rows], "time": time[rows]}).sort_values("time") for rows in (posted, exported)
    )
    theirs["twin"] = theirs.index
    nearest = pd.merge_asof(
        own, theirs, on="time", by="key", direction="nearest", tolerance=_MOST_ZONE_OFFSET + TOLERANCE
    ).dropna()
    gaps = time[exported[nearest["twin"].to_numpy(np.int64)]] - nearest["time"].to_numpy()
    offsets, counts = np.unique(np.round(gaps / _ZONE_STEP).astype(np.int64) * _ZONE_STEP, return_counts=True)
    if counts.max(initial=0) < max(_MIN_SHIFTED, len(gaps) / 3):
        return None
    return int(offsets[counts.argmax()]) or None


def _pair_near(posted: Array, exported: Array, key: Array, time: Array, rounding: int, offset: int) -> Array:
    """Rows of a posted event and its exported twin. Each takes the earliest free twin that is near enough."""
    posted = posted[np.lexsort((time[posted], key[posted]))]
    exported = exported[np.lexsort((time[exported], key[exported]))]
    candidates = list(zip(key[exported].tolist(), time[exported].tolist(), strict=True))
    earliest = time[posted] + offset - TOLERANCE - (rounding - 1)
    latest = time[posted] + offset + TOLERANCE
    pairs = []
    free = 0
    for row, own_key, start, end in zip(posted, key[posted].tolist(), earliest.tolist(), latest.tolist(), strict=True):
        while free < len(candidates) and candidates[free] < (own_key, start):
            free += 1
        if free < len(candidates) and candidates[free] <= (own_key, end):
            pairs.append((row, exported[free]))
            free += 1
    return np.array(pairs, np.int64).reshape(-1, 2)
