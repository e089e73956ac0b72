"""The ARFM like head in NumPy, for the few candidates of one request.

On 50 rows the head's time goes to calling its 50 operations, and NumPy's calls cost a third of PyTorch's.
"""

from typing import NamedTuple, Self

import numpy as np
from torch import Tensor, nn

from nextlike.data.batch import Tokens
from nextlike.data.fields import Array, Fields
from nextlike.data.statistics import ITEM_STATISTICS
from nextlike.layers.crossing import Arfm
from nextlike.models.base import State
from nextlike.models.like_head import AFFINITY_SCALE, LikeHead, compute_taste

MOST_ROWS = 256  # on more, PyTorch is as fast


class _Linear(NamedTuple):
    weight: Array  # [inputs, outputs]
    bias: Array

    @classmethod
    def of(cls, layer: nn.Module) -> Self:
        assert isinstance(layer, nn.Linear)
        return cls(_transpose(layer), layer.bias.detach().numpy().copy())

    def apply(self, values: Array) -> Array:
        return values.dot(self.weight) + self.bias


class SmallBatchHead:
    """A snapshot of a trained head on the CPU. Calling it gives what the head gives outside training."""

    def __init__(self, head: LikeHead, arfm: Arfm, vectors: Tensor) -> None:
        self._vectors, self._item_vectors = vectors, vectors.numpy()
        width = vectors.shape[1]
        self._item_scales = (width**0.5 / (vectors.norm(dim=1, keepdim=True) + 1e-6)).numpy()
        self._context = head.context if head.context.columns else None
        self._projections = [_transpose(projection) for projection in head.projections]
        weight, bias = _Linear.of(head.linear)
        self._first_order = _Linear(weight[:-1], bias)
        self._mean_affinity = np.repeat(weight[-1:] * (AFFINITY_SCALE / width), width, axis=0)
        self._hidden, self._hidden_output = _Linear.of(arfm.hidden[0]), _Linear.of(arfm.hidden[-1])
        self._gate = [_Linear.of(layer) for layer in arfm.gate or ()]
        self._output = _Linear.of(arfm.out)
        self._residual = np.float32(arfm.residual)

        # With these, a part that is switched off needs no branch.
        entries = arfm.entries.numpy()
        other_fields = entries.T @ entries - np.eye(entries.shape[1], dtype=np.float32)
        self._half_of_others = other_fields * (0.5 if arfm.fm else 0.0)
        aging = arfm.sides if arfm.strength is None else arfm.sides * arfm.strength.detach().sigmoid()[:, None]
        self._aging = aging.numpy() * (0.0 if arfm.aging == "off" else 1.0)

    def __call__(
        self, state: State, slot: Array, item_code: Array, statistics: Array, aging: Array, context: Fields
    ) -> Array:
        """The logits of candidates, which are given as the columns of `Candidates`."""
        item = self._item_vectors.take(item_code, axis=0) * self._item_scales.take(item_code, axis=0)
        user = state.outputs.numpy().reshape(-1, item.shape[1]).take(slot, axis=0)
        taste = compute_taste(state.history, self._vectors) if state.taste is None else state.taste
        affinity = taste.numpy().take(slot, axis=0) * item

        inputs = (user, statistics[:, ITEM_STATISTICS:], item, statistics[:, :ITEM_STATISTICS], user * item, affinity)
        parts = [values.dot(projection) for values, projection in zip(inputs, self._projections, strict=True)]
        if self._context is not None:
            parts.append(self._context(*Tokens.of(context)).flatten(1).numpy())
        fields = np.concatenate(parts, axis=1)

        first_order = self._first_order.apply(statistics) + affinity.dot(self._mean_affinity)
        return (first_order + self._apply_arfm(fields, aging))[:, 0]

    def _apply_arfm(self, fields: Array, counts: Array) -> Array:
        mixed = self._hidden_output.apply(np.maximum(self._hidden.apply(fields), 0))
        mixed += fields * (fields.dot(self._half_of_others) + self._residual)
        np.maximum(mixed, 0, out=mixed)
        if self._gate:
            gate = mixed
            for layer in self._gate:
                gate = layer.apply(gate)
            mixed *= 0.5 + 0.5 * np.tanh(0.5 * gate)  # the sigmoid, which SciPy computes without SIMD
        mixed *= 1 - counts.dot(self._aging)
        return self._output.apply(mixed)


def _transpose(layer: nn.Module) -> Array:
    assert isinstance(layer, nn.Linear)
    return layer.weight.detach().numpy().T.copy()
