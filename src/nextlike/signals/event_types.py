"""Event types: how far a user went with an item in a funnel, such as a view, a cart or a purchase."""

from dataclasses import dataclass
from typing import ClassVar, Self

from nextlike.data.array_or_tensor import Values, get_library, sum_by_index, to_float
from nextlike.data.events import Kind
from nextlike.signals.base import Prior, Signal, TrainingEvents
from nextlike.signals.describing import Describer, ItemTables, Profiles, find_places, take_candidates


@dataclass(frozen=True, eq=False)
class EventTypes(Signal):
    """It retrieves nothing, and only describes a user's own items to the learned ranker."""

    name: ClassVar[str] = "event_types"
    features: ClassVar[dict[str, Prior]] = {}

    levels: int  # the highest `Events.level`

    @classmethod
    def suits(cls, events: TrainingEvents) -> bool:
        return events.repeats and events.view.any(lambda block: block.kind == Kind.FOLLOW_UP)

    @classmethod
    def fit(cls, events: TrainingEvents) -> Self:
        return cls(int(events.view.whole.events.level.max(initial=0)))

    def update(self, events: TrainingEvents) -> Self:
        return self  # the ranker has weights for these levels

    def describer(self, items: ItemTables) -> Describer:
        return EventTypesDescriber(self.levels)


class EventTypesDescriber(Describer):
    """The log count of the user's events of each type with the candidate."""

    def __init__(self, levels: int) -> None:
        self.levels = levels
        self.names = [f"level_{level}" for level in range(1, levels + 1)]

    def describe(self, profiles: Profiles, items: Values) -> list[Values]:
        events = profiles.events
        is_counted = events.in_history & (events.level > 0) & (events.level <= self.levels)
        place = find_places(profiles.event_user, events.item, items)
        cell = (place * self.levels + events.level - 1) * is_counted
        cells = (items.shape[0] * items.shape[1] + 1) * self.levels
        counts = sum_by_index(to_float(is_counted), cell, cells)
        return [get_library(items).log(take_candidates(counts, items) + 1)]
