"""Random numbers for training. Each thread has its own stream, so that a seed repeats however threads take turns."""

import threading

import torch
from torch import Tensor

_thread = threading.local()


def reseed(seed: int, device: torch.device) -> None:
    _thread.generator = torch.Generator().manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


def uniform(shape: tuple[int, ...], device: torch.device, dtype: torch.dtype = torch.float32) -> Tensor:
    generator = getattr(_thread, "generator", None) if device.type == "cpu" else None
    return torch.rand(shape, generator=generator, device=device, dtype=dtype)


def below(limit: int | Tensor, shape: tuple[int, ...], device: torch.device) -> Tensor:
    return (uniform(shape, device, torch.float64) * limit).long()
