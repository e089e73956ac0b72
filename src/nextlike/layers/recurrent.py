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
    """DIEN's AUGRU: a GRU whose update gate is scaled by an attention weight. Gives the last state."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.from_input, self.from_hidden = nn.Linear(width, 3 * width), nn.Linear(width, 3 * width, bias=False)

    def forward(self, inputs: Tensor, places: Tensor, attention: Tensor) -> Tensor:
        """Step t of run r reads `inputs[places[t, r]]`, so runs that overlap share the inputs' products."""
        to_update, to_reset, to_new = self.from_hidden.weight.T.chunk(3, 1)
        update, reset, new = self.from_input(inputs).chunk(3, 1)
        # tanh(x) is 2 sigmoid(2x) - 1, and a third of the time. So the loop holds (state + 1) / 2.
        tables = (update - to_update.sum(0), reset - to_reset.sum(0), 2 * new)
        given = (table.index_select(0, places.flatten()).unflatten(0, places.shape) for table in tables)
        to_update, to_reset, to_new, shift = 2 * to_update, 2 * to_reset, 4 * to_new, -2 * to_new.sum(0)
        hidden = new.new_full((places.shape[1], inputs.shape[1]), 0.5)
        for update, reset, new, weight in zip(*given, attention[..., None].to(hidden), strict=True):
            reset = torch.addmm(reset, hidden, to_reset).sigmoid_()
            new = torch.addcmul(new, reset, torch.addmm(shift, hidden, to_new)).sigmoid()
            hidden = torch.addcmul(hidden, new - hidden, torch.addmm(update, hidden, to_update).sigmoid_() * weight)
        return 2 * hidden - 1
