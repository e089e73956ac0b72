"""Popularity and trend: how many interactions each item has, in all and lately, as of the request."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from nextlike.data.array_or_tensor import Values, get_library, look_up, search_sorted, to_float
from nextlike.data.events import DAY, LATEST, NO_TIME
from nextlike.data.fields import Array
from nextlike.data.histories import EventView
from nextlike.data.tensor_events import TensorEvents
from nextlike.data.time_counts import BIN_LIMIT, TimeCounts
from nextlike.signals.base import Prior, Signal, TrainingEvents
from nextlike.signals.describing import Describer, ItemTables, Profiles, repeat_for_candidates

HALF_LIVES = {"short_term": 1 / 100, "long_term": 1 / 20}  # as shares of the time that the log covers
SMOOTHING = 0.2
WINDOWS = (1, 7, 30, 180)  # days
MOST_PERIODS = 128
FEWEST_PERIODS = 4
MOST_PAST_TRENDS = 2_000_000  # periods times items


@dataclass(frozen=True, eq=False)
class Trend(Signal):
    """Each array is [items]. A trend is the log of the recent count over the one that popularity predicts."""

    name: ClassVar[str] = "trend"
    features: ClassVar[dict[str, Prior]] = {"popularity": Prior(), "short_term": Prior(), "long_term": Prior()}

    popularity: Array  # the log of the count
    short_term: Array  # at the newest time; 0 in a log with no calendar
    long_term: Array
    counts: TimeCounts | None = None  # for earlier times. Without them, every request is answered as of the newest.
    span: float = 1.0  # the time that the log covers

    @classmethod
    def fit(cls, events: TrainingEvents) -> Self:
        counts = events.item_counts
        popularity = np.log(counts + 0.5).astype(np.float32)
        if not (events.calendar and counts.any()):
            return cls(popularity, short_term=np.zeros_like(popularity), long_term=np.zeros_like(popularity))
        now, span = events.time_span
        short_term, long_term = _compare_with_expected(_count_recent(events.view, events.items, now, span), counts)
        time_counts = None if now == NO_TIME else TimeCounts.count(events.view, counts, now - round(span), now)
        return cls(popularity, short_term, long_term, time_counts, span)

    def update(self, events: TrainingEvents) -> Self:
        updated = self.fit(events)
        return updated if self.counts else replace(updated, counts=None)  # its weights were fitted without them

    def with_later_events(self, view: EventView) -> Self:
        return replace(self, counts=self.counts.recount(view, len(self.popularity))) if self.counts else self

    def item_features(self) -> dict[str, Array]:
        return {"popularity": self.popularity, "short_term": self.short_term, "long_term": self.long_term}

    def find_periods(self, now: Any) -> Any:
        """The row of `by_period` for each time, as `Query.now` gives it. Takes an array or a tensor."""
        assert self.counts is not None
        earlier = ((now - self.counts.start).clip(min=0) // self._period_length).clip(max=self._periods - 1)
        is_past = self.counts.is_past(now)
        return earlier * is_past + self._periods * ~is_past

    @cached_property
    def by_period(self) -> Array:
        """[periods + 1, 2, items]: the short and the long term at the start of each period, and at the newest time."""
        assert self.counts is not None
        items, length = len(self.popularity), self._period_length
        half_lives = np.array(list(HALF_LIVES.values()))[:, None] * self.span
        in_period = np.zeros((len(HALF_LIVES), self._periods, items))  # decayed until the period's end
        for item, bins, count in self.counts.blocks():
            time = (bins + 0.5) * self.counts.width
            period = (time // length).astype(np.int64).clip(max=self._periods - 1)
            time_left = ((period + 1) * length - time).clip(min=0)
            for counts, weights in zip(in_period, count * np.exp2(-time_left / half_lives), strict=True):
                np.add.at(counts.reshape(-1), period * items + item, weights)

        trends = np.zeros((self._periods + 1, len(HALF_LIVES), items), np.float32)
        recent = np.zeros((len(HALF_LIVES), items))
        totals = np.maximum(np.exp(self.popularity) - 0.5, 0)
        for ended in range(1, self._periods):
            recent = recent * np.exp2(-length / half_lives) + in_period[:, ended - 1]
            trends[ended] = _compare_with_expected(recent, totals)
        trends[-1] = self.short_term, self.long_term
        return trends

    @cached_property
    def _period_length(self) -> int:
        """A whole number of bins."""
        assert self.counts is not None
        periods = int(np.clip(MOST_PAST_TRENDS // len(self.popularity), FEWEST_PERIODS, MOST_PERIODS))
        return (int(self.span) // self.counts.width // periods + 1) * self.counts.width

    @cached_property
    def _periods(self) -> int:
        assert self.counts is not None
        return min((self.counts.newest - self.counts.start) // self._period_length + 1, 4 * MOST_PERIODS)

    def describer(self, items: ItemTables) -> Describer | None:
        return TrendDescriber(self.counts, len(self.popularity)) if self.counts else None

    def to_arrays(self) -> dict[str, Array]:
        arrays = self.item_features()
        if self.counts:
            arrays["span"] = np.asarray(self.span)
            arrays |= {f"counts.{key.name}": np.asarray(getattr(self.counts, key.name)) for key in fields(TimeCounts)}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        trend = cls(arrays["popularity"], arrays["short_term"], arrays["long_term"])
        if "span" not in arrays:
            return trend
        counts = TimeCounts(
            start=int(arrays["counts.start"]),
            width=int(arrays["counts.width"]),
            newest=int(arrays["counts.newest"]),
            keys=arrays["counts.keys"],
            cumulative=arrays["counts.cumulative"],
        )
        return replace(trend, counts=counts, span=float(arrays["span"]))

    def twin(self) -> nn.Module:
        return TrendTwin(self)


class TrendTwin(nn.Module):
    def __init__(self, signal: Trend) -> None:
        super().__init__()
        self.find_periods = signal.find_periods if signal.counts else None
        self.popularity = nn.Buffer(torch.tensor(signal.popularity))
        newest = np.array([[signal.short_term, signal.long_term]])
        self.by_period = nn.Buffer(torch.from_numpy(signal.by_period if signal.counts else newest))

    def forward(self, events: TensorEvents) -> dict[str, Tensor]:
        period = self.find_periods(events.now) if self.find_periods else torch.zeros(1, dtype=torch.int64)
        short_term, long_term = self.by_period.index_select(0, period)[0]
        return {"popularity": self.popularity, "short_term": short_term, "long_term": long_term}


class TrendDescriber(Describer):
    """The candidate's interactions in windows that end at the request, and how long the user has been away."""

    def __init__(self, counts: TimeCounts, items: int) -> None:
        self.names = [*(f"count_{days}_days" for days in WINDOWS), "count_so_far"]
        self.names += ["is_timed", "days_until_return", "days_idle"]
        self.counts = counts
        self.keys, self.cumulative = counts.keys, counts.cumulative
        # The first bin of each window, counted back from the request. The last one stands for the request itself.
        lengths = [max(round(days * DAY / counts.width), 1) for days in WINDOWS]
        self.bins_back = np.array([*lengths, BIN_LIMIT, 0])
        self.newest_counts = self._count_windows(np.array([counts.bins]), np.arange(items)[None])[0]

    def describe(self, profiles: Profiles, items: Values) -> list[Values]:
        now, grid, library = profiles.now, self.counts, get_library(items)
        is_past = grid.is_past(now)
        if library is np and not is_past.any():  # the usual request needs no search
            counts = look_up(self.newest_counts, items)
        else:
            # The request's own bin may hold later events, so it does not count.
            end = library.where(is_past, (now - grid.start).clip(min=0) // grid.width, grid.bins)
            counts = self._count_windows(end, items)

        has_time = grid.is_dated(profiles.last_time)
        asked_at = library.where(now == LATEST, grid.newest, now)
        last_time = library.where(has_time, profiles.last_time, asked_at)
        days = to_float(asked_at - last_time).clip(min=0.0)[:, None] / DAY
        is_timed = to_float(profiles.is_timed & has_time)[:, None]
        away = [is_timed, is_timed * library.log(days + 1e-3), (1 - is_timed) * library.log(days + 1)]
        return [counts, repeat_for_candidates(library.concatenate(away, 1), items)]

    def _count_windows(self, end: Values, items: Values) -> Values:
        """[users, candidates, windows]: the log counts in the windows that stop before each user's bin `end`."""
        edges = (end[:, None] - self.bins_back).clip(0, BIN_LIMIT - 1)
        before = look_up(self.cumulative, search_sorted(self.keys, edges[:, None] + items[:, :, None] * BIN_LIMIT))
        return get_library(items).log(to_float(before[:, :, -1:] - before[:, :, :-1]) + 1)


def _compare_with_expected(recent: Array, counts: Array) -> Array:
    """[half-lives, items]: the trends, from the decayed counts and the plain ones."""
    expected = counts * recent.sum(1, keepdims=True) / max(counts.sum(), 1)
    return (np.log(recent + SMOOTHING) - np.log(expected + SMOOTHING)).astype(np.float32)


def _count_recent(view: EventView, items: int, now: int, span: float) -> Array:
    """[half-lives, items]: the counts, with each interaction decayed by its age."""
    recent = np.zeros((len(HALF_LIVES), items))
    for block, kept in view.marked():
        taken = kept & block.taken
        item = block.item[taken]
        age = (now - block.time[taken].clip(max=now)) / span
        for counts, half_life in zip(recent, HALF_LIVES.values(), strict=True):
            np.add.at(counts, item, np.exp2(age / -half_life))
    return recent
