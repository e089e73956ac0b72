"""Purchase cycles: how long users wait before they take an item again, and how due it is for one of them."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from nextlike.data.array_or_tensor import Values, get_library, look_up, max_by_index, sum_by_index, to_float
from nextlike.data.events import DAY, LATEST, NO_TIME, UNKNOWN, Events, pack_pairs
from nextlike.data.fields import Array
from nextlike.signals.base import Prior, Signal, TrainingEvents
from nextlike.signals.describing import (
    Describer,
    ItemTables,
    Profiles,
    find_places,
    repeat_for_candidates,
    take_candidates,
)

PRIOR_REPEATS = 3.0  # an item's figures are shrunk as if this many average repeats had been seen too


@dataclass(frozen=True, eq=False)
class Cycles(Signal):
    """It retrieves nothing, and only describes candidates to the learned ranker. Each array is [items]."""

    name: ClassVar[str] = "cycles"
    features: ClassVar[dict[str, Prior]] = {}

    repeat_rate: Array  # the log of the share of a user's later baskets that hold the item, once they have had it
    basket_interval: Array  # the mean of log(1 + baskets from one purchase to the next)
    day_interval: Array  # the same in days
    newest: int  # the time of the last interaction; NO_TIME in a log with no calendar

    @classmethod
    def suits(cls, events: TrainingEvents) -> bool:
        return events.ordered and events.repeats

    @classmethod
    def fit(cls, events: TrainingEvents) -> Self:
        sums = np.zeros((4, events.items))
        for block, kept in events.view.marked():
            rows = np.flatnonzero(kept & block.taken)
            sums += _sum_repeats(block, rows, events.items)

        repeats, later_baskets, basket_intervals, day_intervals = sums
        all_repeats = max(repeats.sum(), 1)

        def average_by_repeat(values: Array) -> Array:
            return (values + PRIOR_REPEATS * values.sum() / all_repeats) / (repeats + PRIOR_REPEATS)

        return cls(
            repeat_rate=-np.log(average_by_repeat(later_baskets).clip(min=1), dtype=np.float32),
            basket_interval=average_by_repeat(basket_intervals).astype(np.float32),
            day_interval=average_by_repeat(day_intervals).astype(np.float32),
            newest=events.time_span[0] if events.calendar else NO_TIME,
        )

    def describer(self, items: ItemTables) -> Describer:
        return CyclesDescriber(self)


def _sum_repeats(events: Events, rows: Array, items: int) -> Array:
    """[4, items]: the repeats, the baskets after each user's first purchase, and both kinds of log intervals."""
    user, item = events.user[rows], events.item[rows]
    basket = np.cumsum(np.diff(events.basket_number[rows], prepend=-1) > 0)
    later_baskets: Array = basket[user.searchsorted(user, "right") - 1] - basket

    pairs = pack_pairs(user, item)
    order = pairs.argsort(kind="stable")
    is_repeat = np.diff(pairs[order], prepend=-1) == 0
    first, again, previous = order[~is_repeat], order[is_repeat], order[np.flatnonzero(is_repeat) - 1]
    day = events.time[rows] / DAY
    return np.array(
        [
            np.bincount(item[again], minlength=items),
            np.bincount(item[first], later_baskets[first], items),
            np.bincount(item[again], np.log1p(basket[again] - basket[previous]), items),
            np.bincount(item[again], np.log1p(day[again] - day[previous]), items),
        ]
    )


class CyclesDescriber(Describer):
    """The item's figures, how much the user repeats, and their own interval for the item beside their wait so far.

    Intervals are counted in baskets, and in a log with a calendar in days too. The user's are 0 for a new item.
    """

    def __init__(self, signal: Cycles) -> None:
        self.newest = signal.newest
        intervals = {"baskets": signal.basket_interval}
        if signal.newest != NO_TIME:
            intervals["days"] = signal.day_interval
        self.names = [*(f"item_interval_{unit}" for unit in intervals), "repeat_rate"]
        self.names += [f"{name}_{unit}" for name in ("waited", "interval", "due", "off_cycle") for unit in intervals]
        self.names += ["own_repeat_rate", "own_user_repeats", "user_repeats"]
        relative_rate = signal.repeat_rate - signal.repeat_rate[UNKNOWN]  # that item has the prior alone
        self.of_item = np.stack([*intervals.values(), relative_rate], axis=1)

    def describe(self, profiles: Profiles, items: Values) -> list[Values]:
        library = get_library(items)
        place = find_places(profiles.user, profiles.item, items) * profiles.is_counted
        size = items.shape[0] * items.shape[1] + 1

        def find_largest(columns: list[Values]) -> Values:
            return take_candidates(library.stack([max_by_index(each, place, size) for each in columns], 1), items)

        ages = [to_float(profiles.age) + 1]
        if self.newest != NO_TIME:
            ages.append(self._find_days_ago(profiles))
        count = take_candidates(sum_by_index(library.ones_like(ages[0]), place, size), items)
        is_own = to_float(count > 0)
        since_first = library.where(count > 0, find_largest(ages), 0)
        since_last = library.where(count > 0, -find_largest([-age for age in ages]), 0)

        of_item = look_up(self.of_item, items)
        usual_interval = library.exp(of_item[:, :, :-1]) - 1  # it counts as one more interval of the user's
        interval = library.log(1 + (since_first - since_last + usual_interval) / count.clip(min=1.0)) * is_own
        waited = library.log(1 + since_last)
        due = waited - interval

        own_candidates = is_own.sum(1)
        user_repeats = library.log((count.sum(1) - own_candidates + 1) / (own_candidates + 1))
        user_repeats = repeat_for_candidates(user_repeats, items)
        repeating = [of_item[:, :, -1:] * is_own, user_repeats * is_own, user_repeats]
        return [of_item, waited, interval, due, abs(due), *repeating]

    def _find_days_ago(self, profiles: Profiles) -> Values:
        """[events]: the days until the request. An item given with the request has no time, and 0."""
        library = get_library(profiles.now)
        asked_at = library.where(profiles.now == LATEST, profiles.last_time.clip(min=self.newest), profiles.now)
        now = look_up(asked_at, profiles.user)
        time = library.where(profiles.time == NO_TIME, now, profiles.time)
        return to_float(now - time).clip(min=0.0) / DAY
