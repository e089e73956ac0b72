"""Negative items for the sampled softmax."""

import math

import numpy as np
import torch
from torch import Tensor

from nextlike.data.batch import Negatives
from nextlike.data.fields import Array
from nextlike.runtime.random_streams import below, uniform

GROUP_EVENTS = 256  # targets that share a sample of negatives
MOST_DRAWN = 4096  # over all of a batch's samples, unless one is larger
REPEAT_LOG_WEIGHT = -1e4  # masks all but the first draw of an item


class NegativeSampler:
    """Draws stratified samples of items in proportion to the root of their count, or a small catalogue whole.

    A batch's steps are cut into groups, each with a sample of its own. One sample for all would cost as much, and
    would give a few items large gradients where this gives many items small ones.

    Args:
        counts: Each item's number of training events. Items with none are never drawn.
        size: The number of items in a sample.
        device: Where the batches are.
    """

    def __init__(self, counts: Array, size: int, device: torch.device) -> None:
        known = np.flatnonzero(counts) if counts.any() else np.zeros(1, np.int64)
        weight = np.sqrt(np.maximum(counts[known], 1))
        expected = weight * (size / weight.sum())  # draws of each item in a sample
        self.size = size
        self.items = len(counts)
        self.is_whole = len(known) <= size
        self.known = torch.from_numpy(known).to(device)
        self.cumulative = torch.from_numpy(expected.cumsum()[:-1]).to(device)
        self.expected = torch.from_numpy(expected.astype(np.float32)).to(device)

    def draw(self, steps: int, slot: Tensor, item: Tensor, taken: Tensor) -> Negatives:
        """Draw a batch's negatives. Their `vector` holds item codes.

        Args:
            steps: The number of slots in the batch.
            slot: Each candidate's slot.
            item: Each candidate's item.
            taken: Which candidates are next-item targets.
        """
        if self.is_whole:
            items = self.known[None]
            log_weight = torch.zeros_like(self.expected)[None]
        else:
            wanted_groups = min(round(len(item) / GROUP_EVENTS), MOST_DRAWN // self.size)
            items, log_weight = self._draw_samples(max(1, wanted_groups))

        # Find each target among its group's negatives, by one search over keys of group and item.
        groups, size = items.shape
        group_offsets = self.items * torch.arange(groups, device=slot.device)[:, None]
        negative_keys = (items + group_offsets).flatten()
        target_keys = item + self.items * (slot // math.ceil(steps / groups))
        index = torch.searchsorted(negative_keys, target_keys).clamp_(max=len(negative_keys) - 1)
        clashes = taken & (negative_keys.take(index) == target_keys)
        return Negatives(items, log_weight, clash=(index % size).where(clashes, -1))

    def _draw_samples(self, groups: int) -> tuple[Tensor, Tensor]:
        """Return [groups, size] sorted items, and the log of how many items of the catalogue each stands for."""
        device = self.known.device
        strata = torch.arange(self.size, device=device)
        # Each group draws from its own part of every stratum, so the groups share few items.
        rotation = below(groups, (self.size,), device)
        parts = (torch.arange(groups, device=device)[:, None] + rotation) % groups
        points = (uniform(parts.shape, device, torch.float64) + parts) / groups + strata
        drawn = torch.searchsorted(self.cumulative, points)

        # An item that is drawn several times carries all of its weight at its first draw.
        first = torch.searchsorted(drawn, drawn)
        draws = torch.searchsorted(drawn, drawn, right=True) - first
        log_weight = (draws / self.expected.take(drawn)).log_()
        return self.known.take(drawn), log_weight.masked_fill_(first != strata, REPEAT_LOG_WEIGHT)
