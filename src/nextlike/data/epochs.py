"""One pass over the training events, as batches. Every event is a target once."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch

from nextlike.data.batch import Batch, Negatives
from nextlike.data.cohort import Cohort
from nextlike.data.events import Kind, spans
from nextlike.data.fields import Array
from nextlike.data.statistics import FOLDS, Statistics
from nextlike.data.timeline import Timeline, plain_candidates

BARE_SHARE = 0.08  # of histories and contexts are hidden in training, because a visitor comes without them


class Epochs(Protocol):
    def epoch(self, rng: np.random.Generator) -> Iterator[tuple[float, Batch]]:
        """Each batch, after the share of the epoch that is done with it."""


@dataclass
class RowEpochs:
    """Labelled rows in random order, for a model that reads no history."""

    cohort: Cohort
    statistics: Statistics
    size: int
    optional_context: bool

    def epoch(self, rng: np.random.Generator) -> Iterator[tuple[float, Batch]]:
        events = self.cohort.events
        order = rng.permutation(np.flatnonzero(events.label >= 0))
        parts = np.array_split(order, -(-len(order) // self.size))
        for done, rows in enumerate(parts, 1):
            context = events.context[rows]
            if self.optional_context:
                context.weights[rng.random(len(rows)) < BARE_SHARE] = 0
            candidates = plain_candidates(self.cohort, self.statistics, events.user[rows], events.item[rows], context)
            label = torch.from_numpy(events.label[rows])
            items, vector = map(torch.from_numpy, np.unique(candidates.item.numpy(), return_inverse=True))
            yield (
                done / len(parts),
                Batch(items, None, candidates._replace(vector=vector), label, vector, label < 0, None),
            )


@dataclass
class WindowEpochs:
    """Histories cut into windows at a fresh offset each epoch, and batched with windows of like length."""

    cohort: Cohort
    statistics: Statistics
    size: int
    window: int
    negatives: int
    ordered: bool

    def __post_init__(self) -> None:
        self._timeline = Timeline(self.cohort, self.statistics, out_of_fold=True) if self.ordered else None
        chance = np.sqrt(self.statistics.item_counts)
        self._chance = chance / max(chance.sum(), 1)
        self._cumulative = np.cumsum(self._chance)
        self._place = np.full(len(chance), -1)  # scratch, so that a step costs nothing per item of the catalogue
        events, self._clicks_elsewhere = self.cohort.events, None
        if (events.kind == Kind.SHOWN).any():
            clicks = np.zeros((FOLDS, len(chance)), np.int32)
            np.add.at(clicks, (events.user[events.taken] % FOLDS, events.item[events.taken]), 1)
            self._clicks_elsewhere = clicks.sum(0) > clicks

    def epoch(self, rng: np.random.Generator) -> Iterator[tuple[float, Batch]]:
        timeline = self._shuffled(rng)
        user, start, stop = self._windows(timeline, rng)
        order = np.argsort(stop - start + rng.random(len(user)))
        targets = np.cumsum((timeline.starts[stop] - timeline.starts[start])[order])
        count = -(-targets[-1] // self.size)
        cuts = np.searchsorted(targets, np.arange(1, count) * targets[-1] / count)
        groups = [group for group in np.split(order, cuts) if len(group)]
        for done, choice in enumerate(rng.permutation(len(groups)), 1):
            rows = groups[choice]
            yield done / len(groups), self._batch(timeline, user[rows], start[rows], stop[rows], rng)

    def _shuffled(self, rng: np.random.Generator) -> Timeline:
        return self._timeline or Timeline(self.cohort.shuffled(rng), self.statistics, out_of_fold=True)

    def _windows(self, timeline: Timeline, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        first, future = timeline.first[:-1], timeline.first[1:] - 1
        end = future + (timeline.starts[future + 1] > timeline.starts[future])
        shift = np.where(end - first > self.window, rng.integers(0, self.window, len(first)), 0)
        number, user = spans(np.zeros_like(first), -(-(end - first + shift) // self.window))
        start = (first - shift)[user] + number * self.window
        return user, np.maximum(start, first[user]), np.minimum(start + self.window, end[user])

    def _batch(self, timeline: Timeline, user: Array, start: Array, stop: Array, rng: np.random.Generator) -> Batch:
        events = timeline.events
        bare = rng.random(len(user)) < BARE_SHARE
        history = timeline.history(user, start, stop, bare)
        index, row = spans(timeline.starts[start], timeline.starts[stop])
        step, item, context = timeline.step[index], events.item[index], events.context[index]
        context.weights[rng.random(len(index)) < BARE_SHARE] = 0
        slot = row * history.gap.shape[1] + step - start[row]
        candidates = timeline.candidates(user[row], step, slot, item, context, bare[row])
        taken = events.kind[index] == Kind.TAKEN
        drawn, log_weight = self._draw(rng)

        self._place[drawn] = np.arange(len(drawn))
        clash = self._place[item]
        self._place[drawn] = -1
        excluded = (slot * len(drawn) + clash)[taken & (clash >= 0)]

        judged = item
        if self._clicks_elsewhere is not None:
            # Only a clicked item has a trained vector, so having one must not depend on this user's own click.
            judged = np.where(self._clicks_elsewhere[user[row] % FOLDS, item], item, -item)
        parts = [history.vector.numpy(), item, judged, drawn]
        items, vector = np.unique(np.concatenate(parts), return_inverse=True)
        read, target, candidate, negative = torch.from_numpy(vector).split([len(part) for part in parts])
        return Batch(
            items=torch.from_numpy(items),
            history=history._replace(vector=read),
            candidates=candidates._replace(vector=candidate),
            label=torch.from_numpy(events.label[index]),
            target=target,
            taken=torch.from_numpy(taken),
            negatives=Negatives(negative, torch.from_numpy(log_weight), torch.from_numpy(excluded)),
        )

    def _draw(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """A stratified sample of items by the root of their count; a small catalogue whole."""
        if len(self._chance) <= self.negatives:
            drawn = np.flatnonzero(self._chance)
            return drawn, np.zeros(len(drawn), np.float32)
        points = (np.arange(self.negatives) + rng.random(self.negatives)) / self.negatives * self._cumulative[-1]
        drawn, times = np.unique(np.searchsorted(self._cumulative, points, "right"), return_counts=True)
        return drawn, np.log(times / (self.negatives * self._chance[drawn])).astype(np.float32)


class LastStepEpochs(WindowEpochs):
    """For a model whose steps see later ones: one window a user, cut at random, with a like label only at its end."""

    def epoch(self, rng: np.random.Generator) -> Iterator[tuple[float, Batch]]:
        timeline = self._shuffled(rng)
        first, steps = timeline.first[:-1], np.diff(timeline.first) - 1
        users = rng.permutation(np.flatnonzero(steps))
        groups = np.array_split(users, -(-len(users) // self.size))
        for done, user in enumerate(groups, 1):
            stop = first[user] + 1 + rng.integers(0, steps[user])
            batch = self._batch(timeline, user, np.maximum(first[user], stop - self.window), stop, rng)
            assert batch.history is not None
            slot, width = batch.candidates.slot, batch.history.gap.shape[1]
            is_last = slot % width == batch.history.length[slot // width] - 1
            yield done / len(groups), batch._replace(label=batch.label.where(is_last, -1))
