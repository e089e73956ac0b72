"""Trained layers in NumPy, for the small arrays of one request."""

from functools import cache
from typing import NamedTuple, Self

import numpy as np
from torch import Tensor, nn

from nextlike.data.array_or_tensor import multiply_matrices
from nextlike.data.fields import Array

LAYER_NORM_EPSILON = 1e-5  # PyTorch's default


class FrozenLinear(NamedTuple):
    weight: Array  # [inputs, outputs]
    bias: Array

    @classmethod
    def of(cls, layer: nn.Module) -> Self:
        assert isinstance(layer, nn.Linear)
        bias = np.zeros(layer.out_features, np.float32) if layer.bias is None else to_array(layer.bias)
        return cls(to_array(layer.weight.T), bias)

    def after(self, norm: nn.LayerNorm) -> Self:
        """The layer with the gain and the bias of the norm before it, so that it reads what `standardise` gives."""
        return type(self)(to_array(norm.weight)[:, None] * self.weight, self.apply(to_array(norm.bias)))

    def then(self, later: "FrozenLinear") -> Self:
        """One layer that does what this one and then `later` do."""
        return type(self)(multiply_matrices(self.weight, later.weight), later.apply(self.bias))

    def apply(self, values: Array) -> Array:
        if values.ndim > 2:  # NumPy would make a product for each row
            return self.apply(values.reshape(-1, values.shape[-1])).reshape(*values.shape[:-1], -1)
        outputs = multiply_matrices(values, self.weight)
        outputs += self.bias
        return outputs


def to_array(weights: Tensor) -> Array:
    return weights.detach().numpy().copy()


def standardise(values: Array) -> Array:
    """A layer norm without its gain and bias."""
    width = values.shape[-1]
    centred = values - np.vecdot(values, _make_mean_weights(width))[..., None]
    variance = np.vecdot(centred, centred)[..., None] / width
    centred /= np.sqrt(variance + LAYER_NORM_EPSILON)
    return centred


@cache
def _make_mean_weights(width: int) -> Array:
    """A product with these takes a third of the time of `mean`."""
    return np.full(width, 1 / width, np.float32)


def sigmoid(values: Array) -> Array:
    """SciPy's has no SIMD."""
    halves = np.tanh(0.5 * values)
    halves *= 0.5
    halves += 0.5
    return halves
