"""A purchase that was sent back in full is no purchase."""

from dataclasses import replace

import numpy as np
import pandas as pd

from nextlike.data.events import Events, Kind, pack_pairs

_ROUNDING = 1e-4  # of a quantity, since 0.1 + 0.2 kg is not exactly 0.3


def undo_returned_purchases(events: Events) -> Events:
    """Mark as `UNDONE` each purchase that later returns cover. A return takes from the latest purchases first."""
    returned = events.kind == Kind.RETURNED.value
    if not returned.any():
        return events
    pair = pack_pairs(events.user, events.item)
    # A cancelled line takes part, since its refund may be exported as a return as well.
    bought = events.taken | (events.kind == Kind.CANCELLED.value)
    rows = np.flatnonzero((bought | returned) & pd.Index(pair).isin(pair[returned]))
    change = np.where(returned[rows], -1.0, 1.0) * events.strength[rows]
    # The user's holding of the item after each event. A purchase survives by how far that stays above its start.
    balance = pd.Series(change).groupby(pair[rows]).cumsum()
    lowest_since = balance[::-1].groupby(pair[rows][::-1]).cummin()[::-1]
    balance_before = balance.to_numpy() - change
    kept = lowest_since.to_numpy() - balance_before
    kind = events.kind.copy()
    kind[rows[events.taken[rows] & (kept <= _ROUNDING * change)]] = Kind.UNDONE
    return replace(events, kind=kind)
