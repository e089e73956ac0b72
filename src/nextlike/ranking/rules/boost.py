"""The boosts of a rules file."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from torch import Tensor

from nextlike.data.fields import Array
from nextlike.ranking.columns import Candidates
from nextlike.ranking.rules.base import Reranker
from nextlike.ranking.scorer import Scorer
from nextlike.signals.query import Query


@dataclass(frozen=True)
class Boost(Reranker):
    """Multiplies the probability that a list is sorted by."""

    applies_to_baselines = False  # their scores are no log probabilities

    log_factors: Array  # float32 [items]

    def rerank(self, sort_keys: Tensor, query: Query, scorer: Scorer) -> Tensor:
        keys = sort_keys.numpy()
        keys += self.log_factors
        return sort_keys

    def list_favoured(self) -> Array:
        return self._favoured

    @cached_property
    def _favoured(self) -> Array:
        return np.flatnonzero(self.log_factors > 0)

    def for_columns(self, columns: Candidates) -> Self:
        return replace(self, log_factors=columns.select(self.log_factors))
