"""A data set in codes, and the model and settings that suit it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nextlike.data.cohort import Cohort
from nextlike.data.fields import Array, Fields
from nextlike.data.statistics import REPEAT_THRESHOLD, repeat_share
from nextlike.io.dataset import Dataset
from nextlike.models.base import Model, Sizes
from nextlike.settings import checked


@dataclass(frozen=True)
class Problem:
    cohort: Cohort
    item_fields: Fields
    named_users: int
    has_like: bool
    ordered: bool
    calendar: bool
    is_table: bool

    @classmethod
    def of(cls, dataset: Dataset, rows: Array) -> "Problem":
        """`rows` are the named users' rows in the network."""
        cohort = Cohort(dataset.events, dataset.user_fields, np.pad(rows, (0, dataset.events.users - len(rows))))
        codec = dataset.codec
        return cls(
            cohort, dataset.item_fields, len(rows), codec.has_like, codec.ordered, codec.calendar, codec.is_table
        )

    @cached_property
    def repeat_share(self) -> float:
        return repeat_share(self.cohort.events)

    @cached_property
    def sizes(self) -> Sizes:
        events = self.cohort.events
        baskets = np.bincount(events.user[events.opens], minlength=events.users)
        return Sizes(
            events=len(events),
            users=self.named_users,
            items=len(self.item_fields),
            typical_steps=int(np.median(baskets[events.user])),
            has_like=self.has_like,
            ordered=self.ordered,
            repeats=self.repeat_share >= REPEAT_THRESHOLD,
            item_fields=self.item_fields.layout,
            user_fields=self.cohort.fields.layout,
            context=events.context.layout,
            details=events.details.layout,
        )

    def settings_for(self, model: type[Model], given: Mapping[str, object]) -> Any:
        return model.Settings(**(model.suited_to(self.sizes) | checked(model.Settings, given)))
