"""Counts and means of the training events. What is made from labels is out of fold, by user."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nextlike.data.events import Events, Kind
from nextlike.data.fields import Array
from nextlike.data.histories import EventView

FOLDS = 10
ALL_FOLDS = FOLDS  # the row of `Statistics.target_encoding` that leaves no user out
ITEM_STATISTICS = 4
PRIOR_EVENTS = 4.0  # a mean is shrunk as if this many average events had been seen too


@dataclass(frozen=True)
class Statistics:
    item_counts: Array  # [items]
    user_counts: Array  # [named users]
    # [FOLDS + 1, items, ITEM_STATISTICS]: lift over its raters' means, mean grade, like rate, log count
    target_encoding: Array
    typical: Array  # the grades' mean and spread, and the share of events that are liked

    @classmethod
    def of(cls, view: EventView, items: int, named_users: int, *, reactions: bool = True) -> Self:
        """`reactions=False` skips the label statistics, for a model that does not use them."""

        def counted(block: Events) -> Array:
            # For a model of rows, counting only the clicked ones would hand it their labels.
            return block.taken if reactions else block.taken | (block.kind == Kind.SHOWN.value)

        item_counts = view.counts(counted, "item", items)
        user_counts = view.counts(counted, "user", len(view.whole))[:named_users]
        item_counts[0] = user_counts[0] = 0
        sums = np.zeros(4)
        for _, _, grade, label in _rated(view):
            sums += np.array([len(label), np.count_nonzero(label), grade.sum(), np.square(grade).sum()])
        rate, mean, square = sums[1:] / sums[0] if sums[0] else (0.5, 0, 0)
        if not (reactions and sums[0]):
            return cls(item_counts, user_counts, np.zeros((1, 1, ITEM_STATISTICS), np.float32), np.array([0, 1, rate]))
        varied = square - mean**2 > 1e-13 * square  # by more than rounding
        typical = np.array([mean, np.sqrt(square - mean**2) if varied else 1, rate])
        return cls(item_counts, user_counts, _encode_targets(view, typical, items), typical)

    def of_items(self, items: Array, fold: Array | int) -> Array:
        if len(self.target_encoding) == 1:
            return np.zeros((len(items), ITEM_STATISTICS), np.float32)
        return self.target_encoding[fold, items]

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
        return float(self.target_encoding[ALL_FOLDS, :, -1].max()) or 1

    def activity(self, counts: Array) -> Array:
        """Users' log counts, from 0 to 1."""
        return np.minimum(np.log1p(counts) / self._most_active, 1).astype(np.float32)

    @cached_property
    def _most_active(self) -> float:
        return float(np.log1p(max(self.user_counts.max(), 1)))


def _rated(view: EventView) -> Iterator[tuple[Array, Array, Array, Array]]:
    """The labelled events' users, items, grades and labels, a block at a time."""
    for block, kept in view.marked():
        if (rated := kept & block.labelled).any():
            label, grade = block.label[rated], block.grade[rated]
            # In a funnel an event's own grade is a mere view; the label says how it ended.
            grade = np.where((block.liked[rated] == label) & np.isfinite(grade), grade, label)
            yield block.user[rated], block.item[rated], grade.astype(float), label


def _encode_targets(view: EventView, typical: Array, items: int) -> Array:
    (mean, spread, rate), sums = typical, np.zeros((ITEM_STATISTICS, FOLDS + 1, items))
    for user, item, grade, label in _rated(view):
        grade, rater, cell = (grade - mean) / spread, user - np.int64(user[0]), user % FOLDS * np.int64(items) + item
        lift = grade - (np.bincount(rater, grade) / (np.bincount(rater) + PRIOR_EVENTS))[rater]
        liking = (label - rate) / (np.sqrt(rate * (1 - rate)) or 1)
        for total, values in zip(sums, (lift, grade, liking, 1.0), strict=True):
            np.add.at(total.reshape(-1), cell, values)
    sums[:, :, 0] = 0
    out_of_fold = np.subtract(sums.sum(1, keepdims=True), sums, out=sums)
    count = out_of_fold[-1]
    out_of_fold[:-1] /= count + PRIOR_EVENTS
    count[:FOLDS] *= FOLDS / (FOLDS - 1)
    count[:] = np.log1p(count) / 4
    return np.stack(list(out_of_fold), axis=-1, dtype=np.float32)
