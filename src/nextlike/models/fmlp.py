"""FMLP-Rec (Zhou et al. 2022): learned filters in place of attention."""

import torch
from torch import Tensor, nn

from nextlike.layers.crossing import build_mlp
from nextlike.layers.dropout import Dropout
from nextlike.layers.filter import CausalFilter
from nextlike.models.base import Sizes
from nextlike.models.next_item import NextItemModel
from nextlike.specs.next_item import FmlpSpec


class FilterBlock(nn.Module):
    """The paper's filter is circular and read only at the last step, where it equals this causal one."""

    def __init__(self, window: int, width: int, dropout: float) -> None:
        super().__init__()
        self.filter = CausalFilter(window, width)
        self.feed_forward = build_mlp([width, 4 * width], out=width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.dropout = Dropout(dropout)

    def forward(self, steps: Tensor) -> Tensor:
        steps = self.norms[0](steps + self.dropout(self.filter(steps)))
        update = self.dropout(self.feed_forward(steps.flatten(0, 1)))
        return self.norms[1](steps + update.view_as(steps))


class Fmlp(FmlpSpec, NextItemModel):
    def __init__(self, settings: FmlpSpec.Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.positions = nn.Parameter(torch.randn(settings.window, settings.width) * 0.1)
        blocks = (FilterBlock(settings.window, settings.width, settings.dropout) for _ in range(settings.layers))
        self.blocks = nn.Sequential(*blocks)

    def encode_steps(self, steps: Tensor) -> Tensor:
        return self.blocks(steps + self.positions[: steps.shape[1]])
