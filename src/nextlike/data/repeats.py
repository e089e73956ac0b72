"""How often users take an item again, which decides whether seen items may be recommended."""

import numpy as np

from nextlike.data.events import LEVELS
from nextlike.data.fields import Array
from nextlike.data.histories import EventView

REPEAT_THRESHOLD = 0.05
HEAVY_USER_QUANTILE = 0.9


def repeat_share(
    view: EventView, named_users: int, *, event_types: bool, strength_counts_events: bool, has_orders: bool
) -> float:
    """The share of history events in which a user does to an item what they did to it before.

    Args:
        view: the events to look at.
        named_users: how many user codes are of named users. Anonymous visits count only if there are no others.
        event_types: whether levels are event types. A purchase after a view is then no repeat, and a second view is.
        strength_counts_events: whether a strength of n stands for n separate events, n - 1 of them repeats.
        has_orders: whether to leave out each user's first order. It can hold no repeat, and is most of a short log.
    """
    users = len(view.whole)
    events, repeats, baskets = np.zeros((3, users))
    for block, kept in view.marked():
        counted = kept & block.in_history
        user, item, level = block.user[counted], block.item[counted], block.level[counted]
        # Rating an item is one kind of event whatever the rating, and taking it unrated is another.
        action = level if event_types else level > 0
        keys_per_user = (int(item.max(initial=0)) + 1) * LEVELS
        keys = np.sort(user.astype(np.int64) * keys_per_user + item.astype(np.int64) * LEVELS + action)
        repeated_keys = keys[1:][keys[1:] == keys[:-1]]
        np.add.at(repeats, repeated_keys // keys_per_user, 1.0)
        np.add.at(events, user[_follow_first_basket(user, block.basket[counted])] if has_orders else user, 1.0)
        np.add.at(baskets, block.user[kept & block.opens], 1.0)
        if strength_counts_events:
            for total in (events, repeats):
                np.add.at(total, user, block.strength[counted].astype(float) - 1)
    chosen = slice(named_users if events[:named_users].any() else users)
    return typical_share(repeats[chosen], events[chosen], returning=baskets[chosen] > 1)


def _follow_first_basket(user: Array, basket: Array) -> Array:
    return np.asarray(basket != basket[np.searchsorted(user, user)])


def typical_share(repeats: Array, events: Array, returning: Array) -> float:
    """Divide repeats by events. A user's weight is capped at a heavy `returning` user's, so no bot decides it."""
    active = events > 0
    if not active.any():
        return 0.0
    peers = active & returning if (active & returning).any() else active
    cap = np.quantile(events[peers], HEAVY_USER_QUANTILE, method="lower")
    return float(np.average(repeats[active] / events[active], weights=np.minimum(events[active], cap)))
