"""DIEN (Zhou et al. 2019): a GRU extracts interests under an auxiliary loss, and an AUGRU evolves them."""

import torch
from torch import Tensor, nn

from nextlike.data.batch import Batch, History
from nextlike.layers.losses import binary_loss, masked_mean
from nextlike.layers.recurrent import AttentionalGru, Gru
from nextlike.models.base import Sizes, State
from nextlike.models.click import ClickModel, gather_slots
from nextlike.specs.click import DienSpec


class Dien(DienSpec, ClickModel):
    def __init__(self, settings: DienSpec.Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes, settings.width)
        width = settings.width
        self.extractor = Gru(width)
        self.attention = nn.Linear(width, width, bias=False)
        self.evolver = AttentionalGru(width)

    def encode(self, history: History, vectors: Tensor) -> State:
        steps = self.embed(history, vectors)
        return State(steps, self.extractor(steps), history)

    def summarize_history(self, state: State, slot: Tensor, item: Tensor) -> Tensor:
        slots, exists = self.look_back(state, slot)
        relevance = (self.attention(item)[:, None] @ gather_slots(state.outputs, slots).mT)[:, 0]
        attention = relevance.masked_fill(~exists, -torch.inf).softmax(1)
        return self.evolver(state.outputs.flatten(0, 1), slots.T, attention.T.contiguous())

    def extra_losses(self, batch: Batch, state: State | None, vectors: Tensor) -> dict[str, Tensor]:
        assert state is not None and batch.negatives is not None
        interest = gather_slots(state.outputs, batch.candidates.slot)
        negatives = vectors.index_select(0, batch.negatives.vector.flatten())
        target_logits = (interest * vectors.index_select(0, batch.target)).sum(1)
        losses = binary_loss(target_logits, interest, negatives, negatives.new_zeros(len(negatives)))
        return {"auxiliary": self.settings.auxiliary * masked_mean(losses, batch.taken)}
