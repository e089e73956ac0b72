"""The order in which events are stored."""

from dataclasses import replace

from nextlike.data.events import Events
from nextlike.data.fields import Array
from nextlike.parsing.groups import argsort_by, mark_changes


def argsort_events(events: Events) -> Array:
    """The order by user, time and basket. Within a basket it does not depend on the order of the rows."""
    kind = events.kind * ~events.in_history  # a funnel's first and later events sort alike
    return argsort_by(events.user, events.time, events.basket, events.item, kind, events.level)


def number_baskets(events: Events) -> Events:
    """Number the baskets of sorted events from 0."""
    opens_basket = mark_changes(events.user, events.time, events.basket)
    return replace(events, basket=opens_basket.cumsum() - 1)
