"""Dropout that costs one multiplication on a CPU, where drawing a mask is slower than the layer before it."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from nextlike.runtime.random_streams import uniform

OFFSETS = 2**18
SHORTEST_MASK = 2**20


class Dropout(nn.Module):
    """Each mask is a slice of one long random mask, from a random offset."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or not self.rate:
            return values
        if values.is_cpu:
            return values * self._draw_mask(values)
        return nn.functional.dropout(values, self.rate)

    def add_residual(self, values: Tensor, residual: Tensor) -> Tensor:
        """Return `residual + self(values)`. Training on a CPU overwrites `values`, which saves an allocation."""
        if not (self.training and values.is_cpu and values.dtype == residual.dtype):
            return residual + self.forward(values)
        if self.rate:
            values.mul_(self._draw_mask(values))
        return values.add_(residual)

    def _draw_mask(self, values: Tensor) -> Tensor:
        size = values.numel()
        offset = int(uniform((), values.device).item() * OFFSETS)
        long_mask = _make_long_mask(self.rate, max(SHORTEST_MASK, 1 << size.bit_length()))
        return long_mask[offset : offset + size].view(values.shape)


@lru_cache(maxsize=8)
def _make_long_mask(rate: float, size: int) -> Tensor:
    kept = np.random.default_rng(0).random(size + OFFSETS, np.float32) >= rate
    return torch.from_numpy(kept / np.float32(1 - rate))
