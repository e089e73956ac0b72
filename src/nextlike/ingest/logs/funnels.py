"""Funnels: the view, cart and purchase of one item in one session make one like label."""

from dataclasses import replace

import numpy as np

from nextlike.data.events import NO_TIME, SECOND, Events, Kind
from nextlike.data.fields import Array
from nextlike.parsing.groups import argsort_by, mark_changes, number_groups

SESSION_GAP = 30 * 60 * SECOND


def join_funnels(events: Events, session: Array, *, by_gap: bool, revisits: bool) -> tuple[Events, Array]:
    """Group the events into funnels. Returns the events that stay, sorted, and the position that each had.

    Args:
        events: Sorted events. Some may be in funnels already.
        session: Each event's session, or -1 for none.
        by_gap: Whether events with no session get one that ends at a pause of `SESSION_GAP`.
        revisits: Whether viewing an item again is a next-item target, and not a follow-up.
    """
    if by_gap:
        session = np.where(session >= 0, session, -_number_sessions_by_gap(events))
    events, keep = _label_funnels(events, session, revisits)
    order = argsort_by(events.user, events.time, events.basket)
    kept = order[keep[order]]
    return events[kept], kept


def _number_sessions_by_gap(events: Events) -> Array:
    opens_session = mark_changes(events.user)
    opens_session[1:] |= events.time[1:] > events.time[:-1] + SESSION_GAP
    session = opens_session.cumsum()
    is_revisit = events.taken & (events.level > 0) & ~events.labelled
    continues_funnel = (events.kind == Kind.FOLLOW_UP) | is_revisit
    if continues_funnel.any():
        # A stored funnel stays whole, though the impressions that kept its session going are no longer stored.
        rows = np.flatnonzero(events.in_history)
        rows = rows[argsort_by(events.user[rows], events.item[rows])]
        opener = np.maximum.accumulate(np.where(continues_funnel[rows], 0, np.arange(len(rows))))
        session[rows] = session[rows[opener]]
    return session


def _label_funnels(events: Events, session: Array, revisits: bool) -> tuple[Events, Array]:
    """The events with the kinds, labels and baskets that their funnels give them, and which of them to keep.

    A funnel's first interaction carries its label, and its impressions are dropped. Viewing the item again is a
    next-item target with no label. A funnel of impressions alone keeps the first, as one negative label.
    """
    rows = np.flatnonzero(events.kind <= Kind.SHOWN)
    funnel = number_groups(events.user[rows], session[rows], events.item[rows])
    is_shown = events.kind[rows] == Kind.SHOWN
    order = argsort_by(funnel, is_shown, events.time[rows], events.level[rows])
    rows, is_shown = rows[order], is_shown[order]
    opens = mark_changes(funnel[order])
    opener = rows[opens][opens.cumsum() - 1]

    label = events.label.copy()
    liked = np.where(is_shown, 0, events.liked[rows])
    label[rows[opens]] = np.maximum.reduceat(liked, np.flatnonzero(opens))
    label[rows[~opens]] = -1

    kind = events.kind.copy()
    kind[rows[opens & ~is_shown]] = Kind.TAKEN
    kind[rows[~opens]] = Kind.FOLLOW_UP
    is_revisit = (events.level[rows] == events.level[opener]) & (events.time[rows] > events.time[opener])
    kind[rows[revisits & is_revisit & ~is_shown & (events.level[rows] > 0)]] = Kind.TAKEN

    # Without times, baskets are read in any order, so a purchase in a basket of its own could precede its view.
    basket = events.basket.copy()
    basket[rows] = np.where(events.time[rows] == NO_TIME, basket[opener], basket[rows])

    keep = np.ones(len(events), bool)
    keep[rows[~opens & is_shown]] = False
    return replace(events, kind=kind, label=label, basket=basket), keep
