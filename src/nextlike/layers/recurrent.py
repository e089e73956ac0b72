"""Recurrent layers."""

import torch
from torch import Tensor, nn

from nextlike.layers.precision import full_precision


class Gru(nn.Module):
    """From [rows, steps, width] to the same, in full precision: under autocast, cuDNN would take float16."""

    def __init__(self, width: int, layers: int = 1) -> None:
        super().__init__()
        self.layers = nn.GRU(width, width, layers, batch_first=True)

    def forward(self, steps: Tensor) -> Tensor:
        with full_precision(steps):
            return self.layers(steps)[0]


class AttentionalGru(nn.Module):
    """DIEN's AUGRU: a GRU whose update gate is scaled by an attention weight."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.from_input = nn.Linear(width, 3 * width)
        self.from_hidden = nn.Linear(width, 3 * width, bias=False)

    def forward(self, inputs: Tensor, indices: Tensor, attention: Tensor) -> Tensor:
        """Return each sequence's last state.

        Args:
            inputs: [vectors, width]. Sequences that overlap share them, so each is projected only once.
            indices: [steps, sequences], the input that each step reads.
            attention: [steps, sequences].
        """
        update_weight, reset_weight, new_weight = self.from_hidden.weight.T.chunk(3, 1)
        update_input, reset_input, new_input = self.from_input(inputs).chunk(3, 1)

        # tanh(x) equals 2 sigmoid(2x) - 1, which takes a third of the time. So `hidden` is (state + 1) / 2, and the
        # inputs and weights are rescaled to match.
        tables = (update_input - update_weight.sum(0), reset_input - reset_weight.sum(0), 2 * new_input)
        update_weight = 2 * update_weight
        reset_weight = 2 * reset_weight
        new_weight, new_bias = 4 * new_weight, -2 * new_weight.sum(0)
        hidden = new_input.new_full((indices.shape[1], inputs.shape[1]), 0.5)

        updates, resets, news = (
            table.index_select(0, indices.flatten()).unflatten(0, indices.shape) for table in tables
        )
        for update, reset, new, weight in zip(updates, resets, news, attention[..., None].to(hidden), strict=True):
            reset_gate = torch.addmm(reset, hidden, reset_weight).sigmoid_()
            new_hidden = torch.addcmul(new, reset_gate, torch.addmm(new_bias, hidden, new_weight)).sigmoid()
            change = new_hidden - hidden
            update_gate = torch.addmm(update, hidden, update_weight).sigmoid_() * weight
            hidden = torch.addcmul(hidden, change, update_gate)
        return 2 * hidden - 1
