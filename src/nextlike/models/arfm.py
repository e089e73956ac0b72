"""ARFM (doi:10.3390/app12115318): FM, hidden layers and a residual, then a gate and aging."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from nextlike.data.batch import Candidates
from nextlike.data.fields import Layout
from nextlike.layers.crossing import WIDEST_GATE, pair_products
from nextlike.models.base import Sizes, list_ensemble_upgrades
from nextlike.models.fields import FieldModel, has_rare_values
from nextlike.models.like_head import ArfmSettings
from nextlike.settings import setting


def _get_layouts(sizes: Sizes) -> tuple[Layout, ...]:
    return sizes.user_fields, sizes.item_fields, sizes.context


class Arfm(FieldModel):
    @dataclass(frozen=True)
    class Settings(ArfmSettings, FieldModel.Settings):
        hidden_sigmoid: bool = setting(False, "A sigmoid on the output of the hidden layers.")
        scalar_parts: bool = setting(
            False, "The FM and the hidden layers give one number each, and reach the logit only through the gate."
        )

    @classmethod
    def choose_defaults(cls, sizes: Sizes) -> dict[str, Any]:
        return super().choose_defaults(sizes) | {"crosses": has_rare_values(sizes)}

    @classmethod
    def upgrades(cls, sizes: Sizes) -> list[dict[str, Any]]:
        tokens = sum(layout.tokens for layout in _get_layouts(sizes))
        return list_ensemble_upgrades(rows=sizes.users + sizes.items + tokens)

    @classmethod
    def estimate_seconds_per_event(cls, settings: Settings, sizes: Sizes) -> float:
        columns = 2 + sum(len(layout.slots) for layout in _get_layouts(sizes))
        size = columns * settings.width
        products = size * (2 * settings.hidden + min(size, WIDEST_GATE)) / 8_000
        return (2_500 / settings.batch + products + settings.crosses * (2 + columns)) * 1e-6

    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.arfm = settings.build_arfm(
            self.sides,
            settings.width,
            self.hidden_sizes,
            settings.dropout,
            hidden_sigmoid=settings.hidden_sigmoid,
            scalar_parts=settings.scalar_parts,
        )

    def combine(self, fields: Tensor, first_order: Tensor, candidates: Candidates) -> Tensor:
        if self.settings.scalar_parts:
            fm_output = first_order + pair_products(fields).sum((1, 2)) if self.settings.fm else None
            return self.arfm(fields.flatten(1), candidates.aging, fm_output)
        logit = self.arfm(fields.flatten(1), candidates.aging)
        if not self.settings.fm:
            return logit
        return logit + first_order + pair_products(fields).sum((1, 2))


class ArfmPaper(Arfm):
    """Eq. 8 to 16 as they are written, with the paper's sizes and schedule."""

    @classmethod
    def choose_defaults(cls, sizes: Sizes) -> dict[str, Any]:
        network = {"hidden": 512, "layers": 3, "hidden_sigmoid": True, "scalar_parts": True, "aging": "fixed"}
        training = {"batch": 128, "epochs": 15, "rate": 1e-3}
        not_in_the_paper = {"dropout": 0.0, "crosses": False, "shrinkage": 0.0}
        return super().choose_defaults(sizes) | network | training | not_in_the_paper

    @classmethod
    def upgrades(cls, sizes: Sizes) -> list[dict[str, Any]]:
        return []
