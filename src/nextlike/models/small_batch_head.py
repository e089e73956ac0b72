"""The ARFM like head in NumPy, for the few candidates of one request.

On 50 rows the head's time goes to calling its 50 operations, and NumPy's calls cost a third of PyTorch's.
"""

from functools import reduce

import numpy as np

from nextlike.data.batch import Tokens
from nextlike.data.fields import Array, Fields
from nextlike.data.statistics import ITEM_STATISTICS
from nextlike.layers.crossing import Arfm
from nextlike.models.frozen_layers import FrozenLinear, sigmoid
from nextlike.models.like_head import AFFINITY_SCALE, LikeHead

MOST_ROWS = 256  # on more, PyTorch is as fast


class SmallBatchHead:
    """A snapshot of a trained head on the CPU. Calling it gives what the head gives outside training.

    Args:
        head: The like head.
        arfm: Its ARFM.
        vectors: [items, width].
        scales: [items, 1]: what brings each vector to the length that the head reads.
    """

    def __init__(self, head: LikeHead, arfm: Arfm, vectors: Array, scales: Array) -> None:
        self._vectors, self._scales = vectors, scales
        width = vectors.shape[1]
        self._context = head.context if head.context.columns else None
        self._projections = [FrozenLinear.of(projection).weight for projection in head.projections]
        weight, bias = FrozenLinear.of(head.linear)
        self._first_order = FrozenLinear(weight[:-1], bias)
        self._mean_affinity = np.repeat(weight[-1:] * (AFFINITY_SCALE / width), width, axis=0)
        self._hidden, self._hidden_output = FrozenLinear.of(arfm.hidden[0]), FrozenLinear.of(arfm.hidden[-1])
        self._gate = reduce(FrozenLinear.then, map(FrozenLinear.of, arfm.gate)) if arfm.gate else None
        self._output = FrozenLinear.of(arfm.out)
        self._residual = np.float32(arfm.residual)

        # With these, a part that is switched off needs no branch.
        entries = arfm.entries.numpy()
        other_fields = entries.T @ entries - np.eye(entries.shape[1], dtype=np.float32)
        self._half_of_others = other_fields * (0.5 if arfm.fm else 0.0)
        aging = arfm.sides if arfm.strength is None else arfm.sides * arfm.strength.detach().sigmoid()[:, None]
        self._aging = aging.numpy() * (0.0 if arfm.aging == "off" else 1.0)

    def __call__(self, user_state: Array, item_code: Array, statistics: Array, aging: Array, context: Fields) -> Array:
        """The logits of candidates, from a row of the model's `user_state` for each and the columns of `Candidates`."""
        item = self._vectors.take(item_code, axis=0) * self._scales.take(item_code, axis=0)
        width = item.shape[1]
        user = user_state[:, :width]
        affinity = user_state[:, width:] * item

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
        if self._gate is not None:
            mixed *= sigmoid(self._gate.apply(mixed))
        mixed *= 1 - counts.dot(self._aging)
        return self._output.apply(mixed)
