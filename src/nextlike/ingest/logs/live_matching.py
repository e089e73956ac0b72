"""Tell when an exported event and one that was posted to the server are the same, though their times differ.

The shop, its client and the server each have a clock. An export may round times, or give local ones without a zone.
"""

from enum import IntEnum

import numpy as np
import pandas as pd

from nextlike.data.events import DAY, SECOND, Events, Kind
from nextlike.data.fields import Array
from nextlike.ingest.hashing import hash_columns, pair_off
from nextlike.parsing.clocks import HOUR

LIVE_MARK = "live"
TOLERANCE = 300 * SECOND
_ROUNDINGS = (HOUR, 60 * SECOND, 1)  # after the day, and coarsest first, so that an event keeps its hour
_ZONE_STEP = 900 * SECOND
_MOST_ZONE_OFFSET = 14 * HOUR
_MIN_SHIFTED = 10  # events that must agree on a zone's offset
_MIN_SAME_DATE = 0.1  # the share of them whose local date is their date in UTC
_NO_PAIRS = np.zeros((0, 2), np.int64)


class Origin(IntEnum):
    """The values of the mark. Model files store these numbers."""

    EXPORTED = 0
    POSTED = 1  # with its own time
    STAMPED = 2  # posted, and given the server's time
    BOTH = 3  # posted and exported, so it is matched by its exact time from now on


def hash_live_keys(events: Events, owner: Array, *, by_type: bool) -> Array:
    """A hash of what a posted event shares with its exported twin: the `owner`, the item and the type."""
    parts = [owner, events.item, np.where(events.in_history, Kind.TAKEN, events.kind)]
    return hash_columns([*parts, events.level] if by_type else parts)


def align_live_times(key: Array, time: Array, origin: Array, *, stored: int, calendar: bool, summed: bool) -> Array:
    """Give each posted event the time of its exported twin, so that they match. Changes `time` and `origin`.

    Args:
        key: From `hash_live_keys`.
        time: Each event's time.
        origin: Each event's `Origin`.
        stored: How many of the events, from the first, are stored. A twin is looked for among the others.
        calendar: Whether the times are dates. Counters match only exactly.
        summed: Whether an export's lines of one item and time are one event, so that it may have several twins.

    Returns:
        Rows of a posted event that is to be dropped for that reason, and of the one that stays in its place.
    """
    is_stored = np.arange(len(key)) < stored
    is_exported = origin == Origin.EXPORTED.value
    is_posted = ~is_exported & (origin != Origin.BOTH.value)
    surplus = [_NO_PAIRS]
    for side in (is_stored, ~is_stored):
        posted = np.flatnonzero(is_posted & side)
        exported = np.flatnonzero(is_exported & ~side)
        if not len(posted) or not len(exported):
            continue
        exported = exported[pd.Index(key[exported]).isin(key[posted])]
        if not len(exported):
            continue
        pairs = pair_by_time(posted, exported, key, time, calendar=calendar, summed=summed)
        time[pairs[:, 0]] = time[pairs[:, 1]]
        origin[pairs.ravel()] = Origin.BOTH
        if summed and len(pairs):
            surplus.append(_find_surplus(np.flatnonzero(side & (origin == Origin.BOTH.value)), key, time))
    return np.vstack(surplus)


def pair_by_time(
    posted: Array, exported: Array, key: Array, time: Array, *, calendar: bool, summed: bool = False
) -> Array:
    """Rows of a posted event and its exported twin. `posted` and `exported` are positions in `key` and `time`."""
    twin = pair_off(hash_columns([key[exported], time[exported]]), hash_columns([key[posted], time[posted]]))
    pairs = np.column_stack([posted[twin >= 0], exported[twin[twin >= 0]]])
    if not calendar:
        return pairs
    unpaired = np.setdiff1d(exported, pairs[:, 1])
    return np.vstack([pairs, _pair_inexactly(posted[twin < 0], unpaired, key, time, summed)])


def _find_surplus(rows: Array, key: Array, time: Array) -> Array:
    """Each of the `rows` that has the key and the time of an earlier one, beside the first of those."""
    first = pd.Series(rows).groupby([key[rows], time[rows]]).transform("first").to_numpy()
    return np.column_stack([rows, first])[rows != first]


def _pair_inexactly(posted: Array, exported: Array, key: Array, time: Array, summed: bool) -> Array:
    """Pair them as they are timed, and then by each offset that most of the rest agree on: summer's and winter's."""
    pairs = _NO_PAIRS
    tried = []

    def pair_at(rounding: int, offset: int) -> None:
        nonlocal pairs, posted, exported
        tried.append((rounding, offset))
        rounded = exported[time[exported] % rounding == 0]
        if len(posted) and len(rounded):
            found = _pair_near(posted, rounded, key, time, rounding, offset)
            pairs = np.vstack([pairs, found])
            posted, exported = np.setdiff1d(posted, found[:, 0]), np.setdiff1d(exported, found[:, 1])

    for date_offset in _guess_date_offsets(posted, exported[time[exported] % DAY == 0], key, time):
        pair_at(DAY, date_offset)
    offset: int | None = 0
    while offset is not None:
        before = len(pairs)
        for rounding in _ROUNDINGS:
            pair_at(rounding, offset)
        offset = None if offset and len(pairs) == before else _guess_offset(posted, exported, key, time)
    if summed and len(pairs):
        pairs = np.vstack([pairs, _pair_repeats(posted, pairs[:, 1], key, time, tried)])
    return pairs


def _pair_repeats(posted: Array, paired: Array, key: Array, time: Array, tried: list[tuple[int, int]]) -> Array:
    """Pair those that a rounding and an offset of `tried` bring to the time of an exported event that has a twin."""
    exported = pd.Series(paired, index=hash_columns([key[paired], time[paired]]))
    exported = exported[~exported.index.duplicated()]
    pairs = [_NO_PAIRS]
    for rounding, offset in tried:
        twin = exported.index.get_indexer(pd.Index(_hash_rounded(posted, key, time, rounding, offset)))
        pairs.append(np.column_stack([posted[twin >= 0], exported.to_numpy()[twin[twin >= 0]]]))
        posted = posted[twin < 0]
    return np.vstack(pairs)


def _hash_rounded(rows: Array, key: Array, time: Array, rounding: int, offset: int) -> Array:
    return hash_columns([key[rows], (time[rows] + offset) // rounding * rounding])


def _guess_date_offsets(posted: Array, dated: Array, key: Array, time: Array) -> list[int]:
    """The offset under which most events with a bare date have a twin, and then that of the other season, if any."""
    if min(len(posted), len(dated)) < _MIN_SHIFTED:
        return [0]
    posted = posted[pd.Index(key[posted]).isin(key[dated])]
    exported = pd.Index(hash_columns([key[dated], time[dated]]))
    offsets = sorted(range(-_MOST_ZONE_OFFSET, _MOST_ZONE_OFFSET + 1, HOUR // 2), key=abs)
    has_twin = {offset: exported.isin(_hash_rounded(posted, key, time, DAY, offset)) for offset in offsets}
    best = max(offsets, key=lambda offset: has_twin[offset].sum())
    count = has_twin[best].sum()
    # In any zone some events have their UTC date. If none has, users have only taken yesterday's items again.
    if count < _MIN_SHIFTED or has_twin[0].sum() < _MIN_SAME_DATE * count:
        return [0]
    seasons = [offset for offset in (best - HOUR, best + HOUR) if best and offset in has_twin]
    return [best, *(offset for offset in seasons if (has_twin[offset] & ~has_twin[best]).any())]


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
