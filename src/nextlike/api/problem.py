"""The encoded data that a model is fitted to, and the default settings that suit it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nextlike.api.policies import Policy, get_policy
from nextlike.data.fields import Array, Fields
from nextlike.data.histories import EventView, Histories
from nextlike.data.repeats import REPEAT_THRESHOLD
from nextlike.data.splits import TEST, TRAIN, VALIDATION
from nextlike.evaluation.holdout import Holdout
from nextlike.ingest.dataset import Dataset
from nextlike.runtime import launch
from nextlike.settings import parse_settings
from nextlike.specs.base import ModelSpec, Sizes
from nextlike.specs.sequence import LARGE_LOG

# Under torchrun the batch grows with the processes, as long as an epoch keeps enough steps.
BATCH_PER_PROCESS = 2048
MIN_STEPS_PER_EPOCH = 400

CATEGORY_SAMPLE = 1_000_000  # the events in which categories are counted


@dataclass(frozen=True)
class Problem:
    """All events and features as codes, with the facts about them that decide how to train.

    A `part`, in the methods, has TRAIN, VALIDATION or TEST for each event.
    """

    histories: Histories
    item_fields: Fields
    named_users: int  # how many user codes have an id; anonymous visits follow them
    has_like: bool
    ordered: bool  # whether a user's events have an order
    calendar: bool  # whether times are real dates
    policy: Policy
    repeat_share: float = 0.0  # set once the split is known, since the test events must not affect it
    outcomes: bool = False  # whether a like is a purchase or a click, and not a rating
    charges: Array | None = None  # the codes of the items that are not goods, if there are any

    @classmethod
    def of(cls, dataset: Dataset, rows: Array) -> "Problem":
        """Make the problem of a dataset. `rows` gives each named user's row in the network's user tables."""
        anonymous_users = dataset.events.users - len(rows)
        preprocessor = dataset.preprocessor
        charges = preprocessor.catalogue.charge_codes
        return cls(
            histories=Histories(dataset.events, dataset.user_fields, np.pad(rows, (0, anonymous_users))),
            item_fields=dataset.item_fields,
            named_users=len(rows),
            has_like=preprocessor.has_like,
            ordered=preprocessor.ordered,
            calendar=preprocessor.calendar,
            policy=get_policy(preprocessor),
            charges=charges if len(charges) else None,
        )

    @cached_property
    def sizes(self) -> Sizes:
        """The shape of the data, from which a model builds its layers."""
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
            categories=self._count_categories(),
        )

    def _count_categories(self) -> int:
        """Count the values of the context's columns of one slot. A number, a date or a text takes more."""
        context = self.histories.events.context[:CATEGORY_SAMPLE]
        slots = np.array(context.layout.slots, int)
        is_category = np.repeat(slots == 1, slots)
        return len(np.unique(context.tokens[:, is_category]))

    def _typical_steps(self) -> int:
        """Return the median, over events, of how many baskets the event's user has."""
        events = self.histories.events
        baskets_per_user = EventView(self.histories).counts(lambda block: block.opens, "user", events.users)
        events_per_user = np.diff(events.offsets)
        cumulative_events = np.bincount(baskets_per_user, weights=events_per_user).cumsum()
        middle_events = [(len(events) - 1) // 2, len(events) // 2]
        return int(cumulative_events.searchsorted(middle_events, "right").mean())

    def up_to(self, part: Array, last: int) -> EventView:
        """Return the events whose `part` is `last` or an earlier one."""
        return EventView(self.histories, None if last == TEST else part <= last)

    def validation(self, part: Array, model_class: type[ModelSpec]) -> Holdout:
        """Return the validation events, or a sample of them, with the training events as their histories."""
        before = self.up_to(part, TRAIN)
        held_out = self._hold_out(part == VALIDATION)
        return Holdout.for_validation(before, held_out, len(self.item_fields), reads_history=model_class.reads_history)

    def test(self, part: Array, tested: int = TEST, most_users: int | None = None) -> Holdout:
        """Return the events of the `tested` part, with those of the earlier parts as their histories."""
        before = self.up_to(part, tested - 1)
        held_out = self._hold_out(part == tested)
        return Holdout.for_test(before, held_out, len(self.item_fields), table=self.policy.tests_rows, most=most_users)

    def _hold_out(self, chosen: Array) -> EventView:
        """The chosen events, less the charges, which no list should hold."""
        if self.charges is not None:
            chosen = chosen & ~np.isin(self.histories.events.item, self.charges, kind="table")
        return EventView(self.histories, chosen)

    def settings_for(self, model_class: type[ModelSpec], given: Mapping[str, object]) -> Any:
        """Return the model's settings: its defaults for this data, overridden by the `given` ones."""
        defaults = model_class.choose_defaults(self.sizes)
        if self.outcomes and model_class.reads_history and self.sizes.events < LARGE_LOG:
            defaults["refit"] = 1.0  # its split holds out a fifth of the events until the refit
        if model_class.causal and "batch" in defaults and launch.processes() > 2:  # they divide each batch among them
            shared_batch = min(BATCH_PER_PROCESS * launch.processes(), self.sizes.events // MIN_STEPS_PER_EPOCH)
            defaults["batch"] = max(defaults["batch"], shared_batch)
        return model_class.Settings(**(defaults | parse_settings(model_class.Settings, given)))
