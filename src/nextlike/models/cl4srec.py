"""CL4SRec (Xie et al. 2022): SASRec, and a contrastive loss between two cropped, masked or reordered views."""

import torch
from torch import Tensor, nn

from nextlike.data.batch import Batch
from nextlike.layers.augmentations import crop, mask, reorder
from nextlike.layers.losses import contrastive_loss
from nextlike.layers.normalization import normalize
from nextlike.models.base import Sizes, State
from nextlike.models.sasrec import SasRec
from nextlike.runtime.random_streams import below, uniform
from nextlike.specs.next_item import Cl4sRecSpec

MOST_ROWS = 256  # the paper's batch


class Cl4sRec(Cl4sRecSpec, SasRec):
    def __init__(self, settings: Cl4sRecSpec.Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.mask_token = nn.Parameter(torch.zeros(settings.width))

    def extra_losses(self, batch: Batch, state: State | None, vectors: Tensor) -> dict[str, Tensor]:
        assert state is not None
        rows = uniform((len(state.inputs),), self.device).argsort()[:MOST_ROWS]
        first = self._encode_view(state.inputs[rows], state.history.length[rows])
        second = self._encode_view(state.inputs[rows], state.history.length[rows])
        loss = contrastive_loss(first, second, rows).mean()
        return {"contrast": self.settings.alpha * self.settings.contrast * loss}

    def _encode_view(self, steps: Tensor, length: Tensor) -> Tensor:
        """Return the last state after one of the three augmentations, chosen at random for each row."""
        settings = self.settings
        rows = torch.arange(len(steps), device=self.device)
        cropped, cropped_length = crop(steps, length, settings.crop)
        masked = mask(steps, self.mask_token, settings.mask)
        reordered = reorder(steps, length, settings.reorder)
        options = [cropped, masked, reordered]
        choice = below(len(options), rows.shape, self.device)
        last = torch.where(choice == 0, cropped_length, length) - 1
        states = self.encode_steps(torch.stack(options)[choice, rows])
        return normalize(states[rows, last], settings.temperature**-0.5)
