"""CL4SRec's views of a history. Each takes [rows, steps, width] and the rows' lengths, and copies."""

import torch
from torch import Tensor

from nextlike.runtime.random_streams import below, uniform


def crop(steps: Tensor, length: Tensor, share: float) -> tuple[Tensor, Tensor]:
    """A run of `share` of each row, and its length."""
    start, size = _run(length, share)
    return _reordered(steps, (_places(steps) + start[:, None]).clamp(max=steps.shape[1] - 1)), size


def mask(steps: Tensor, token: Tensor, share: float) -> Tensor:
    return torch.where(uniform((*steps.shape[:2], 1), steps.device) < share, token, steps)


def reorder(steps: Tensor, length: Tensor, share: float) -> Tensor:
    """Shuffle a run of `share` of each row."""
    start, size = (each[:, None] for each in _run(length, share))
    places = _places(steps)
    shuffled = start + uniform(steps.shape[:2], steps.device) * (size - 1)
    return _reordered(steps, torch.where((places >= start) & (places < start + size), shuffled, places).argsort(1))


def _run(length: Tensor, share: float) -> tuple[Tensor, Tensor]:
    size = (length * share).long().clamp(min=1)
    return below(length - size + 1, length.shape, length.device), size


def _places(steps: Tensor) -> Tensor:
    return torch.arange(steps.shape[1], device=steps.device)


def _reordered(steps: Tensor, places: Tensor) -> Tensor:
    return steps.gather(1, places[..., None].expand_as(steps))
