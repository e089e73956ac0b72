"""The default encoder in NumPy, for answers, which need only the last step of each history.

The last block then attends from that step alone. And on one history the time goes to the calls, of which NumPy's cost
a third of PyTorch's.
"""

from typing import Any

import numpy as np
import torch
from scipy.sparse._sparsetools import csr_matvecs
from torch import nn

from nextlike.data.batch import History
from nextlike.data.fields import Array
from nextlike.layers.gated import FUTURE_BIAS, LAG_SCALE
from nextlike.models.base import LIKE
from nextlike.models.frozen_layers import FrozenLinear, sigmoid, standardise, to_array
from nextlike.models.like_head import TASTE_SHRINKAGE

MOST_DIRECT_TERMS = 4096  # rows times steps times lags; beyond, the filter's own transform is quicker


class LastStepEncoder:
    """A snapshot of a trained `FatRec` on the CPU, with gated pre-norm blocks and no decoder.

    Args:
        model: The network.
        vectors: [items, width].
        scales: [items, 1]: what brings each vector to the length that the like head reads.
    """

    def __init__(self, model: Any, vectors: Array, scales: Array) -> None:
        self._model, self._settings = model, model.settings
        self._vectors, self._scales = vectors, scales[:, 0]
        self._gaps = to_array(model.gaps) if model.settings.gaps else None
        self._reactions = (to_array(model.levels), to_array(model.values)) if model.settings.reactions else None
        self._has_details = model.settings.reactions and model.details.columns
        self._has_user_features = model.user_features.columns
        self._input_gain, self._input_bias = to_array(model.input_norm.weight), to_array(model.input_norm.bias)
        self._filter: tuple[Array, FrozenLinear] | None = None
        if model.filter is not None:
            self._filter = to_array(model.filter.kernel), FrozenLinear.of(model.filter_gate)
        *blocks, final_norm = model.encoder
        self._blocks = [_GatedBlock(block) for block in blocks]
        self._projection = FrozenLinear.of(model.projection).after(final_norm)

    def encode(self, history: History) -> Array:
        """What the model's `user_state` gives for the last step of each row."""
        rows, length = history.gap.shape
        starts = history.slot.numpy().searchsorted(np.arange(rows * length + 1))  # each step's first event
        steps = self._embed(history, starts)
        if self._filter is not None:
            kernel, gate = self._filter
            steps += 2 * sigmoid(gate.apply(steps)) * self._convolve(steps, kernel)
        last = np.arange(rows), history.length.numpy() - 1
        for block in self._blocks[:-1]:
            steps = block.apply(steps)
        final = self._blocks[-1].apply(steps, last)[:, 0] if self._blocks else steps[last]
        outputs = self._projection.apply(standardise(final))
        if LIKE not in self._model.learns:
            return outputs
        return np.concatenate([outputs, self._compute_taste(history, starts[::length])], axis=1)

    def _embed(self, history: History, starts: Array) -> Array:
        gap = history.gap.numpy()
        events = self._vectors.take(history.vector.numpy(), axis=0)
        if self._reactions is not None:
            levels, values = self._reactions
            events += levels.take(history.level.numpy(), axis=0)
            events += history.values.numpy().dot(values)
        if self._has_details:
            events += self._model.details(*history.details).sum(1).numpy()
        shape = *gap.shape, events.shape[1]
        steps = np.zeros(shape, np.float32) if self._gaps is None else self._gaps.take(gap, axis=0)
        _add_rows(steps, starts, events, np.arange(len(events)), history.share.numpy())
        if self._has_user_features:
            steps += self._model.user_features(*history.user_fields).sum(1, keepdim=True).numpy()
        steps = standardise(steps)
        steps *= self._input_gain
        steps += self._input_bias
        return steps

    def _convolve(self, steps: Array, kernel: Array) -> Array:
        rows, length, width = steps.shape
        if rows * length**2 > MOST_DIRECT_TERMS:
            return self._model.filter(torch.from_numpy(steps)).numpy()
        padded = np.zeros((rows, 2 * length, width), np.float32)
        padded[:, length:] = steps
        row_stride, step_stride, channel_stride = padded.strides
        strides = row_stride, step_stride, -step_stride, channel_stride
        by_lag = np.ndarray((rows, length, length, width), np.float32, padded, length * step_stride, strides)
        return np.einsum("rslc,lc->rsc", by_lag, kernel[:length])

    def _compute_taste(self, history: History, starts: Array) -> Array:
        """`compute_taste` after each row's events, which begin at `starts`."""
        item, residual = history.vector.numpy(), history.values.numpy()[:, 0]
        counts = starts[1:] - starts[:-1]
        row = np.arange(len(counts)).repeat(counts)
        mean_residual = np.bincount(row, residual, len(counts)) / np.maximum(counts, 1)
        weights = (residual - mean_residual[row]) * self._scales[item] / (counts[row] + TASTE_SHRINKAGE)
        taste = np.zeros((len(counts), self._vectors.shape[1]), np.float32)
        _add_rows(taste, starts, self._vectors, item, weights.astype(np.float32))
        return taste


class _GatedBlock:
    """A `Block` of `GatedAttention` and `GatedFeedForward`."""

    def __init__(self, block: Any) -> None:
        attention, feed_forward = block.attention, block.feed_forward
        self._heads, self._head_width = attention.heads, attention.head_width
        self._inputs = _freeze_together(attention.query, attention.key, attention.value, attention.gate)
        self._inputs = self._inputs.after(block.norms[0])
        self._output = FrozenLinear.of(attention.out)
        lag_bias = to_array(attention.lag_bias) * np.float32(LAG_SCALE)
        self._lag_bias = np.hstack([lag_bias, np.full_like(lag_bias, FUTURE_BIAS)])  # a negative lag wraps round
        self._hidden = _freeze_together(feed_forward.gate, feed_forward.value).after(block.norms[1])
        self._hidden_output = FrozenLinear.of(feed_forward.out)

    def apply(self, steps: Array, last: tuple[Array, Array] | None = None) -> Array:
        """[rows, steps, width] for every step, or [rows, 1, width] for the row and step of each of `last`."""
        rows, length, width = steps.shape
        inputs = self._inputs.apply(standardise(steps)).reshape(rows, length, 4, self._heads, self._head_width)
        _, key, value, _ = inputs.transpose(2, 0, 3, 1, 4)
        position = np.arange(length)
        asking_position = position[None]
        if last is not None:
            steps, inputs, asking_position = steps[last][:, None], inputs[last][:, None], last[1][:, None]
        query, _, _, gate = inputs.transpose(2, 0, 3, 1, 4)

        scores = query @ key.swapaxes(2, 3)
        scores *= self._head_width**-0.5
        scores += self._lag_bias.take(asking_position[:, :, None] - position, axis=1).swapaxes(0, 1)
        scores -= scores.max(3, keepdims=True)
        attention = np.exp(scores, out=scores)
        mixed = attention @ value * (gate * sigmoid(gate) / attention.sum(3, keepdims=True))
        steps = steps + self._output.apply(mixed.swapaxes(1, 2).reshape(rows, steps.shape[1], -1))

        hidden = self._hidden.apply(standardise(steps))
        gate, value = hidden[..., :width], hidden[..., width:]
        steps += self._hidden_output.apply(gate * sigmoid(gate) * value)
        return steps


def _freeze_together(*layers: nn.Module) -> FrozenLinear:
    """One layer whose output is those of the `layers`, side by side."""
    weights, biases = zip(*map(FrozenLinear.of, layers), strict=True)
    return FrozenLinear(np.hstack(weights), np.hstack(biases))


def _add_rows(sums: Array, starts: Array, table: Array, index: Array, weights: Array) -> None:
    """To row i of `sums`, add `table[index] * weights` over `starts[i]:starts[i + 1]`.

    It calls the kernel of a sparse product, since SciPy's checks cost more than the product.
    """
    csr_matvecs(len(starts) - 1, *table.shape, starts, index, weights, table.ravel(), sums.ravel())
