"""GRU4Rec (Hidasi et al. 2016): a recurrent network over the history."""

from dataclasses import dataclass

from torch import Tensor

from nextlike.layers.recurrent import Gru
from nextlike.models.base import Sizes
from nextlike.models.next_item import NextItemModel
from nextlike.settings import setting


class Gru4Rec(NextItemModel):
    @dataclass(frozen=True)
    class Settings(NextItemModel.Settings):
        layers: int = setting(1, "Stacked GRU layers.", minimum=1, maximum=8)

    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.gru = Gru(settings.width, settings.layers)

    def encode_steps(self, steps: Tensor) -> Tensor:
        return self.gru(steps)
