"""Dropout that costs one multiplication on a CPU, where drawing a mask is slower than the layer before it."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from nextlike.runtime.random_streams import uniform

OFFSETS = 2**18


@lru_cache(maxsize=8)
def _noise(rate: float, size: int) -> Tensor:
    kept = np.random.default_rng(0).random(size + OFFSETS, np.float32) >= rate
    return torch.from_numpy(kept / np.float32(1 - rate))


class Dropout(nn.Module):
    """Each mask is a slice of one long random mask, from a random offset."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or not self.rate:
            return values
        return values * self._mask(values) if values.is_cpu else nn.functional.dropout(values, self.rate)

    def residual(self, values: Tensor, onto: Tensor) -> Tensor:
        """`onto + self(values)`, written over `values` where that saves a CPU the fetching of fresh memory."""
        if not (self.training and values.is_cpu and values.dtype == onto.dtype):
            return onto + self.forward(values)
        return (values.mul_(self._mask(values)) if self.rate else values).add_(onto)

    def _mask(self, values: Tensor) -> Tensor:
        size, offset = values.numel(), int(uniform((), values.device).item() * OFFSETS)
        return _noise(self.rate, max(2**20, 1 << size.bit_length()))[offset : offset + size].view(values.shape)
