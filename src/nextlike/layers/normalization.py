"""L2 normalisation."""

from typing import Any

import torch
from torch import Tensor

EPSILON = 1e-6  # added to a norm that divides


def normalize(vectors: Tensor, length: float = 1.0) -> Tensor:
    """Scale the vectors along the last dimension to the norm `length`."""
    if vectors.requires_grad:
        return _Normalize.apply(vectors, length)
    scaled, _ = _scale(vectors, length)
    return scaled


class _Normalize(torch.autograd.Function):
    """Makes half as many passes over the vectors as autograd would."""

    @staticmethod
    def forward(context: Any, vectors: Tensor, length: float) -> Tensor:
        scaled, scale = _scale(vectors, length)
        context.save_for_backward(scaled, scale)
        context.length = length
        return scaled

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        scaled, scale = context.saved_tensors
        radial = (gradient * scaled).sum(-1, keepdim=True)
        tangential = torch.addcmul(gradient, scaled, radial, value=-(context.length**-2))
        return tangential.mul_(scale), None


def _scale(vectors: Tensor, length: float) -> tuple[Tensor, Tensor]:
    norms = torch.linalg.vector_norm(vectors, dim=-1, keepdim=True)
    scale = length / (norms + EPSILON)
    return vectors * scale, scale
