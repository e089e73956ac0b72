"""One pass over the training events, a block at a time. Every event is a target once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
import torch

from nextlike.data import events as store
from nextlike.data.batch import Batch
from nextlike.data.batch_builders import NegativeSampler, RowBatchBuilder, WindowBatchBuilder
from nextlike.data.events import Kind, spans
from nextlike.data.fields import Array
from nextlike.data.histories import EventView, every
from nextlike.data.statistics import FOLDS, Statistics
from nextlike.data.timeline import Timeline, plain_candidates

BatchFactory = Callable[[], Batch]  # so that the steps before a checkpoint cost nothing to skip
Steps = Iterator[tuple[float, BatchFactory]]  # each batch, after the share of the epoch that is done with it


class Sampler(Protocol):
    def epoch(self, rng: np.random.Generator) -> Steps: ...


class Share(NamedTuple):
    """One process's part in each step."""

    device: torch.device
    rank: int = 0
    processes: int = 1


@dataclass
class BlockSampler:
    """The events are dealt into blocks, and the blocks to the processes, which all take the same number of steps."""

    view: EventView
    statistics: Statistics
    size: int  # of a step, over all processes
    share: Share

    def epoch(self, rng: np.random.Generator) -> Steps:
        _, rank, processes = self.share
        steps = -(-self._units // self.size)
        blocks = min(steps, -(-self._events // (processes * store.BLOCK)))
        turns = pairwise(steps * number // blocks for number in range(blocks + 1))
        for block, (first, stop) in zip(rng.permutation(blocks), turns, strict=True):
            factories = self._factories(rank + processes * block, processes * blocks, stop - first, rng)
            # Long windows can make fewer batches. Where others wait for every step, some are then used twice.
            count = len(factories) if processes == 1 else stop - first
            for number, choice in enumerate(np.resize(rng.permutation(len(factories)), count), 1):
                yield (first + (stop - first) * number / count) / steps, factories[choice]

    @property
    def _events(self) -> int:
        raise NotImplementedError

    @property
    def _units(self) -> int:
        """How many an epoch has of what `size` counts."""
        return self._events

    def _factories(self, block: int, blocks: int, count: int, rng: np.random.Generator) -> list[BatchFactory]:
        """At most `count`, and at least one."""
        raise NotImplementedError


@dataclass
class RowSampler(BlockSampler):
    """Labelled rows in random order, for a model that reads no history."""

    optional_context: bool

    def __post_init__(self) -> None:
        keep = self.view.keep
        self._usable = self.view.whole.events.labelled & (True if keep is None else keep)
        self._kept: tuple[int, RowBatchBuilder] | None = None

    @cached_property
    def _events(self) -> int:
        return int(np.count_nonzero(self._usable))

    def _factories(self, block: int, blocks: int, count: int, rng: np.random.Generator) -> list[BatchFactory]:
        if self._kept is None or self._kept[0] != block:
            self._kept = block, self._builder(block, blocks)
        builder = self._kept[1]
        groups = np.array_split(rng.permutation(len(builder.label)), count)
        return [partial(builder.batch, rows) for rows in groups if len(rows)]

    def _builder(self, block: int, blocks: int) -> RowBatchBuilder:
        histories, rows = self.view.whole, block + blocks * np.flatnonzero(self._usable[block::blocks])
        events = histories.events[rows if len(rows) else np.array([self._usable.argmax()])]
        candidates = plain_candidates(histories, self.statistics, events.user, events.item, events.context)
        candidates = candidates._replace(slot=candidates.item)
        return RowBatchBuilder(candidates, events.label, self.share.device, optional_context=self.optional_context)


@dataclass
class WindowSampler(BlockSampler):
    """Histories cut into windows at a fresh offset each epoch, and batched with windows of like length."""

    window: int
    negatives: int
    ordered: bool

    def __post_init__(self) -> None:
        counts = self.view.counts(every, "user", len(self.view.whole))
        self._total, self._kept = int(counts.sum()), dict[int, WindowBatchBuilder]()
        self._users = np.argsort(counts, kind="stable")[np.count_nonzero(counts == 0) :]  # dealt in turn, evenly
        self._sampler = NegativeSampler(self.statistics.item_counts, self.negatives, self.share.device)

    @property
    def _events(self) -> int:
        return self._total

    @cached_property
    def _clicks_elsewhere(self) -> Array | None:
        """[folds, items], in a log with impressions."""
        if not self.view.any(lambda block: block.kind == Kind.SHOWN.value):
            return None
        clicks = np.zeros((FOLDS, len(self.statistics.item_counts)), np.int32)
        for events in self.view.blocks():
            np.add.at(clicks, (events.user[events.taken] % FOLDS, events.item[events.taken]), 1)
        return clicks.sum(0) > clicks

    def _builder(self, block: int, blocks: int, rng: np.random.Generator) -> WindowBatchBuilder:
        if block in self._kept:
            return self._kept[block]
        self._kept.clear()
        users = np.sort(self._users[block % len(self._users) :: blocks])
        histories, folds, judged = self.view.select(users), users % FOLDS, None
        timeline = Timeline(histories if self.ordered else histories.shuffled(rng), self.statistics, folds)
        if self._clicks_elsewhere is not None:
            # Only a clicked item has a trained vector, so having one must not depend on this user's own click.
            item = timeline.events.item
            judged = np.where(self._clicks_elsewhere[folds[timeline.events.user], item], item, -item)
        builder = WindowBatchBuilder(timeline, judged, self._sampler)
        self._kept |= {block: builder} if self.ordered else {}
        return builder

    def _factories(self, block: int, blocks: int, count: int, rng: np.random.Generator) -> list[BatchFactory]:
        builder = self._builder(block, blocks, rng)
        user, start, stop = self._windows(builder, rng)
        order = np.argsort(stop - start + rng.random(len(user)))
        targets = np.cumsum((builder.starts[stop] - builder.starts[start])[order])
        groups = np.split(order, np.searchsorted(targets, np.arange(1, count) * targets[-1] / count))
        return [partial(builder.batch, user[rows], start[rows], stop[rows]) for rows in groups if len(rows)]

    def _windows(self, builder: WindowBatchBuilder, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        first, future = builder.first[:-1], builder.first[1:] - 1
        end = future + (builder.starts[future + 1] > builder.starts[future])
        shift = np.where(end - first > self.window, rng.integers(0, self.window, len(first)), 0)
        number, user = spans(np.zeros_like(first), -(-(end - first + shift) // self.window))
        start = (first - shift)[user] + number * self.window
        return user, np.maximum(start, first[user]), np.minimum(start + self.window, end[user])


class LastStepSampler(WindowSampler):
    """For a model whose steps see later ones: one window a user, cut at random, with a like label only at its end."""

    @property
    def _units(self) -> int:
        return len(self._users)

    def _factories(self, block: int, blocks: int, count: int, rng: np.random.Generator) -> list[BatchFactory]:
        builder = self._builder(block, blocks, rng)
        first = builder.first[:-1]
        stop = first + 1 + rng.integers(0, np.maximum(np.diff(builder.first) - 1, 1))
        start, groups = np.maximum(first, stop - self.window), np.array_split(rng.permutation(len(first)), count)
        return [partial(_labelled_last, builder, user, start[user], stop[user]) for user in groups if len(user)]


def _labelled_last(builder: WindowBatchBuilder, user: Array, start: Array, stop: Array) -> Batch:
    batch = builder.batch(user, start, stop)
    assert batch.history is not None
    slot, width = batch.candidates.slot, batch.history.gap.shape[1]
    is_last = slot % width == batch.history.length[slot // width] - 1
    return batch._replace(label=batch.label.where(is_last, -1))
