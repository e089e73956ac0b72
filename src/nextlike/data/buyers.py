"""Count each item's distinct users before a time, with older ones counting less."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nextlike.data.events import LATEST, NO_TIME, UNKNOWN, pack_pairs
from nextlike.data.fields import Array
from nextlike.data.histories import EventView


class Purchases(NamedTuple):
    """Dated interactions. Each array is [interactions]."""

    user: Array
    item: Array
    time: Array
    next_time: Array  # when the same user next took the same item, or LATEST
    is_first: Array  # whether the item was new to the user
    arrival: Array  # the time of the user's first interaction

    def latest_before(self, time: int) -> Array:
        """Which are a user's last interaction with an item before `time`. Counting them counts distinct users."""
        return (self.time < time) & (self.next_time >= time)

    def count_by_item(self, chosen: Array, items: int, now: int, half_lives: Sequence[float]) -> Array:
        """[half-lives, items]: the chosen interactions, each decayed by its age at `now`."""
        item, age = self.item[chosen], now - self.time[chosen]
        return np.array([np.bincount(item, np.exp2(age / -half_life), items) for half_life in half_lives])


def choose_counted_users(view: EventView) -> Array:
    """[users]: the named users, unless most events have none. An anonymous basket may be anyone's, old or new."""
    is_named = view.whole.codes != UNKNOWN
    lengths = view.counts(lambda block: block.taken, "user", len(is_named))
    return is_named | (2 * lengths[is_named].sum() < lengths.sum())


def find_arrivals(view: EventView, counted_users: Array) -> Array:
    """The sorted times of the counted users' first interactions."""
    arrivals = []
    for block, kept in view.marked():
        dated = kept & block.taken & (block.time != NO_TIME) & counted_users[block.user]
        arrivals.append(block.time[dated][np.diff(block.user[dated], prepend=-1) > 0])
    return np.sort(np.concatenate(arrivals))


def read_purchases(view: EventView, counted_users: Array) -> Iterator[Purchases]:
    """Yield the counted users' interactions, whole users at a time."""
    for block, kept in view.marked():
        dated = kept & block.taken & (block.time != NO_TIME) & counted_users[block.user]
        user, item, time = block.user[dated], block.item[dated], block.time[dated]
        starts = np.flatnonzero(np.diff(user, prepend=-1))
        arrival = time[starts].repeat(np.diff(starts, append=len(user)))

        pairs = pack_pairs(user, item)
        order = np.argsort(pairs, kind="stable")
        is_repeat = np.diff(pairs[order]) == 0
        earlier, later = order[:-1][is_repeat], order[1:][is_repeat]
        next_time = np.full(len(time), LATEST)
        next_time[earlier] = time[later]
        is_first = np.ones(len(time), bool)
        is_first[later] = False
        yield Purchases(user, item, time, next_time, is_first, arrival)
