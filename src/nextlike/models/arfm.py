"""ARFM (doi:10.3390/app12115318): FM, hidden layers and a residual, then a gate and aging."""

import numpy as np
from scipy import sparse
from torch import Tensor

from nextlike.data.batch import Batch, Candidates
from nextlike.data.statistics import Statistics
from nextlike.layers.crossing import pair_products
from nextlike.layers.losses import like_loss
from nextlike.models.base import Sizes, State
from nextlike.models.count_network import STEP_SCALE, CountNetwork
from nextlike.models.fields import FieldModel
from nextlike.models.like_head import build_arfm
from nextlike.specs.arfm import ArfmPaperSpec, ArfmSpec, count_combinations


class Arfm(ArfmSpec, FieldModel):
    """With `combinations`, a second network reads the counts of the row's values, and the two logits are mixed."""

    @classmethod
    def limit_combinations(cls, settings: ArfmSpec.Settings) -> int:
        return settings.combinations

    def __init__(self, settings: ArfmSpec.Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.arfm = build_arfm(
            settings,
            self.sides,
            settings.width,
            self.hidden_sizes,
            settings.dropout,
            hidden_sigmoid=settings.hidden_sigmoid,
            scalar_parts=settings.scalar_parts,
        )
        combinations = count_combinations(sizes, settings.combinations)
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


class ArfmPaper(ArfmPaperSpec, Arfm):
    """Eq. 8 to 16 as they are written, with the paper's sizes and schedule."""
