"""Dice (Zhou et al. 2018, Eq. 3): a PReLU whose bend follows the mean of its input."""

from typing import Any

import torch
from torch import Tensor, nn

from nextlike.layers.precision import full_precision

MOMENTUM, SMALLEST_VARIANCE = 0.1, 1e-5


def _sums(values: Tensor, size: int) -> Tensor:
    return values.sum(0).view(-1, size).sum(0)


def _gate(values: Tensor, mean: Tensor, scale: Tensor) -> Tensor:
    """A row may hold many vectors end to end: a CPU is slow on short rows."""
    vectors = values.shape[1] // len(mean)
    return torch.addcmul((-mean * scale).repeat(vectors), values, scale.repeat(vectors)).sigmoid_()


class _Projected(torch.autograd.Function):
    """`values @ straight + (values * gate) @ bent`, where the gate is normalised by the values' own statistics."""

    @staticmethod
    def forward(context: Any, values: Tensor, straight: Tensor, bent: Tensor, *statistics: Tensor) -> Tensor:
        mean, scale, _ = statistics
        gate = _gate(values, mean, scale)
        gated = values * gate
        context.save_for_backward(values, gate, gated, straight, bent, *statistics)
        return (values.view(-1, len(mean)) @ straight).addmv_(gated.view(-1, len(mean)), bent)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        values, gate, gated, straight, bent, mean, scale, count = context.saved_tensors
        size, vectors = len(mean), values.shape[1] // len(mean)
        to_straight, to_bent = gradient @ values.view(-1, size), gradient @ gated.view(-1, size)
        # The saved tensors are this function's own, and reusing them keeps the work in the cache.
        steep = gated.addcmul_(gated, gate, value=-1)
        slope = gate.addcmul_(steep, scale.repeat(vectors))
        pull = bent * (gradient @ steep.view(-1, size))
        stretch = (bent * (gradient @ steep.mul_(values).view(-1, size)) - mean * pull) * scale**3 / count
        outer = torch.mm(gradient[:, None], bent[None], out=steep.view(-1, size)).view_as(values)
        to_values = slope.mul_(outer).addcmul_(values, stretch.repeat(vectors), value=-1)
        ends = torch.stack([straight, mean * stretch - pull * scale / count])
        to_values.view(-1, size).addmm_(torch.stack([gradient, torch.ones_like(gradient)], dim=1), ends)
        return to_values, to_straight, to_bent, None, None, None


def running_statistics(module: nn.Module) -> list[Tensor]:
    """Of every Dice in it: the only buffers that a training step changes."""
    layers = (each for each in module.modules() if isinstance(each, Dice))
    return [buffer for each in layers for buffer in (each.running_mean, each.running_variance)]


class Dice(nn.Module):
    running_mean: Tensor
    running_variance: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.slope = nn.Parameter(torch.zeros(size))
        self.register_buffer("running_mean", torch.zeros(size))
        self.register_buffer("running_variance", torch.ones(size))

    def forward(self, values: Tensor) -> Tensor:
        gate = _gate(values, *self._statistics(values.float(), values.shape[0]))
        return values * torch.addcmul(self.slope, gate, 1 - self.slope)

    def projected(self, values: Tensor, count: Tensor, weight: Tensor) -> Tensor:
        """`forward(values) @ weight` for [rows, steps, size], of which `count` vectors are real and the rest zero."""
        if not self.training:
            return self(values.flatten(0, 1)).view_as(values) @ weight
        flat, weights = values.flatten(1).float(), (self.slope * weight, (1 - self.slope) * weight)
        with full_precision(flat):
            return _Projected.apply(flat, *weights, *self._statistics(flat.detach(), count), count).view(
                len(values), -1
            )

    def _statistics(self, values: Tensor, count: Tensor | int) -> tuple[Tensor, Tensor]:
        """Each unit's mean, and one over its spread."""
        mean, variance = self.running_mean, self.running_variance
        if self.training:
            mean, square = (_sums(each, len(self.slope)) / count for each in (values, values * values))
            variance = (square - mean * mean).clamp(min=0)
            self.running_mean.lerp_(mean.detach(), MOMENTUM)
            self.running_variance.lerp_(variance.detach(), MOMENTUM)
        return mean, (variance + SMALLEST_VARIANCE).rsqrt()
