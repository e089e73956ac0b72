"""The counts of combinations in tensors."""

import torch
from torch import Tensor, nn

from nextlike.data.batch import Candidates
from nextlike.data.combinations import CombinationCounts, make_keys
from nextlike.data.fields import Array


class CombinationCountsTwin(nn.Module):
    """`CombinationCounts.look_up` for ONNX, which has no operator for a sorted search."""

    def __init__(self, counted: CombinationCounts) -> None:
        super().__init__()
        self.columns = nn.Buffer(torch.tensor(counted.columns))
        self.multipliers = nn.Buffer(torch.tensor(counted.multipliers))
        self.keys = nn.Buffer(torch.tensor(counted.keys))
        self.counts = nn.Buffer(torch.tensor(counted.counts))

    def forward(self, candidates: Candidates) -> Tensor:
        values = torch.cat([candidates.user[:, None], candidates.item[:, None], candidates.context.tokens], 1)
        wanted = make_keys(values.long(), self.columns, self.multipliers, torch.arange(self.multipliers.shape[1]))
        last = len(self.keys) - 1
        position = torch.zeros_like(wanted)
        for bit in reversed(range(last.bit_length())):
            further = (position + 2**bit).clamp(max=last)
            position = torch.where(self.keys[further] <= wanted, further, position)
        position = position * (self.keys[position] == wanted)
        return self.counts[position].transpose(1, 2).float()


def leave_own_label_out(counts: Tensor, label: Array) -> None:
    """Take each training row out of its own `counts`, in place, so that they look like those of a new row."""
    own = nn.functional.one_hot(torch.from_numpy(label).long(), 2)
    counts -= own[:, :, None]
