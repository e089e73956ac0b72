"""ARFM (doi:10.3390/app12115318): FM, hidden layers and a residual, then a gate and aging."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from torch import Tensor

from nextlike.data.batch import Batch, Candidates
from nextlike.data.combinations import MOST_COMBINATIONS, list_combinations
from nextlike.data.fields import Layout
from nextlike.data.statistics import Statistics
from nextlike.layers.crossing import WIDEST_GATE, pair_products
from nextlike.layers.losses import like_loss
from nextlike.models.base import Sizes, State, list_ensemble_upgrades
from nextlike.models.count_network import STEP_SCALE, CountNetwork
from nextlike.models.fields import MANY_VALUES, FieldModel, has_rare_values
from nextlike.models.like_head import ArfmSettings
from nextlike.settings import setting

FEWEST_COUNTED_COLUMNS = 3
MOST_COUNTED_EPOCHS = 10
MOST_COUNTED = 20_000_000  # rows times combinations; it bounds the counts' memory and their size in the file


def _get_layouts(sizes: Sizes) -> tuple[Layout, ...]:
    return sizes.user_fields, sizes.item_fields, sizes.context


def _count_columns(sizes: Sizes) -> int:
    return (sizes.users > 1) + (sizes.items > 1) + len(sizes.context.slots)


def _count_combinations(sizes: Sizes, limit: int) -> int:
    return len(list_combinations(_count_columns(sizes), limit))


def _choose_combinations(sizes: Sizes) -> int:
    """Counts pay where several columns have many values between them."""
    values = sizes.users + sizes.items + sizes.categories
    if values <= MANY_VALUES or _count_columns(sizes) < FEWEST_COUNTED_COLUMNS:
        return 0
    combinations = _count_combinations(sizes, MOST_COMBINATIONS)
    return combinations if combinations * sizes.events <= MOST_COUNTED else 0


class Arfm(FieldModel):
    """With `combinations`, a second network reads the counts of the row's values, and the two logits are mixed."""

    @dataclass(frozen=True)
    class Settings(ArfmSettings, FieldModel.Settings):
        hidden_sigmoid: bool = setting(False, "A sigmoid on the output of the hidden layers.")
        scalar_parts: bool = setting(
            False, "The FM and the hidden layers give one number each, and reach the logit only through the gate."
        )
        combinations: int = setting(
            0,
            "The most combinations of columns whose counts of likes feed a second network.",
            maximum=MOST_COMBINATIONS,
            older=0,
        )

    @classmethod
    def choose_defaults(cls, sizes: Sizes) -> dict[str, Any]:
        combinations = _choose_combinations(sizes)
        defaults = super().choose_defaults(sizes)
        if not combinations:
            return defaults | {"crosses": has_rare_values(sizes)}
        # The counts do the job of the cross products, and learn it in fewer epochs.
        epochs = min(defaults["epochs"], MOST_COUNTED_EPOCHS)
        return defaults | {"combinations": combinations, "epochs": epochs, "patience": 2}

    @classmethod
    def limit_combinations(cls, settings: Settings) -> int:
        return settings.combinations

    @classmethod
    def upgrades(cls, sizes: Sizes) -> list[dict[str, Any]]:
        tokens = sum(layout.tokens for layout in _get_layouts(sizes))
        return list_ensemble_upgrades(rows=sizes.users + sizes.items + tokens)

    @classmethod
    def estimate_seconds_per_event(cls, settings: Settings, sizes: Sizes) -> float:
        columns = 2 + sum(len(layout.slots) for layout in _get_layouts(sizes))
        size = columns * settings.width
        products = size * (2 * settings.hidden + min(size, WIDEST_GATE)) / 8_000
        counts = _count_combinations(sizes, settings.combinations) / 12
        return (2_500 / settings.batch + products + settings.crosses * (2 + columns) + counts) * 1e-6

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
        combinations = _count_combinations(sizes, settings.combinations)
        self.count_network = CountNetwork(combinations) if combinations else None

    def observe(self, statistics: Statistics, neighbours: sparse.csr_array, rng: np.random.Generator) -> None:
        super().observe(statistics, neighbours, rng)
        if self.count_network is not None and statistics.combinations is not None:
            self.count_network.prepare(statistics.combinations, statistics.like_rate)

    def like(self, state: State | None, candidates: Candidates, vectors: Tensor) -> Tensor:
        logit = super().like(state, candidates, vectors)
        if self.count_network is None or self.training:  # each network learns alone
            return logit
        return logit + self.count_network.share * (self.count_network(candidates) - logit)

    def extra_losses(self, batch: Batch, state: State | None, vectors: Tensor) -> dict[str, Tensor]:
        losses = super().extra_losses(batch, state, vectors)
        if self.count_network is not None:
            logits = self.count_network(batch.candidates).float()
            losses["counts"] = like_loss(logits, batch.label)
        return losses

    def _get_weight_scales(self) -> dict[int, float]:
        matrices = [] if self.count_network is None else self.count_network.matrices
        return super()._get_weight_scales() | {id(matrix): STEP_SCALE for matrix in matrices}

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
        not_in_the_paper = {"dropout": 0.0, "crosses": False, "combinations": 0, "shrinkage": 0.0}
        return super().choose_defaults(sizes) | network | training | not_in_the_paper

    @classmethod
    def upgrades(cls, sizes: Sizes) -> list[dict[str, Any]]:
        return []
