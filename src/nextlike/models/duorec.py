"""DuoRec (Qiu et al. 2022): SASRec, and a contrastive loss over dropout views and histories with the same target."""

from dataclasses import dataclass

import torch
from torch import Tensor

from nextlike.data.batch import Batch
from nextlike.layers.directions import unit
from nextlike.layers.losses import contrastive, masked_mean
from nextlike.models.base import State
from nextlike.models.sasrec import SasRec
from nextlike.runtime.random_streams import uniform
from nextlike.settings import setting

MOST_TARGETS = 256  # the paper's batch


class DuoRec(SasRec):
    @dataclass(frozen=True)
    class Settings(SasRec.Settings):
        contrast: float = setting(0.1, "Weight of the contrastive loss, against the next-item loss.")

    def extra_losses(self, batch: Batch, state: State | None, vectors: Tensor) -> dict[str, Tensor]:
        assert state is not None
        slot, item, taken = batch.candidates.slot, batch.candidates.item, batch.taken
        again = self.encode(state.history, vectors).outputs  # the same histories under other dropout masks
        shuffled = (uniform(slot.shape, self.device) + ~taken).argsort()
        anchor = shuffled[:MOST_TARGETS]
        # The positive is another history of the batch that leads to the same item, or else the anchor's own.
        alike = (item[anchor, None] == item[shuffled]) & taken[shuffled]
        positive = shuffled[(alike * torch.arange(1, len(slot) + 1, device=self.device)).argmax(1)]
        first, second = (
            unit(states.flatten(0, 1).index_select(0, slot[chosen]), self.settings.temperature**-0.5)
            for states, chosen in ((again, anchor), (state.outputs, positive))
        )
        loss = masked_mean(contrastive(first, second, item[anchor]), taken[anchor])
        return {"contrast": self.settings.alpha * self.settings.contrast * loss}
