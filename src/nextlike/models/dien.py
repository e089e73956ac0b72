"""DIEN (Zhou et al. 2019): a GRU extracts interests under an auxiliary loss, and an AUGRU evolves them."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from nextlike.data.batch import Batch, History
from nextlike.layers.losses import masked_mean, one_negative
from nextlike.models.base import Sizes, State
from nextlike.models.click import ClickModel, gathered
from nextlike.settings import setting


class Dien(ClickModel):
    @dataclass(frozen=True)
    class Settings(ClickModel.Settings):
        auxiliary: float = setting(1.0, "Weight of the loss that asks each interest for the next item.")

    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes, settings.width)
        width = settings.width
        self.extractor = nn.GRU(width, width, batch_first=True)
        self.attention = nn.Linear(width, width, bias=False)
        self.from_interest, self.from_hidden = nn.Linear(width, 3 * width), nn.Linear(width, 3 * width, bias=False)

    def encode(self, history: History, vectors: Tensor) -> State:
        steps = self.embed(history, vectors)
        return State(steps, self.extractor(steps)[0], history)

    def summary(self, state: State, slot: Tensor, item: Tensor) -> Tensor:
        slots, exists = (each.T for each in self.look_back(state, slot))  # [span, candidates]
        relevance = (gathered(state.outputs, slots) * self.attention(item)).sum(2)
        attention = relevance.masked_fill(~exists, -torch.inf).softmax(0)
        hidden, sizes = torch.zeros_like(item), [2 * item.shape[1], item.shape[1]]
        for given, weight in zip(gathered(self.from_interest(state.outputs), slots), attention, strict=True):
            (gates, new), (own_gates, own_new) = given.split(sizes, 1), self.from_hidden(hidden).split(sizes, 1)
            update, reset = (gates + own_gates).sigmoid().chunk(2, 1)
            hidden = hidden.lerp(new.addcmul(reset, own_new).tanh(), update * weight[:, None])  # AUGRU
        return hidden

    def extra_losses(self, batch: Batch, state: State | None, vectors: Tensor) -> dict[str, Tensor]:
        assert state is not None and batch.negatives is not None
        interest, negatives = gathered(state.outputs, batch.candidates.slot), vectors[batch.negatives.vector]
        right = (interest * vectors.index_select(0, batch.target)).sum(1)
        losses = one_negative(right, interest, negatives, negatives.new_zeros(len(negatives)))
        return {"auxiliary": self.settings.auxiliary * masked_mean(losses, batch.taken)}
