"""Counts and means of the training events. The items' target encoding is out of fold, with folds by user."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nextlike.data.combinations import CombinationCounts
from nextlike.data.events import UNKNOWN, Events, Kind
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
    # [FOLDS + 1, items, ITEM_STATISTICS]: bias beyond its raters' means, mean grade, like rate, log count
    target_encoding: Array
    typical: Array  # the grades' mean and standard deviation, and the share of events that are liked
    combinations: CombinationCounts | None = None  # for a model of rows that asks for them
    charges: Array | None = None  # the codes of the items that are not goods, if there are any

    @classmethod
    def of(cls, view: EventView, items: int, named_users: int, *, reactions: bool = True) -> Self:
        """Count the events of `view`. `reactions=False` skips the target encoding, for a model that needs none."""

        def is_counted(block: Events) -> Array:
            # For a model of rows, counting only the clicked ones would hand it their labels.
            return block.taken if reactions else block.taken | (block.kind == Kind.SHOWN.value)

        item_counts = view.counts(is_counted, "item", items)
        user_counts = view.counts(is_counted, "user", len(view.whole))[:named_users]
        item_counts[UNKNOWN] = user_counts[UNKNOWN] = 0
        sums = np.zeros(4)
        for _, _, grade, label in _iterate_labelled(view):
            sums += np.array([len(label), np.count_nonzero(label), grade.sum(), np.square(grade).sum()])
        labels = sums[0]
        like_rate, mean, mean_square = sums[1:] / labels if labels else (0.5, 0, 0)
        if not (reactions and labels):
            no_encoding = np.zeros((1, 1, ITEM_STATISTICS), np.float32)
            return cls(item_counts, user_counts, no_encoding, typical=np.array([0, 1, like_rate]))
        variance = mean_square - mean**2
        varies = variance > 1e-13 * mean_square  # by more than rounding
        typical = np.array([mean, np.sqrt(variance) if varies else 1, like_rate])
        return cls(item_counts, user_counts, _encode_targets(view, typical, items), typical)

    @cached_property
    def is_goods(self) -> Array:
        """[items]: false for a charge, such as postage."""
        is_goods = np.ones(len(self.item_counts), bool)
        if self.charges is not None:
            is_goods[self.charges] = False
        return is_goods

    @property
    def goods_counts(self) -> Array:
        """`item_counts` with 0 for the charges, which keeps them out of the baselines' lists."""
        return self.item_counts * self.is_goods

    @property
    def like_rate(self) -> float:
        return self.typical[2]

    @property
    def has_target_encoding(self) -> bool:
        return len(self.target_encoding) > 1

    def of_items(self, items: Array, fold: Array | int) -> Array:
        """Return [items, ITEM_STATISTICS], computed without the users of `fold`."""
        if not self.has_target_encoding:
            return np.zeros((len(items), ITEM_STATISTICS), np.float32)
        if isinstance(fold, int):
            return self.target_encoding[fold].take(items, axis=0)  # in a third of the time
        return self.target_encoding[fold, items]

    def standardize(self, grade: Array) -> Array:
        mean, deviation, _ = self.typical
        return np.minimum(np.maximum((grade - mean) / deviation, -6), 6)

    @cached_property
    def popularity(self) -> Array:
        """Each item's log count, from 0 to 1."""
        largest = max(self.item_counts.max(), 1)
        return (np.log1p(self.item_counts) / np.log1p(largest)).astype(np.float32)

    def scale_label_counts(self, log_counts: Array) -> Array:
        """Scale the last of the item statistics to between 0 and 1."""
        return np.minimum(log_counts / self._largest_label_count, 1)

    @cached_property
    def _largest_label_count(self) -> float:
        return float(self.target_encoding[ALL_FOLDS, :, -1].max()) or 1

    def activity(self, counts: Array) -> Array:
        """Users' log counts, from 0 to 1."""
        return np.minimum(np.log1p(counts) / self._largest_user_count, 1).astype(np.float32)

    @cached_property
    def _largest_user_count(self) -> float:
        return float(np.log1p(max(self.user_counts.max(), 1)))


def _iterate_labelled(view: EventView) -> Iterator[tuple[Array, Array, Array, Array]]:
    """The labelled events' users, items, grades and labels, a block at a time."""
    for block, kept in view.marked():
        rated = kept & block.labelled
        if rated.any():
            label, grade = block.label[rated], block.grade[rated]
            # In a funnel an event's own grade is a mere view; the label says how it ended.
            grade = np.where((block.liked[rated] == label) & np.isfinite(grade), grade, label)
            yield block.user[rated], block.item[rated], grade.astype(float), label


def _encode_targets(view: EventView, typical: Array, items: int) -> Array:
    mean, deviation, like_rate = typical
    label_deviation = np.sqrt(like_rate * (1 - like_rate)) or 1
    sums = np.zeros((ITEM_STATISTICS, FOLDS + 1, items))  # no user is in the last fold
    for user, item, grade, label in _iterate_labelled(view):
        grade = (grade - mean) / deviation
        rater = user - np.int64(user[0])
        rater_mean = np.bincount(rater, grade) / (np.bincount(rater) + PRIOR_EVENTS)
        residual = grade - rater_mean[rater]
        like = (label - like_rate) / label_deviation
        cell = user % FOLDS * np.int64(items) + item
        for total, values in zip(sums, (residual, grade, like, 1.0), strict=True):
            np.add.at(total.reshape(-1), cell, values)
    sums[:, :, UNKNOWN] = 0
    out_of_fold = np.subtract(sums.sum(1, keepdims=True), sums, out=sums)
    count = out_of_fold[-1]
    out_of_fold[:-1] /= count + PRIOR_EVENTS
    count[:FOLDS] *= FOLDS / (FOLDS - 1)  # to the scale of all folds together
    count[:] = np.log1p(count) / 4
    return np.stack(list(out_of_fold), axis=-1, dtype=np.float32)
