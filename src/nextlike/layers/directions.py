"""Vectors scaled to one length."""

from typing import Any

import torch
from torch import Tensor


class _Unit(torch.autograd.Function):
    """Half the passes over the vectors that autograd would make."""

    @staticmethod
    def forward(context: Any, vectors: Tensor, length: float) -> Tensor:
        scaled, scale = _scaled(vectors, length)
        context.save_for_backward(scaled, scale)
        context.length = length
        return scaled

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        scaled, scale = context.saved_tensors
        along = (gradient * scaled).sum(-1, keepdim=True)
        return torch.addcmul(gradient, scaled, along, value=-(context.length**-2)).mul_(scale), None


def _scaled(vectors: Tensor, length: float) -> tuple[Tensor, Tensor]:
    scale = length / (torch.linalg.vector_norm(vectors, dim=-1, keepdim=True) + 1e-6)
    return vectors * scale, scale


def unit(vectors: Tensor, length: float = 1.0) -> Tensor:
    return _Unit.apply(vectors, length) if vectors.requires_grad else _scaled(vectors, length)[0]
