"""GRU4Rec (Hidasi et al. 2016): a recurrent network over the history."""

from torch import Tensor

from nextlike.layers.recurrent import Gru
from nextlike.models.base import Sizes
from nextlike.models.next_item import NextItemModel
from nextlike.specs.next_item import Gru4RecSpec


class Gru4Rec(Gru4RecSpec, NextItemModel):
    def __init__(self, settings: Gru4RecSpec.Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.gru = Gru(settings.width, settings.layers)

    def encode_steps(self, steps: Tensor) -> Tensor:
        return self.gru(steps)
