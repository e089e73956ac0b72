"""SASRec (Kang and McAuley 2018): causal self-attention with learned positions."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from nextlike.models.base import Sizes
from nextlike.models.next_item import NextItemModel
from nextlike.models.sequence import TransformerSettings


class SasRec(NextItemModel):
    @dataclass(frozen=True)
    class Settings(TransformerSettings, NextItemModel.Settings):
        pass

    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.positions = nn.Parameter(torch.randn(settings.window, settings.width) * 0.1)
        self.encoder = nn.Sequential(*settings.build_blocks(settings.layers), settings.build_final_norm())

    def encode_steps(self, steps: Tensor) -> Tensor:
        return self.encoder(steps + self.positions[: steps.shape[1]])
