"""Counts and means of the training events. What is made from labels is out of fold, by user."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nextlike.data.events import Events, Kind
from nextlike.data.fields import Array

FOLDS = 10
ALL_FOLDS = FOLDS  # the row of `Statistics.reception` that leaves no user out
ITEM_STATISTICS = 4
PRIOR_EVENTS = 4.0  # a mean is shrunk as if this many average events had been seen too
REPEAT_THRESHOLD = 0.05


@dataclass(frozen=True)
class Statistics:
    item_counts: Array  # [items]
    user_counts: Array  # [named users]
    reception: Array  # [FOLDS + 1, items, ITEM_STATISTICS]: lift over its raters' means, mean grade, like rate, count
    typical: Array  # the grades' mean and spread, and the share of events that are liked

    @classmethod
    def of(cls, events: Events, items: int, named_users: int, *, reactions: bool = True) -> Self:
        """`reactions=False` skips the label statistics, for a model that does not use them."""
        # For a model of rows, counting only the clicked ones would hand it their labels.
        counted = events.taken if reactions else events.taken | (events.kind == Kind.SHOWN)
        item_counts = np.bincount(events.item[counted], minlength=items)
        user_counts = np.bincount(events.user[counted], minlength=events.users)[:named_users]
        item_counts[0] = user_counts[0] = 0
        labelled = events.label >= 0
        if not (reactions and labelled.any()):
            typical = np.array([0, 1, events.label[labelled].mean() if labelled.any() else 0.5])
            return cls(item_counts, user_counts, np.zeros((1, 1, ITEM_STATISTICS), np.float32), typical)
        rated = events[labelled]
        # In a funnel an event's own grade is a mere view; the label says how it ended.
        grade = np.where((rated.liked == rated.label) & np.isfinite(rated.grade), rated.grade, rated.label)
        typical = np.array([grade.mean(dtype=float), grade.std(dtype=float) or 1, rated.label.mean()])
        return cls(item_counts, user_counts, _reception(rated, (grade - typical[0]) / typical[1], items), typical)

    def of_items(self, items: Array, fold: Array | int) -> Array:
        if len(self.reception) == 1:
            return np.zeros((len(items), ITEM_STATISTICS), np.float32)
        return self.reception[fold, items]

    def standard(self, grade: Array) -> Array:
        return np.clip((grade - self.typical[0]) / self.typical[1], -6, 6)

    @cached_property
    def popularity(self) -> Array:
        """Each item's log count, from 0 to 1."""
        return (np.log1p(self.item_counts) / np.log1p(max(self.item_counts.max(), 1))).astype(np.float32)

    def exposure(self, log_counts: Array) -> Array:
        """The last of the item statistics, from 0 to 1."""
        return np.minimum(log_counts / self._most_exposed, 1)

    @cached_property
    def _most_exposed(self) -> float:
        return float(self.reception[ALL_FOLDS, :, -1].max()) or 1

    def activity(self, counts: Array) -> Array:
        """Users' log counts, from 0 to 1."""
        return np.minimum(np.log1p(counts) / self._most_active, 1).astype(np.float32)

    @cached_property
    def _most_active(self) -> float:
        return float(np.log1p(max(self.user_counts.max(), 1)))


def _reception(rated: Events, grade: Array, items: int) -> Array:
    user_mean = np.bincount(rated.user, grade) / (np.bincount(rated.user) + PRIOR_EVENTS)
    cell = rated.user % FOLDS * np.int64(items) + rated.item

    def out_of_fold(values: Array | None) -> Array:
        sums = np.bincount(cell, values, FOLDS * items).reshape(FOLDS, items)
        sums[:, 0] = 0
        return sums.sum(0) - np.vstack([sums, np.zeros(items)])

    count = out_of_fold(None)
    rate = rated.label.mean()
    liking = (rated.label - rate) / (np.sqrt(rate * (1 - rate)) or 1)
    means = [out_of_fold(values) / (count + PRIOR_EVENTS) for values in (grade - user_mean[rated.user], grade, liking)]
    count[:FOLDS] *= FOLDS / (FOLDS - 1)
    return np.stack([*means, np.log1p(count) / 4], axis=-1, dtype=np.float32)


def repeat_share(events: Events) -> float:
    """The share of taken events whose item was in an earlier basket of the same user."""
    taken = events.taken
    pairs = np.sort(events.user[taken].astype(np.int64) << 32 | events.item[taken])
    return float(np.count_nonzero(pairs[1:] == pairs[:-1]) / max(len(pairs), 1))
