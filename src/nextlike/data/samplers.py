"""Samplers make one pass over the training events, a block at a time. Every event is a target once."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
import torch

from nextlike.data import events as event_store
from nextlike.data.batch import Batch
from nextlike.data.batch_builders import RowBatchBuilder, WindowBatchBuilder
from nextlike.data.combinations_twin import leave_own_label_out
from nextlike.data.events import Kind, spans
from nextlike.data.fields import Array
from nextlike.data.histories import EventView, every
from nextlike.data.negatives import NegativeSampler
from nextlike.data.statistics import FOLDS, Statistics
from nextlike.data.timeline import Timeline, build_row_candidates

BatchFactory = Callable[[], Batch]  # lazy, so that the steps before a checkpoint cost nothing to skip
Steps = Iterator[tuple[float, BatchFactory]]  # for each batch, the share of the epoch that is done after it


class Sampler(Protocol):
    def epoch(self, rng: np.random.Generator) -> Steps: ...


class Shard(NamedTuple):
    """Which process this is, of how many, and its device."""

    device: torch.device
    rank: int = 0
    processes: int = 1


@dataclass
class BlockSampler:
    """Splits the events into blocks, and the blocks among the processes, which all take the same number of steps."""

    view: EventView
    statistics: Statistics
    size: int  # the batch size, over all processes
    shard: Shard

    def epoch(self, rng: np.random.Generator) -> Steps:
        rank, processes = self.shard.rank, self.shard.processes
        steps = math.ceil(self._examples / self.size)
        blocks = min(steps, math.ceil(self._events / (processes * event_store.BLOCK)))
        step_edges = [steps * number // blocks for number in range(blocks + 1)]
        for block, (first, stop) in zip(rng.permutation(blocks), pairwise(step_edges), strict=True):
            block_steps = stop - first
            factories = self._plan_batches(rank + processes * block, processes * blocks, block_steps, rng)
            # Long windows can make fewer batches. Where other processes wait for every step, some are used twice.
            count = len(factories) if processes == 1 else block_steps
            order = np.resize(rng.permutation(len(factories)), count)
            for number, choice in enumerate(order, 1):
                steps_done = first + block_steps * number / count
                yield steps_done / steps, factories[choice]

    @property
    def _events(self) -> int:
        raise NotImplementedError

    @property
    def _examples(self) -> int:
        """The length of an epoch, in the unit of the batch size."""
        return self._events

    def _plan_batches(self, block: int, blocks: int, count: int, rng: np.random.Generator) -> list[BatchFactory]:
        """Split the block numbered `block` of `blocks` into at most `count` batches, and at least one."""
        raise NotImplementedError


@dataclass
class RowSampler(BlockSampler):
    """Labelled rows in random order, for a model that reads no history."""

    optional_context: bool

    def __post_init__(self) -> None:
        self._usable = self.view.whole.events.labelled
        if self.view.keep is not None:
            self._usable = self._usable & self.view.keep
        self._cached: dict[int, RowBatchBuilder] = {}  # the latest block's

    @cached_property
    def _events(self) -> int:
        return int(np.count_nonzero(self._usable))

    def _plan_batches(self, block: int, blocks: int, count: int, rng: np.random.Generator) -> list[BatchFactory]:
        if block not in self._cached:
            self._cached = {block: self._make_builder(block, blocks)}
        builder = self._cached[block]
        batches = np.array_split(rng.permutation(len(builder.label)), count)
        return [partial(builder.build, rows) for rows in batches if len(rows)]

    def _make_builder(self, block: int, blocks: int) -> RowBatchBuilder:
        histories = self.view.whole
        rows = block + blocks * np.flatnonzero(self._usable[block::blocks])
        if not len(rows):  # every process needs a batch
            rows = np.array([self._usable.argmax()])
        events = histories.events[rows]
        candidates = build_row_candidates(histories, self.statistics, events.user, events.item, events.context)
        if self.statistics.combinations is not None:
            leave_own_label_out(candidates.statistics, events.label)
        candidates = candidates._replace(slot=candidates.item)  # unused, but gathered like every column
        return RowBatchBuilder(candidates, events.label, self.shard.device, optional_context=self.optional_context)


@dataclass
class WindowSampler(BlockSampler):
    """Cuts histories into windows at a fresh offset each epoch, and batches windows of similar length together."""

    window: int
    negatives: int
    ordered: bool

    def __post_init__(self) -> None:
        counts = self.view.counts(every, "user", len(self.view.whole))
        self._total = int(counts.sum())
        # Sorted by activity, so that taking every n-th user makes blocks of equal size.
        by_activity = np.argsort(counts, kind="stable")
        self._users = by_activity[np.count_nonzero(counts == 0) :]
        self._negative_sampler = NegativeSampler(self.statistics.item_counts, self.negatives, self.shard.device)
        self._cached: dict[int, WindowBatchBuilder] = {}  # the latest block's

    @property
    def _events(self) -> int:
        return self._total

    @cached_property
    def _clicked_elsewhere(self) -> Array | None:
        """[folds, items]: whether a user of another fold clicked the item. None in a log without impressions."""
        if not self.view.any(lambda block: block.kind == Kind.SHOWN.value):
            return None
        clicks = np.zeros((FOLDS, len(self.statistics.item_counts)), np.int32)
        for events in self.view.blocks():
            np.add.at(clicks, (events.user[events.taken] % FOLDS, events.item[events.taken]), 1)
        return clicks.sum(0) > clicks

    def _make_builder(self, block: int, blocks: int, rng: np.random.Generator) -> WindowBatchBuilder:
        if block in self._cached:
            return self._cached[block]
        self._cached.clear()
        users = np.sort(self._users[block % len(self._users) :: blocks])
        folds = users % FOLDS
        histories = self.view.select(users)
        if not self.ordered:
            histories = histories.shuffled(rng)
        timeline = Timeline(histories, self.statistics, folds)
        like_items = None
        if self._clicked_elsewhere is not None:
            # Only a clicked item has a trained vector, so having one must not depend on this user's own click.
            item = timeline.events.item
            has_vector = self._clicked_elsewhere[folds[timeline.events.user], item]
            like_items = np.where(has_vector, item, -item)
        builder = WindowBatchBuilder(timeline, like_items, self._negative_sampler)
        if self.ordered:  # others are shuffled again in each epoch
            self._cached[block] = builder
        return builder

    def _plan_batches(self, block: int, blocks: int, count: int, rng: np.random.Generator) -> list[BatchFactory]:
        builder = self._make_builder(block, blocks, rng)
        user, start, stop = self._cut_windows(builder, rng)
        by_length = np.argsort(stop - start + rng.random(len(user)))
        targets = builder.starts[stop] - builder.starts[start]
        cumulative_targets = np.cumsum(targets[by_length])
        quotas = np.arange(1, count) * cumulative_targets[-1] / count
        batches = np.split(by_length, np.searchsorted(cumulative_targets, quotas))
        return [partial(builder.build, user[rows], start[rows], stop[rows]) for rows in batches if len(rows)]

    def _cut_windows(self, builder: WindowBatchBuilder, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """Return each window's user, first step and stop."""
        first = builder.first[:-1]
        last = builder.first[1:] - 1
        last_has_targets = builder.starts[last + 1] > builder.starts[last]
        end = last + last_has_targets
        shift = np.where(end - first > self.window, rng.integers(0, self.window, len(first)), 0)
        windows = (end - first + shift + self.window - 1) // self.window
        number, user = spans(np.zeros_like(first), windows)
        start = (first - shift)[user] + number * self.window
        return user, np.maximum(start, first[user]), np.minimum(start + self.window, end[user])


class LastStepSampler(WindowSampler):
    """For a model whose steps see later ones: one window a user, cut at random, with a like label only at its end."""

    @property
    def _examples(self) -> int:
        return len(self._users)

    def _plan_batches(self, block: int, blocks: int, count: int, rng: np.random.Generator) -> list[BatchFactory]:
        builder = self._make_builder(block, blocks, rng)
        first = builder.first[:-1]
        baskets = np.diff(builder.first) - 1
        stop = first + 1 + rng.integers(0, np.maximum(baskets, 1))
        start = np.maximum(first, stop - self.window)
        batches = np.array_split(rng.permutation(len(first)), count)
        return [
            partial(_build_with_last_labels, builder, user, start[user], stop[user]) for user in batches if len(user)
        ]


def _build_with_last_labels(builder: WindowBatchBuilder, user: Array, start: Array, stop: Array) -> Batch:
    batch = builder.build(user, start, stop)
    assert batch.history is not None
    slot = batch.candidates.slot
    steps = batch.history.gap.shape[1]
    is_last = slot % steps == batch.history.length[slot // steps] - 1
    return batch._replace(label=batch.label.where(is_last, -1))
