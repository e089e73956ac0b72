"""View, cart and purchase of one item in one session are one label."""

from dataclasses import replace

import numpy as np

from nextlike.data.events import NO_TIME, SECOND, Events, Kind
from nextlike.data.fields import Array
from nextlike.parsing.groups import changes, groups, sorted_by

SESSION_GAP = 30 * 60 * SECOND


def in_funnels(events: Events, session: Array, *, by_gap: bool) -> tuple[Events, Array]:
    """The events that stay, sorted, and where each stood. Some may be in funnels already. -1 is no session."""
    if by_gap:
        session = np.where(session >= 0, session, -_sessions_by_gap(events))
    events, keep = _joined(events, session)
    order = sorted_by(events.user, events.time, events.basket)
    return events[order[keep[order]]], order[keep[order]]


def _sessions_by_gap(events: Events) -> Array:
    opens = changes(events.user)
    opens[1:] |= events.time[1:] > events.time[:-1] + SESSION_GAP
    session = opens.cumsum()
    is_return_visit = events.taken & (events.level > 0) & ~events.labelled
    follows = (events.kind == Kind.FOLLOW_UP) | is_return_visit
    if follows.any():
        # A funnel stays whole, though the impressions that kept its session going are no longer stored.
        rows = np.flatnonzero(events.in_history)
        rows = rows[sorted_by(events.user[rows], events.item[rows])]
        session[rows] = session[rows[np.maximum.accumulate(np.where(follows[rows], 0, np.arange(len(rows))))]]
    return session


def _joined(events: Events, session: Array) -> tuple[Events, Array]:
    """The events with their funnel's kinds, labels and baskets, and which to keep.

    An item that is taken opens its funnel with its first event, and its impressions say nothing more. Coming back
    to it is a next item again, with no label of its own. One that is only shown is one label, however often.
    """
    rows = np.flatnonzero(events.kind <= Kind.SHOWN)
    funnel = groups(events.user[rows], session[rows], events.item[rows])
    shown = events.kind[rows] == Kind.SHOWN
    order = sorted_by(funnel, shown, events.time[rows], events.level[rows])
    rows, shown, opens = rows[order], shown[order], changes(funnel[order])
    kind, label, keep = events.kind.copy(), events.label.copy(), np.ones(len(events), bool)
    label[rows[opens]] = np.maximum.reduceat(np.where(shown, 0, events.liked[rows]), np.flatnonzero(opens))
    label[rows[~opens]] = -1
    kind[rows[opens & ~shown]], kind[rows[~opens]] = Kind.TAKEN, Kind.FOLLOW_UP
    opener = rows[opens][opens.cumsum() - 1]
    comes_back = (events.level[rows] == events.level[opener]) & (events.time[rows] > events.time[opener])
    kind[rows[comes_back & ~shown & (events.level[rows] > 0)]] = Kind.TAKEN
    keep[rows[~opens & shown]] = False
    # Without times, baskets are read in any order, so a purchase in a basket of its own could precede its view.
    basket = events.basket.copy()
    basket[rows] = np.where(events.time[rows] == NO_TIME, basket[opener], basket[rows])
    return replace(events, kind=kind, label=label, basket=basket), keep
