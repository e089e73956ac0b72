"""The models with no network: the bestseller list, and those that rank by one signal with fixed weights."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from nextlike.data.batch import History
from nextlike.data.spectral import spectral_vectors
from nextlike.data.statistics import Statistics
from nextlike.models.base import Model, Sizes, State
from nextlike.specs.next_item import PopularSpec

POPULARITY_WEIGHT = 1e-4  # these models' network is the popularity, which only breaks ties
EASE_WEIGHTS = {"network": POPULARITY_WEIGHT, "ease.score": 1.0}
ITEM_KNN_WEIGHTS = {"network": POPULARITY_WEIGHT, "cooccurrence.around": 1.0}
COUNTER_WEIGHTS = {
    "network": POPULARITY_WEIGHT,
    "cooccurrence.around": 1.0,
    "cooccurrence.after": 1.0,
    "cooccurrence.before": 0.2,
    "cooccurrence.next": 0.2,
}


class Popular(PopularSpec, Model):
    log_counts: Tensor
    vectors: Tensor

    def __init__(self, settings: Any, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.register_buffer("log_counts", torch.zeros(sizes.items))
        self.register_buffer("vectors", torch.zeros(sizes.items, settings.width))  # for `similar` alone

    def observe(self, statistics: Statistics, neighbours: sparse.csr_array, rng: np.random.Generator) -> None:
        self.log_counts.copy_(torch.from_numpy(np.log(statistics.item_counts + 0.5)))
        if neighbours.shape[0]:
            self.vectors.copy_(torch.from_numpy(spectral_vectors(neighbours, self.settings.width, rng)))

    def item_vectors(self, items: Tensor) -> Tensor:
        return self.vectors[items]

    def encode(self, history: History, vectors: Tensor) -> State:
        nothing = vectors.new_zeros(*history.gap.shape, 1)
        return State(nothing, nothing, history)

    def query(self, state: State) -> Tensor:
        return state.outputs

    def keys(self, items: Tensor, vectors: Tensor) -> tuple[Tensor, Tensor]:
        return vectors.new_zeros(len(items), 1), self.log_counts[items]


class Counter(Popular):
    fixed_blend = COUNTER_WEIGHTS


class ItemKnn(Popular):
    fixed_blend = ITEM_KNN_WEIGHTS


class Ease(Popular):
    fixed_blend = EASE_WEIGHTS
