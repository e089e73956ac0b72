"""Hold a block's events as tensors on the training device, and gather batches from them there.

The host sends only where each window lies. It knows every size from that, so it never waits for the device.
"""

import numpy as np
import torch
from torch import Tensor

from nextlike.data.batch import Batch, Candidates, History, Tokens, map_tensors, to_device
from nextlike.data.fields import Array
from nextlike.data.negatives import NegativeSampler
from nextlike.data.statistics import ITEM_STATISTICS
from nextlike.data.timeline import NO_GAP, START, Timeline
from nextlike.runtime.random_streams import uniform

# The share of histories and of contexts whose features are hidden in training, since a visitor comes without them.
FEATURE_DROPOUT = 0.08
EVENTS_AT_ONCE = 20_000


class RowBatchBuilder:
    """Builds batches of labelled rows. With `optional_context`, feature dropout hides some rows' context."""

    def __init__(self, candidates: Candidates, label: Array, device: torch.device, *, optional_context: bool) -> None:
        self.candidates = to_device(candidates, device)
        self.label = to_device(torch.from_numpy(label), device)
        self.optional_context = optional_context

    def gather_rows(self, index: Tensor) -> tuple[Candidates, Tensor]:
        """Return copies of these rows, and their labels."""
        candidates = map_tensors(lambda column: column.index_select(0, index), self.candidates)
        if self.optional_context and candidates.context.weights.shape[1]:
            keeps_context = uniform((len(index), 1), index.device) >= FEATURE_DROPOUT
            candidates.context.weights.mul_(keeps_context)
        return candidates, self.label.index_select(0, index)

    def build(self, rows: Array) -> Batch:
        index = to_device(torch.from_numpy(rows), self.label.device)
        candidates, label = self.gather_rows(index)
        positions = torch.arange(len(rows), device=label.device)
        return Batch(
            items=candidates.item,
            history=None,
            candidates=candidates._replace(vector=positions),
            label=label,
            target=positions,
            taken=label < 0,
            negatives=None,
        )


class WindowBatchBuilder:
    """Builds batches of history windows.

    Args:
        timeline: The block's histories.
        like_items: For each event, the item code that the like head sees; None for the event's own item.
        sampler: Draws the negatives.
    """

    def __init__(self, timeline: Timeline, like_items: Array | None, sampler: NegativeSampler) -> None:
        events = timeline.events
        device = sampler.known.device
        self.first = timeline.first
        self.starts = timeline.starts
        self.sampler = sampler

        # All users' steps as one long row. Its `vector` is each input's index among the events.
        total_steps = timeline.first[-1:]
        zero = np.zeros(1, np.int64)
        inputs = timeline.history(user=zero, start=zero, stop=total_steps)
        self.input_starts = np.searchsorted(inputs.slot.numpy(), np.arange(total_steps[0] + 1))  # for each step
        inputs = inputs._replace(
            vector=torch.from_numpy(np.flatnonzero(events.in_history)),
            user_fields=Tokens.of(timeline.histories.fields),
        )
        self.inputs = to_device(inputs, device)

        self.targets = RowBatchBuilder(_build_candidates(timeline), events.label, device, optional_context=True)
        self.taken = to_device(torch.from_numpy(events.taken), device)
        self.like_items = (
            None if like_items is None else to_device(torch.from_numpy(like_items.astype(np.int64)), device)
        )

    def build(self, user: Array, start: Array, stop: Array) -> Batch:
        """Build a batch with a row for the steps `start:stop` of each `user`.

        Feature dropout shows some rows as a visitor's history would be: items and nothing else.
        """
        device = self.taken.device
        steps = int((stop - start).max())

        # Each window covers three ranges: the events whose item vectors it needs (its targets, and the basket that
        # its first step reads), its inputs, and its targets. An offset turns a position in the batch into an index.
        previous_step = np.maximum(start - 1, self.first[user])
        range_starts = np.stack([self.starts[previous_step], self.input_starts[start], self.starts[start]])
        range_stops = np.stack([self.starts[stop], self.input_starts[stop], self.starts[stop]])
        lengths = range_stops - range_starts
        offsets = range_stops - lengths.cumsum(1)
        totals = lengths.sum(1).tolist()
        step_to_slot = np.arange(len(user)) * steps - start

        packed = np.vstack([lengths, offsets, step_to_slot[None], np.stack([user, start, stop])])
        sent = to_device(torch.from_numpy(packed), device)  # in one transfer
        sent_lengths, sent_offsets, slot_offset, windows = sent[:3], sent[3:6], sent[6], sent[7:]
        ranges = map(_expand_ranges, sent_lengths, sent_offsets, totals)
        (vector_events, _), (input_index, input_row), (target_index, target_row) = ranges
        vector_offset = sent_offsets[0]

        keeps_features = uniform((len(user),), device) >= FEATURE_DROPOUT
        history = self._gather_history(windows, steps, input_index, input_row, keeps_features)
        history = history._replace(
            slot=history.slot + slot_offset[input_row],
            vector=history.vector - vector_offset[input_row],
        )

        candidates, label = self.targets.gather_rows(target_index)
        candidates.statistics[:, ITEM_STATISTICS:].mul_(keeps_features[target_row, None])
        target = target_index - vector_offset[target_row]
        taken = self.taken[target_index]
        slot = candidates.slot + slot_offset[target_row]
        negatives = self.sampler.draw(history.gap.numel(), slot, candidates.item, taken)

        # The batch's items: those of its events, then the negatives, then those for the like head.
        negative_items = negatives.vector.flatten()
        items = [self.targets.candidates.item[vector_events], negative_items]
        negatives_stop = len(vector_events) + len(negative_items)
        negative_vectors = torch.arange(len(vector_events), negatives_stop, device=device)
        like_vectors = target
        if self.like_items is not None:
            items.append(self.like_items[target_index])
            like_vectors = torch.arange(len(target_index), device=device) + negatives_stop
        return Batch(
            items=torch.cat(items),
            history=history,
            candidates=candidates._replace(slot=slot, vector=like_vectors),
            label=label,
            target=target,
            taken=taken,
            negatives=negatives._replace(vector=negative_vectors.view_as(negatives.vector)),
        )

    def _gather_history(self, windows: Tensor, steps: int, index: Tensor, row: Tensor, row_keeps: Tensor) -> History:
        """Gather the inputs at `index`, which lie in the windows `row`. Only rows in `row_keeps` keep features."""
        user, start, stop = windows
        inputs = self.inputs
        event_keeps = row_keeps[row]
        step = start[:, None] + torch.arange(steps, device=index.device)
        gap = inputs.gap[0, step.minimum(stop[:, None] - 1)]
        return History(
            gap=gap.where(row_keeps[:, None] | (gap == START), NO_GAP),
            length=stop - start,
            user_fields=_gather_features(inputs.user_fields, user, row_keeps),
            slot=inputs.slot.index_select(0, index),
            vector=inputs.vector.index_select(0, index),
            level=inputs.level.index_select(0, index).mul_(event_keeps),
            values=inputs.values.index_select(0, index).mul_(event_keeps[:, None]),
            share=inputs.share.index_select(0, index),
            details=_gather_features(inputs.details, index, event_keeps),
        )


def _gather_features(features: Tokens, rows: Tensor, keep: Tensor) -> Tokens:
    weights = features.weights.index_select(0, rows).mul_(keep[:, None])
    return Tokens(features.tokens.index_select(0, rows), weights)


def _expand_ranges(lengths: Tensor, offsets: Tensor, total: int) -> tuple[Tensor, Tensor]:
    """Return every index of some ranges, end to end, and the range that each is in."""
    owner = torch.repeat_interleave(lengths, output_size=total)
    index = torch.arange(total, device=lengths.device).add_(offsets.index_select(0, owner))
    return index, owner


def _build_candidates(timeline: Timeline) -> Candidates:
    """Make every event a candidate, with its step as its slot."""
    events = timeline.events
    parts = []
    for start in range(0, len(events), EVENTS_AT_ONCE):
        rows = slice(start, start + EVENTS_AT_ONCE)
        step = timeline.step[rows]
        part = timeline.candidates(
            user=events.user[rows], step=step, slot=step, item=events.item[rows], context=events.context[rows]
        )
        parts.append(part)
    return map_tensors(lambda *columns: torch.cat(columns), *parts)
