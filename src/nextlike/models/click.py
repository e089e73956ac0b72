"""What BST, DIN and DIEN share: each candidate looks back over the steps before it, and an MLP gives the logit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nextlike.data.batch import Candidates, History
from nextlike.data.statistics import ITEM_STATISTICS
from nextlike.data.timeline import USER_STATISTICS
from nextlike.layers.crossing import Activation, hidden_layers, relu
from nextlike.layers.directions import unit
from nextlike.models.base import LIKE, Sizes, State
from nextlike.models.sequence import SequenceModel
from nextlike.settings import setting


class ClickModel(SequenceModel):
    """The papers' "other features" are the context columns and the statistics that every like head sees."""

    tasks = frozenset({LIKE})

    @dataclass(frozen=True)
    class Settings(SequenceModel.Settings):
        span: int = setting(30, "Baskets that a candidate looks back over.", minimum=1, maximum=1024)

    @classmethod
    def suited_to(cls, sizes: Sizes) -> dict[str, Any]:
        small = {"width": 32, "batch": int(np.clip(sizes.events // 80, 64, 2048)), "patience": 2, "spread": 0.15}
        return super().suited_to(sizes) | small

    def __init__(self, settings: Any, sizes: Sizes, summary_width: int, activation: Activation = relu) -> None:
        super().__init__(settings, sizes)
        self.context = self.field_embedding(sizes.context, settings.width)
        inputs = summary_width + (1 + self.context.columns) * settings.width + ITEM_STATISTICS + USER_STATISTICS
        self.mlp = hidden_layers([inputs, 80, 40], out=1, activation=activation)

    def encode(self, history: History, vectors: Tensor) -> State:
        steps = self.embed(history, vectors)
        return State(steps, steps, history)

    def look_back(self, state: State, slot: Tensor) -> tuple[Tensor, Tensor]:
        """[candidates, span]: the slots up to each candidate's, oldest first, and which of them exist."""
        steps = state.outputs.shape[1]
        back = torch.arange(min(self.settings.span, steps) - 1, -1, -1, device=slot.device)
        exists = back <= (slot % steps)[:, None]
        return slot[:, None] - back * exists, exists

    def summary(self, state: State, slot: Tensor, item: Tensor) -> Tensor:
        """[candidates, summary width]: the history as each candidate sees it."""
        raise NotImplementedError

    def like(self, state: State | None, candidates: Candidates, vectors: Tensor) -> Tensor:
        assert state is not None
        item = unit(vectors.index_select(0, candidates.vector), self.settings.width**0.5)
        others = [item, self.context(*candidates.context).flatten(1), candidates.statistics]
        return self.mlp(torch.cat([self.summary(state, candidates.slot, item), *others], dim=1)).squeeze(1)


def gathered(steps: Tensor, slots: Tensor) -> Tensor:
    """The vectors of [rows, steps, width] at these slots."""
    return steps.flatten(0, 1).index_select(0, slots.flatten()).unflatten(0, slots.shape)
