"""SASRec (Kang and McAuley 2018): causal self-attention with learned positions."""

import torch
from torch import Tensor, nn

from nextlike.models.base import Sizes
from nextlike.models.next_item import NextItemModel
from nextlike.models.sequence import build_blocks, build_final_norm
from nextlike.specs.next_item import SasRecSpec


class SasRec(SasRecSpec, NextItemModel):
    def __init__(self, settings: SasRecSpec.Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.positions = nn.Parameter(torch.randn(settings.window, settings.width) * 0.1)
        self.encoder = nn.Sequential(*build_blocks(settings, settings.layers), build_final_norm(settings))

    def encode_steps(self, steps: Tensor) -> Tensor:
        return self.encoder(steps + self.positions[: steps.shape[1]])
