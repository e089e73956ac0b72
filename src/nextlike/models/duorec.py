"""DuoRec (Qiu et al. 2022): SASRec, and a contrastive loss over dropout views and histories with the same target."""

from dataclasses import dataclass

import torch
from torch import Tensor

from nextlike.data.batch import Batch
from nextlike.layers.losses import contrastive
from nextlike.models.base import State
from nextlike.models.sasrec import SasRec
from nextlike.models.sequence import unit
from nextlike.settings import setting

MOST_TARGETS = 256  # the paper's batch


class DuoRec(SasRec):
    @dataclass(frozen=True)
    class Settings(SasRec.Settings):
        contrast: float = setting(0.1, "Weight of the contrastive loss, against the next-item loss.")

    def extra_losses(self, batch: Batch, state: State | None, vectors: Tensor) -> dict[str, Tensor]:
        assert state is not None
        slot, target = batch.candidates.slot[batch.taken], batch.target[batch.taken]
        if not len(slot):
            return {}
        again = self.encode(state.history, vectors).outputs  # the same histories under other dropout masks
        shuffled = torch.randperm(len(slot), device=self.device)
        anchor = shuffled[:MOST_TARGETS]
        # The positive is another history of the batch that leads to the same item, or else the anchor's own.
        place = torch.arange(len(slot), device=self.device)
        latest = target.new_zeros(len(vectors)).scatter_reduce(0, target[shuffled], place, "amax")
        positive = shuffled[latest[target[anchor]]]
        first, second = (
            unit(states.flatten(0, 1).index_select(0, slot[chosen]), self.settings.temperature**-0.5)
            for states, chosen in ((again, anchor), (state.outputs, positive))
        )
        return {"contrast": self.settings.alpha * self.settings.contrast * contrastive(first, second, target[anchor])}
