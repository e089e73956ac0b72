"""A block's events as tensors on the training device, and batches gathered from them there.

The host sends only where each window lies. It knows every size from that, so it never waits for the device.
"""

import numpy as np
import torch
from torch import Tensor

from nextlike.data.batch import Batch, Candidates, History, Negatives, Tokens, each_tensor, moved
from nextlike.data.fields import Array
from nextlike.data.statistics import ITEM_STATISTICS
from nextlike.data.timeline import NO_GAP, START, Timeline
from nextlike.runtime.random_streams import below, uniform

BARE_SHARE = 0.08  # of histories and contexts are hidden in training, because a visitor comes without them
EVENTS_AT_ONCE = 20_000
GROUP_EVENTS = 256  # targets that share a sample of negatives
MOST_DRAWN = 4096  # over all of a batch's samples, unless one is larger


class NegativeSampler:
    """Stratified samples of items by the root of their count; a small catalogue whole.

    A batch's steps are cut into groups, each with a sample of its own. One sample for all would cost as much, and
    would push a few items hard where this pushes many a little.
    """

    def __init__(self, counts: Array, size: int, device: torch.device) -> None:
        known = np.flatnonzero(counts) if counts.any() else np.zeros(1, np.int64)
        weight = np.sqrt(np.maximum(counts[known], 1))
        expected = weight * (size / weight.sum())  # draws of each item in a sample
        self.size, self.items, self.is_whole = size, len(counts), len(known) <= size
        self.known, self.cumulative, self.expected = (
            torch.from_numpy(each).to(device) for each in (known, expected.cumsum()[:-1], expected.astype(np.float32))
        )

    def draw(self, steps: int, slot: Tensor, item: Tensor, taken: Tensor) -> Negatives:
        """With the items' codes for `vector`."""
        if self.is_whole:
            items, log_weight = self.known[None], torch.zeros_like(self.expected)[None]
        else:
            items, log_weight = self._samples(max(1, min(round(len(item) / GROUP_EVENTS), MOST_DRAWN // self.size)))
        groups, size = items.shape
        keys = (items + self.items * torch.arange(groups, device=slot.device)[:, None]).flatten()
        wanted = item + self.items * (slot // -(-steps // groups))
        place = torch.searchsorted(keys, wanted).clamp_(max=len(keys) - 1)
        return Negatives(items, log_weight, (place % size).where(taken & (keys.take(place) == wanted), -1))

    def _samples(self, groups: int) -> tuple[Tensor, Tensor]:
        """Each in order, with the log of how many items each draw stands for. A repeat's weight is its first's."""
        device = self.known.device
        places = torch.arange(self.size, device=device)
        # The groups divide each stratum among them in a random turn, so they share few items.
        turns = (torch.arange(groups, device=device)[:, None] + below(groups, (self.size,), device)) % groups
        points = (uniform(turns.shape, device, torch.float64) + turns) / groups + places
        drawn = torch.searchsorted(self.cumulative, points)
        first, stop = torch.searchsorted(drawn, drawn), torch.searchsorted(drawn, drawn, right=True)
        log_weight = ((stop - first) / self.expected.take(drawn)).log_()
        return self.known.take(drawn), log_weight.masked_fill_(first != places, -1e4)


class RowBatchBuilder:
    def __init__(self, candidates: Candidates, label: Array, device: torch.device, *, optional_context: bool) -> None:
        self.candidates, self.label = moved(candidates, device), moved(torch.from_numpy(label), device)
        self.optional_context = optional_context

    def rows(self, index: Tensor) -> tuple[Candidates, Tensor]:
        candidates = each_tensor(lambda column: column.index_select(0, index), self.candidates)
        if self.optional_context and candidates.context.weights.shape[1]:
            candidates.context.weights.mul_(uniform((len(index), 1), index.device) >= BARE_SHARE)
        return candidates, self.label.index_select(0, index)

    def batch(self, rows: Array) -> Batch:
        candidates, label = self.rows(moved(torch.from_numpy(rows), self.label.device))
        places = torch.arange(len(rows), device=label.device)
        return Batch(candidates.item, None, candidates._replace(vector=places), label, places, label < 0, None)


class WindowBatchBuilder:
    def __init__(self, timeline: Timeline, judged: Array | None, sampler: NegativeSampler) -> None:
        """`judged` has the codes that the like head is shown, where they are not the events' items."""
        events, steps, device = timeline.events, timeline.first[-1:], sampler.known.device
        self.first, self.starts, self.sampler = timeline.first, timeline.starts, sampler
        whole = timeline.history(np.zeros(1, np.int64), np.zeros(1, np.int64), steps)  # all users, as one row
        self.reads = np.searchsorted(whole.slot.numpy(), np.arange(steps[0] + 1))  # each step's first input
        read = torch.from_numpy(np.flatnonzero(events.in_history))
        self.whole = moved(whole._replace(vector=read, user_fields=Tokens.of(timeline.histories.fields)), device)
        self.targets = RowBatchBuilder(_candidates(timeline), events.label, device, optional_context=True)
        self.taken = moved(torch.from_numpy(events.taken), device)
        self.judged = None if judged is None else moved(torch.from_numpy(judged.astype(np.int64)), device)

    def batch(self, user: Array, start: Array, stop: Array) -> Batch:
        """Steps `start:stop` of each user. A bare row is shown as a visitor's would be: items and nothing else."""
        device, steps = self.taken.device, int((stop - start).max())
        # A window's vectors are of its targets, and of the basket that its first step reads.
        firsts = np.stack([self.starts[np.maximum(start - 1, self.first[user])], self.reads[start], self.starts[start]])
        counts = np.stack([self.starts[stop], self.reads[stop], self.starts[stop]]) - firsts
        leaps = firsts + counts - counts.cumsum(1)
        plan = np.vstack([counts, leaps, np.arange(len(user)) * steps - start, user, start, stop])
        sent = moved(torch.from_numpy(plan), device)
        (near, _), (read, reader), (index, row) = map(_spans, sent[:3], sent[3:6], counts.sum(1).tolist())
        leap, to_slot, dressed = sent[3], sent[6], uniform((len(user),), device) >= BARE_SHARE

        history = self._history(sent[7:], steps, read, dressed, dressed[reader])
        history = history._replace(slot=history.slot + to_slot[reader], vector=history.vector - leap[reader])
        candidates, label = self.targets.rows(index)
        candidates.statistics[:, ITEM_STATISTICS:].mul_(dressed[row, None])
        target, taken = index - leap[row], self.taken[index]
        slot = candidates.slot + to_slot[row]
        negatives = self.sampler.draw(history.gap.numel(), slot, candidates.item, taken)
        drawn = negatives.vector.flatten()
        places = torch.arange(len(near), len(near) + len(drawn), device=device).view_as(negatives.vector)

        items, vector = [self.targets.candidates.item[near], drawn], target
        if self.judged is not None:
            items.append(self.judged[index])
            vector = torch.arange(len(index), device=device) + (len(near) + len(drawn))
        return Batch(
            items=torch.cat(items),
            history=history,
            candidates=candidates._replace(slot=slot, vector=vector),
            label=label,
            target=target,
            taken=taken,
            negatives=negatives._replace(vector=places),
        )

    def _history(self, windows: Tensor, steps: int, read: Tensor, row_dressed: Tensor, dressed: Tensor) -> History:
        (user, start, stop), whole = windows, self.whole
        gap = whole.gap[0, (start[:, None] + torch.arange(steps, device=read.device)).minimum(stop[:, None] - 1)]
        return History(
            gap=gap.where(row_dressed[:, None] | (gap == START), NO_GAP),
            length=stop - start,
            user_fields=_shown(whole.user_fields, user, row_dressed),
            slot=whole.slot.index_select(0, read),
            vector=whole.vector.index_select(0, read),
            level=whole.level.index_select(0, read).mul_(dressed),
            values=whole.values.index_select(0, read).mul_(dressed[:, None]),
            share=whole.share.index_select(0, read),
            details=_shown(whole.details, read, dressed),
        )


def _shown(fields: Tokens, rows: Tensor, dressed: Tensor) -> Tokens:
    return Tokens(fields.tokens.index_select(0, rows), fields.weights.index_select(0, rows).mul_(dressed[:, None]))


def _spans(counts: Tensor, leaps: Tensor, total: int) -> tuple[Tensor, Tensor]:
    owner = torch.repeat_interleave(counts, output_size=total)
    return torch.arange(total, device=counts.device).add_(leaps.index_select(0, owner)), owner


def _candidates(timeline: Timeline) -> Candidates:
    """Every event as a candidate, with its step for a slot."""
    events, step = timeline.events, timeline.step
    parts = [
        timeline.candidates(events.user[rows], step[rows], step[rows], events.item[rows], events.context[rows])
        for rows in (slice(start, start + EVENTS_AT_ONCE) for start in range(0, len(events), EVENTS_AT_ONCE))
    ]
    return each_tensor(lambda *columns: torch.cat(columns), *parts)
