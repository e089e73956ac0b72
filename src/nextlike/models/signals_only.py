"""The default model without its network: the same signals, blend, ranker and rates of likes."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from nextlike.data.batch import Candidates
from nextlike.data.statistics import Statistics
from nextlike.models.base import LIKE, Sizes, State
from nextlike.models.counts import Popular
from nextlike.specs.next_item import SignalsOnlySpec

POPULARITY_POWER = 0.01  # it only breaks ties: the blend has a popularity of its own, which it weighs freely


class SignalsOnly(SignalsOnlySpec, Popular):
    like_rate: Tensor

    def __init__(self, settings: Any, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.register_buffer("like_rate", torch.tensor(0.5))

    @classmethod
    def has_memory(cls, settings: Any) -> bool:
        return True

    @property
    def orders_by_like(self) -> bool:
        return LIKE in self.learns

    def observe(self, statistics: Statistics, neighbours: sparse.csr_array, rng: np.random.Generator) -> None:
        super().observe(statistics, neighbours, rng)
        # With repeats, a blend that starts without the bestsellers may settle on the user's own items alone.
        if not self.sizes.repeats:
            self.log_counts.mul_(POPULARITY_POWER)
        self.like_rate.fill_(float(statistics.like_rate))

    def like(self, state: State | None, candidates: Candidates, vectors: Tensor) -> Tensor:
        return self.like_rate.logit(eps=1e-6).expand_as(candidates.item)
