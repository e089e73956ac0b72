"""ARFM (doi:10.3390/app12115318): FM, hidden layers and a residual, then a gate and aging."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from nextlike.data.batch import Candidates
from nextlike.layers.crossing import pair_products
from nextlike.models.base import Sizes
from nextlike.models.fields import FieldModel, has_rare_values
from nextlike.models.like_head import ArfmSettings


class Arfm(FieldModel):
    @dataclass(frozen=True)
    class Settings(ArfmSettings, FieldModel.Settings):
        pass

    @classmethod
    def suited_to(cls, sizes: Sizes) -> dict[str, Any]:
        return super().suited_to(sizes) | {"crosses": has_rare_values(sizes)}

    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.arfm = settings.arfm(self.sides, settings.width, self.hidden_sizes, settings.dropout)

    def combine(self, fields: Tensor, first_order: Tensor, candidates: Candidates) -> Tensor:
        logit = self.arfm(fields.flatten(1), candidates.aging)
        return logit + first_order + pair_products(fields).sum((1, 2)) if self.settings.fm else logit


class ArfmPaper(Arfm):
    """The paper's sizes and schedule, and its aging by 1 − f(count) at full strength."""

    @classmethod
    def suited_to(cls, sizes: Sizes) -> dict[str, Any]:
        paper = {"hidden": 512, "layers": 3, "batch": 128, "epochs": 15, "aging": "fixed", "rate": 1e-3, "dropout": 0.0}
        return super().suited_to(sizes) | paper | {"crosses": False, "shrinkage": 0.0}
