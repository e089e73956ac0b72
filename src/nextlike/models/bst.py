"""BST (Chen et al. 2019): a Transformer over the history and the candidate together, read at the candidate."""

from typing import cast

import torch
from torch import Tensor, nn

from nextlike.layers.transformer import Block
from nextlike.models.base import Sizes, State
from nextlike.models.click import ACTIVATIONS, ClickModel, gather_slots
from nextlike.models.sequence import build_blocks, build_final_norm
from nextlike.specs.click import BstSpec


class Bst(BstSpec, ClickModel):
    def __init__(self, settings: BstSpec.Settings, sizes: Sizes) -> None:
        outputs_read = settings.span + 1 if settings.readout == "all" else 1
        super().__init__(settings, sizes, outputs_read * settings.width)
        self.positions = nn.Parameter(torch.randn(settings.span + 1, settings.width) * 0.1)
        activation = ACTIVATIONS[settings.activation]
        self.blocks = nn.ModuleList(build_blocks(settings, settings.layers, activation=activation))
        self.norm = build_final_norm(settings)

    def summarize_history(self, state: State, slot: Tensor, item: Tensor) -> Tensor:
        slots, exists = self.look_back(state, slot)
        exists = nn.functional.pad(exists, (0, 1), value=True)  # the candidate is the last step
        steps = torch.cat([gather_slots(state.outputs, slots), item[:, None]], dim=1)
        steps = steps + self.positions[-exists.shape[1] :]
        if self.settings.readout == "candidate":
            return self.norm(self._encode_candidate(steps, exists))
        for block in self.blocks:
            steps = block(steps, visible=exists)
        share = exists[..., None] / len(self.positions)
        outputs = (self.norm(steps) * share).flatten(1)
        return nn.functional.pad(outputs, (self.positions.numel() - outputs.shape[1], 0))

    def _encode_candidate(self, steps: Tensor, exists: Tensor) -> Tensor:
        """Nothing reads the last block's other outputs, so they are not computed."""
        blocks = cast(list[Block], list(self.blocks))
        if not blocks:
            return steps[:, -1]
        for block in blocks[:-1]:
            steps = block(steps, visible=exists)
        return blocks[-1].forward_last(steps, exists)
