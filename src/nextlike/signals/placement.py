"""Placement: where in users' histories an item tends to stand. In a log with no dates, that also tells its age."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from nextlike.data.array_or_tensor import Values, look_up
from nextlike.data.fields import Array
from nextlike.signals.base import Prior, Signal, TrainingEvents
from nextlike.signals.describing import Describer, ItemTables, Profiles

NAMES = ("in_first_basket", "in_last_basket", "repeated_at_once", "user_activity")
PRIOR_EVENTS = 5.0  # an item's rates are shrunk as if this many average events had been seen too


@dataclass(frozen=True, eq=False)
class Placement(Signal):
    """It retrieves nothing, and only describes candidates to the learned ranker."""

    name: ClassVar[str] = "placement"
    features: ClassVar[dict[str, Prior]] = {}

    rates: Array  # [items, NAMES]: the logs of three shares of the item's interactions, and of its users' lengths

    @classmethod
    def suits(cls, events: TrainingEvents) -> bool:
        return events.ordered and not events.calendar  # with dates, the trend tells an item's age better

    @classmethod
    def fit(cls, events: TrainingEvents) -> Self:
        sums = np.zeros((len(NAMES), events.items))
        for block, kept in events.view.marked():
            taken = kept & block.taken
            user, item, basket = block.user[taken], block.item[taken], block.basket[taken]
            starts = np.flatnonzero(np.diff(user, prepend=-1))
            lengths = np.diff(starts, append=len(user))
            in_first_basket = basket == basket[starts].repeat(lengths)
            in_last_basket = basket == basket[starts + lengths - 1].repeat(lengths)
            repeated_at_once = (np.diff(user, prepend=-1) == 0) & (np.diff(item, prepend=-1) == 0)
            columns = (in_first_basket, in_last_basket, repeated_at_once, np.log(lengths).repeat(lengths))
            sums += [np.bincount(item, values, events.items) for values in columns]

        average = sums.sum(1, keepdims=True) / max(events.item_counts.sum(), 1)
        rates = (sums + PRIOR_EVENTS * average) / (events.item_counts + PRIOR_EVENTS)
        return cls(np.log(rates.T + 1e-3, dtype=np.float32, order="C"))

    def describer(self, items: ItemTables) -> Describer:
        return PlacementDescriber(self.rates)


class PlacementDescriber(Describer):
    def __init__(self, rates: Array) -> None:
        self.names = list(NAMES)
        self.rates = rates

    def describe(self, profiles: Profiles, items: Values) -> list[Values]:
        return [look_up(self.rates, items)]
