"""DuoRec (Qiu et al. 2022): SASRec, and a contrastive loss over dropout views and histories with the same target."""

import torch
from torch import Tensor

from nextlike.data.batch import Batch
from nextlike.layers.losses import contrastive_loss, masked_mean
from nextlike.layers.normalization import normalize
from nextlike.models.base import State
from nextlike.models.sasrec import SasRec
from nextlike.runtime.random_streams import uniform
from nextlike.specs.next_item import DuoRecSpec

MOST_TARGETS = 256  # the paper's batch


class DuoRec(DuoRecSpec, SasRec):
    def extra_losses(self, batch: Batch, state: State | None, vectors: Tensor) -> dict[str, Tensor]:
        assert state is not None
        slot, item, taken = batch.candidates.slot, batch.candidates.item, batch.taken
        second_pass = self.encode(state.history, vectors).outputs  # the same histories under other dropout masks
        shuffled = (uniform(slot.shape, self.device) + ~taken).argsort()  # targets first
        anchor = shuffled[:MOST_TARGETS]
        # The positive is another history of the batch that leads to the same item, or else the anchor's own.
        same_target = (item[anchor, None] == item[shuffled]) & taken[shuffled]
        last_match = (same_target * torch.arange(1, len(slot) + 1, device=self.device)).argmax(1)
        positive = shuffled[last_match]
        length = self.settings.temperature**-0.5
        first = normalize(second_pass.flatten(0, 1).index_select(0, slot[anchor]), length)
        second = normalize(state.outputs.flatten(0, 1).index_select(0, slot[positive]), length)
        loss = masked_mean(contrastive_loss(first, second, item[anchor]), taken[anchor])
        return {"contrast": self.settings.alpha * self.settings.contrast * loss}
