"""Popularity and trend: how many interactions each item has, in all and lately."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from nextlike.data.fields import Array
from nextlike.data.histories import EventView
from nextlike.data.tensor_events import TensorEvents
from nextlike.signals.base import Prior, Signal, TrainingEvents

HALF_LIVES = (1 / 100, 1 / 20)  # of the short and the long term, as shares of the time that the log covers
SMOOTHING = 0.2


@dataclass(frozen=True, eq=False)
class Trend(Signal):
    """Each array is [items]. A trend is the log of the recent count over the one that popularity predicts."""

    name: ClassVar[str] = "trend"
    features: ClassVar[dict[str, Prior]] = {"popularity": Prior(), "short_term": Prior(), "long_term": Prior()}

    popularity: Array  # the log of the count
    short_term: Array  # 0 in a log with no calendar
    long_term: Array

    @classmethod
    def fit(cls, events: TrainingEvents) -> Self:
        counts = events.item_counts
        trends = np.zeros((len(HALF_LIVES), events.items), np.float32)
        if events.calendar and counts.any():
            recent = _count_recent(events.view, events.items)
            expected = counts * recent.sum(1, keepdims=True) / counts.sum()
            trends[:] = np.log(recent + SMOOTHING) - np.log(expected + SMOOTHING)
        popularity = np.log(counts + 0.5).astype(np.float32)
        return cls(popularity, short_term=trends[0], long_term=trends[1])

    def item_features(self) -> dict[str, Array]:
        return {"popularity": self.popularity, "short_term": self.short_term, "long_term": self.long_term}

    def twin(self) -> nn.Module:
        return ItemFeaturesTwin(self)


class ItemFeaturesTwin(nn.Module):
    """The twin of any signal that has only `item_features`."""

    def __init__(self, signal: Signal) -> None:
        super().__init__()
        features = signal.item_features()
        self.names = list(features)
        self.values = nn.Buffer(torch.from_numpy(np.stack(list(features.values()))))

    def forward(self, events: TensorEvents) -> dict[str, Tensor]:
        return dict(zip(self.names, self.values, strict=True))


def _count_recent(view: EventView, items: int) -> Array:
    """[half-lives, items]: the counts, with each interaction decayed by its age."""
    now, span = _find_time_span(view)
    recent = np.zeros((len(HALF_LIVES), items))
    for block, kept in view.marked():
        taken = kept & block.taken
        item = block.item[taken]
        age = (now - block.time[taken]) / span
        for counts, half_life in zip(recent, HALF_LIVES, strict=True):
            np.add.at(counts, item, np.exp2(age / -half_life))
    return recent


def _find_time_span(view: EventView) -> tuple[int, float]:
    """The time of the last interaction, and how long the log runs until then."""
    now = np.iinfo(np.int64).min
    for block, kept in view.marked():
        now = block.time[kept & block.taken].max(initial=now)
    events = view.whole.events
    rows = events.sampled_rows()
    counted = events.taken[rows] if view.keep is None else events.taken[rows] & view.keep[rows]
    times = events.time[rows][counted]
    if not len(times):
        return now, 1
    start = np.quantile(times, 0.01)  # not the very first, so that a stray date in 1970 does not stretch the span
    return now, max(now - start, 1)
