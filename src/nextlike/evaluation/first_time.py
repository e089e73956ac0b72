"""Held-out items that are new to their users."""

from dataclasses import replace

import numpy as np

from nextlike.data.events import pack_pairs
from nextlike.evaluation.holdout import Holdout


def keep_first_time_items(holdout: Holdout) -> Holdout:
    """Only the interactions with items that their user has not had, as one basket a user, so that all count alike."""
    earlier, held = holdout.before.events, holdout.events
    own_pairs = pack_pairs(earlier.user, earlier.item)[earlier.seen]
    is_new = ~np.isin(pack_pairs(held.user, held.item), own_pairs)
    events = held[held.taken & is_new]
    return replace(holdout, events=replace(events, basket=np.zeros_like(events.basket)), returning_only=True)


def starts_after(holdout: Holdout, time: int) -> bool:
    """Whether no held-out interaction is earlier than `time`, as after one cut in time."""
    return bool((holdout.events.time[holdout.events.taken] >= time).all())
