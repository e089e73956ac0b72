"""A data set in codes, and the model and settings that suit it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nextlike.data.fields import Array, Fields
from nextlike.data.histories import EventView, Histories
from nextlike.data.repeats import REPEAT_THRESHOLD
from nextlike.data.splits import TEST, TRAIN, VALIDATION
from nextlike.evaluation.holdout import Holdout
from nextlike.ingest.dataset import Dataset
from nextlike.models.base import Model, Sizes
from nextlike.models.sequence import LARGE_LOG
from nextlike.runtime import launch
from nextlike.settings import parse_settings

BATCH_A_PROCESS, FEWEST_SHARED_STEPS = 2048, 400


@dataclass(frozen=True)
class Problem:
    histories: Histories
    item_fields: Fields
    named_users: int
    has_like: bool
    ordered: bool
    calendar: bool
    is_table: bool
    repeat_share: float = 0.0  # set once the split is known, since the test events may have no say in it
    outcomes: bool = False  # whether a like is a purchase or a click, and not a rating

    @classmethod
    def of(cls, dataset: Dataset, rows: Array) -> "Problem":
        """`rows` are the named users' rows in the network."""
        histories = Histories(dataset.events, dataset.user_fields, np.pad(rows, (0, dataset.events.users - len(rows))))
        preprocessor = dataset.preprocessor
        return cls(
            histories,
            dataset.item_fields,
            len(rows),
            preprocessor.has_like,
            preprocessor.ordered,
            preprocessor.calendar,
            preprocessor.is_table,
        )

    @cached_property
    def sizes(self) -> Sizes:
        events = self.histories.events
        return Sizes(
            events=len(events),
            users=self.named_users,
            items=len(self.item_fields),
            typical_steps=self._typical_steps(),
            has_like=self.has_like,
            ordered=self.ordered,
            repeats=self.repeat_share >= REPEAT_THRESHOLD,
            item_fields=self.item_fields.layout,
            user_fields=self.histories.fields.layout,
            context=events.context.layout,
            details=events.details.layout,
        )

    def _typical_steps(self) -> int:
        """The median, over events, of how many baskets the event's user has."""
        events = self.histories.events
        baskets = EventView(self.histories).counts(lambda block: block.opens, "user", events.users)
        up_to = np.bincount(baskets, np.diff(events.offsets)).cumsum()
        return int(up_to.searchsorted([(len(events) - 1) // 2, len(events) // 2], "right").mean())

    def up_to(self, part: Array, last: int) -> EventView:
        """The events whose `part` is `last` or an earlier one."""
        return EventView(self.histories, None if last == TEST else part <= last)

    def validation(self, part: Array, kind: type[Model]) -> Holdout:
        before, held = self.up_to(part, TRAIN), EventView(self.histories, part == VALIDATION)
        return Holdout.for_validation(before, held, len(self.item_fields), reads_history=kind.reads_history)

    def test(self, part: Array) -> Holdout:
        before, held = self.up_to(part, VALIDATION), EventView(self.histories, part == TEST)
        return Holdout.for_test(before, held, len(self.item_fields), table=self.is_table)

    def settings_for(self, model: type[Model], given: Mapping[str, object]) -> Any:
        defaults = model.choose_defaults(self.sizes)
        if self.outcomes and model.reads_history and self.sizes.events < LARGE_LOG:
            defaults["refit"] = 1.0  # its split holds out a fifth of the events until the refit
        if model.causal and "batch" in defaults and launch.processes() > 2:  # they divide each batch among them
            shared = min(BATCH_A_PROCESS * launch.processes(), self.sizes.events // FEWEST_SHARED_STEPS)
            defaults["batch"] = max(defaults["batch"], shared)
        return model.Settings(**(defaults | parse_settings(model.Settings, given)))
