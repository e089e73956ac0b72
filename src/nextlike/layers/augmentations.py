"""CL4SRec's augmentations of a history. Each takes `steps` as [rows, steps, width] and returns a changed copy."""

import torch
from torch import Tensor

from nextlike.runtime.random_streams import below, uniform


def crop(steps: Tensor, length: Tensor, share: float) -> tuple[Tensor, Tensor]:
    """Keep a random span of `share` of each row. Return the spans, moved to the front, and their lengths."""
    start, size = _draw_span(length, share)
    positions = torch.arange(steps.shape[1], device=steps.device)
    sources = (positions + start[:, None]).clamp(max=steps.shape[1] - 1)
    return _gather_steps(steps, sources), size


def mask(steps: Tensor, token: Tensor, share: float) -> Tensor:
    """Replace each step by `token` with probability `share`."""
    is_masked = uniform((*steps.shape[:2], 1), steps.device) < share
    return torch.where(is_masked, token, steps)


def reorder(steps: Tensor, length: Tensor, share: float) -> Tensor:
    """Shuffle a random span of `share` of each row."""
    start, size = _draw_span(length, share)
    start, size = start[:, None], size[:, None]
    positions = torch.arange(steps.shape[1], device=steps.device)
    random_positions = start + uniform(steps.shape[:2], steps.device) * (size - 1)
    in_span = (positions >= start) & (positions < start + size)
    sources = torch.where(in_span, random_positions, positions).argsort(1)
    return _gather_steps(steps, sources)


def _draw_span(length: Tensor, share: float) -> tuple[Tensor, Tensor]:
    size = (length * share).long().clamp(min=1)
    start = below(length - size + 1, length.shape, length.device)
    return start, size


def _gather_steps(steps: Tensor, sources: Tensor) -> Tensor:
    return steps.gather(1, sources[..., None].expand_as(steps))
