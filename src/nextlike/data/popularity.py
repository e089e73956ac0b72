"""How much each item is taken: in all, lately, and again by the same user."""

import numpy as np

from nextlike.data.events import Events, pack_pairs
from nextlike.data.fields import Array
from nextlike.data.histories import EventView

TREND_HALF_LIVES = (1 / 100, 1 / 20)  # as shares of the time that the log covers
ITEM_SIGNALS = 1 + len(TREND_HALF_LIVES)


def item_signals(view: EventView, counts: Array, *, calendar: bool) -> Array:
    """[ITEM_SIGNALS, items]: the log count, then the log of the recent counts against it."""
    signals = np.zeros((ITEM_SIGNALS, len(counts)), np.float32)
    signals[0] = np.log(counts + 0.5)
    if calendar and counts.any():
        recent = _recent_counts(view, len(counts))
        signals[1:] = np.log(recent + 0.2) - np.log(counts * recent.sum(1, keepdims=True) / counts.sum() + 0.2)
    return signals


def _recent_counts(view: EventView, items: int) -> Array:
    events, rows = view.whole.events, view.whole.events.sampled_rows()
    now = max(block.time[taken].max() for block, kept in view.marked() if (taken := kept & block.taken).any())
    times = events.time[rows][events.taken[rows] & (True if view.keep is None else view.keep[rows])]
    # The first events are left out of the span, so that a stray date in 1970 does not stretch it.
    span = max(now - np.quantile(times, 0.01), 1) if len(times) else 1
    recent = np.zeros((len(TREND_HALF_LIVES), items))
    for block, kept in view.marked():
        taken = kept & block.taken
        item, age = block.item[taken], (now - block.time[taken]) / span
        for counts, half_life in zip(recent, TREND_HALF_LIVES, strict=True):
            np.add.at(counts, item, np.exp2(age / -half_life))
    return recent


def loyalty(view: EventView, counts: Array) -> Array:
    """The log of how often a user who takes an item does so."""
    takers = counts.copy()
    for block, kept in view.marked():
        np.subtract.at(takers, _taken_again(block, kept & block.taken), 1)
    return np.log((counts + 3) / (takers + 3)).astype(np.float32)


def _taken_again(events: Events, taken: Array) -> Array:
    """An item for each time that a user took it after the first."""
    pairs = pack_pairs(events.user[taken], events.item[taken])
    pairs.sort()
    return pairs[1:][pairs[1:] == pairs[:-1]] & 0xFFFFFFFF
