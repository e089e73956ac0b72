"""BST (Chen et al. 2019): a Transformer over the history and the candidate together, its outputs side by side."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from nextlike.models.base import Sizes, State
from nextlike.models.click import ClickModel, gathered
from nextlike.models.sequence import TransformerSettings


class Bst(ClickModel):
    @dataclass(frozen=True)
    class Settings(TransformerSettings, ClickModel.Settings):
        pass

    @classmethod
    def suited_to(cls, sizes: Sizes) -> dict[str, Any]:
        return super().suited_to(sizes) | {"layers": 1, "span": 20, "head_width": 16}

    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes, (settings.span + 1) * settings.width)
        self.positions = nn.Parameter(torch.randn(settings.span + 1, settings.width) * 0.1)
        self.blocks = nn.ModuleList(settings.blocks(settings.layers))
        self.norm = nn.LayerNorm(settings.width)

    def summary(self, state: State, slot: Tensor, item: Tensor) -> Tensor:
        slots, exists = self.look_back(state, slot)
        exists = nn.functional.pad(exists, (0, 1), value=True)
        steps = torch.cat([gathered(state.outputs, slots), item[:, None]], dim=1) + self.positions[-exists.shape[1] :]
        for block in self.blocks:
            steps = block(steps, visible=exists)
        outputs = (self.norm(steps) * exists[..., None] / len(self.positions)).flatten(1)
        return nn.functional.pad(outputs, (self.positions.numel() - outputs.shape[1], 0))
