"""Histories as they were at an earlier time."""

from dataclasses import replace

import numpy as np

from nextlike.data.events import NO_TIME, Events, Kind, pack_pairs
from nextlike.data.fields import Array
from nextlike.ingest.logs.returns import undo_returned_purchases
from nextlike.ingest.schema import Schema


def cut_events(events: Events, until: Array, schema: Schema) -> Events:
    """Leave out the events after each user's time, and what they revealed about earlier ones.

    Args:
        events: Sorted events. Those without a time stay.
        until: A time for each user. An event at exactly that time stays, and NO_TIME keeps all.
        schema: The training data's.
    """
    limit = until[events.user]
    is_later = (events.time > limit) & (limit != NO_TIME)
    if not is_later.any():
        return events
    earlier = events[~is_later]
    if schema.has_funnels:
        return _unlabel_later_likes(earlier)
    # A purchase that was returned only afterwards is a purchase again.
    kind = np.where(earlier.kind == Kind.UNDONE, Kind.TAKEN, earlier.kind).astype(np.int8)
    return undo_returned_purchases(replace(earlier, kind=kind))


def _unlabel_later_likes(events: Events) -> Events:
    """A view is labelled by the purchase that followed it, which may have been cut."""
    pairs = pack_pairs(events.user, events.item)
    has_like = np.isin(pairs, pairs[events.liked > 0])
    label = np.where((events.label > 0) & ~has_like, 0, events.label).astype(np.int8)
    return replace(events, label=label)
