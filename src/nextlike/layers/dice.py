"""Dice (Zhou et al. 2018, Eq. 3): a PReLU whose turning point follows the mean of its input."""

from typing import Any

import torch
from torch import Tensor, nn

from nextlike.layers.precision import full_precision

MOMENTUM = 0.1
SMALLEST_VARIANCE = 1e-5


class Dice(nn.Module):
    running_mean: Tensor
    running_variance: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.slope = nn.Parameter(torch.zeros(size))
        self.register_buffer("running_mean", torch.zeros(size))
        self.register_buffer("running_variance", torch.ones(size))

    def forward(self, values: Tensor) -> Tensor:
        mean, scale = self._update_statistics(values.float(), values.shape[0])
        gate = _compute_gate(values, mean, scale)
        return values * torch.addcmul(self.slope, gate, 1 - self.slope)

    def project(self, values: Tensor, count: Tensor, weight: Tensor) -> Tensor:
        """Compute `forward(values) @ weight`, fused in training.

        Args:
            values: [rows, steps, size]. Padding is all zeros.
            count: How many of the vectors are not padding.
            weight: [size].
        """
        if not self.training:
            return self(values.flatten(0, 1)).view_as(values) @ weight
        flat = values.flatten(1).float()
        linear_weight = self.slope * weight
        gated_weight = (1 - self.slope) * weight
        with full_precision(flat):
            mean, scale = self._update_statistics(flat.detach(), count)
            projected = _DiceProjection.apply(flat, linear_weight, gated_weight, mean, scale, count)
            return projected.view(len(values), -1)

    def _update_statistics(self, values: Tensor, count: Tensor | int) -> tuple[Tensor, Tensor]:
        """Return each unit's mean and inverse standard deviation: the batch's in training, else the running ones."""
        mean, variance = self.running_mean, self.running_variance
        if self.training:
            squares = values * values
            mean = _sum_by_unit(values, len(self.slope)) / count
            mean_square = _sum_by_unit(squares, len(self.slope)) / count
            variance = (mean_square - mean * mean).clamp(min=0)
            self.running_mean.lerp_(mean.detach(), MOMENTUM)
            self.running_variance.lerp_(variance.detach(), MOMENTUM)
        return mean, (variance + SMALLEST_VARIANCE).rsqrt()


def _sum_by_unit(values: Tensor, size: int) -> Tensor:
    return values.sum(0).view(-1, size).sum(0)


def _compute_gate(values: Tensor, mean: Tensor, scale: Tensor) -> Tensor:
    """sigmoid((values - mean) * scale). A row may hold many vectors end to end, since a CPU is slow on short rows."""
    vectors = values.shape[1] // len(mean)
    shift = (-mean * scale).repeat(vectors)
    return torch.addcmul(shift, values, scale.repeat(vectors)).sigmoid_()


class _DiceProjection(torch.autograd.Function):
    """`values @ linear_weight + (values * gate) @ gated_weight`, with the gradient through the batch statistics."""

    @staticmethod
    def forward(
        context: Any,
        values: Tensor,
        linear_weight: Tensor,
        gated_weight: Tensor,
        mean: Tensor,
        scale: Tensor,
        count: Tensor,
    ) -> Tensor:
        gate = _compute_gate(values, mean, scale)
        gated = values * gate
        context.save_for_backward(values, gate, gated, linear_weight, gated_weight, mean, scale, count)
        size = len(mean)
        linear_part = values.view(-1, size) @ linear_weight
        return linear_part.addmv_(gated.view(-1, size), gated_weight)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        values, gate, gated, linear_weight, gated_weight, mean, scale, count = context.saved_tensors
        size = len(mean)
        vectors = values.shape[1] // size
        grad_linear_weight = gradient @ values.view(-1, size)
        grad_gated_weight = gradient @ gated.view(-1, size)

        # `gate` and `gated` are overwritten from here on, which keeps the work in the cache.
        gate_slope = gated.addcmul_(gated, gate, value=-1)  # values * gate * (1 - gate)
        derivative = gate.addcmul_(gate_slope, scale.repeat(vectors))  # of values * gate, with fixed statistics
        grad_shift = gated_weight * (gradient @ gate_slope.view(-1, size))
        grad_scale = gated_weight * (gradient @ gate_slope.mul_(values).view(-1, size)) - mean * grad_shift
        variance_term = grad_scale * scale**3 / count
        mean_term = mean * variance_term - grad_shift * scale / count

        grad_gated = torch.mm(gradient[:, None], gated_weight[None], out=gate_slope.view(-1, size)).view_as(values)
        grad_values = derivative.mul_(grad_gated).addcmul_(values, variance_term.repeat(vectors), value=-1)
        # Add gradient * linear_weight + mean_term in one pass.
        coefficients = torch.stack([gradient, torch.ones_like(gradient)], dim=1)
        grad_values.view(-1, size).addmm_(coefficients, torch.stack([linear_weight, mean_term]))
        return grad_values, grad_linear_weight, grad_gated_weight, None, None, None
