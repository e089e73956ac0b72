"""EASE: a ridge regression of each item on the others. Unlike a count, it discounts items that say the same."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from nextlike.data.ease import fit_ease_weights
from nextlike.data.fields import Array
from nextlike.data.tensor_events import TensorEvents, positions
from nextlike.signals.base import Prior, Signal, SparseFeature, TrainingEvents
from nextlike.signals.item_graph import ItemGraph, SharesTwin, pack_graph, unpack_graph
from nextlike.signals.query import Query

DECAY = 0.85  # in a log with an order, a history item's weight is multiplied by this for each later basket
FLOOR = 5e-4  # a smaller share of a user's scores tells little


@dataclass(frozen=True, eq=False)
class Ease(Signal):
    """Its feature is asinh(the item's share of the user's scores / FLOOR): a log that allows for negative scores."""

    name: ClassVar[str] = "ease"
    features: ClassVar[dict[str, Prior]] = {"score": Prior(0.5, precision=0.1)}

    weights: sparse.csr_array  # [items, items], from a history's item to the item that is scored
    decay: float

    @classmethod
    def fit(cls, events: TrainingEvents) -> Self:
        weights = fit_ease_weights(
            events.view, events.items, lambda: events.neighbours["around"], ordered=events.ordered
        )
        return cls(weights, DECAY if events.ordered else 1.0)

    @cached_property
    def _graph(self) -> ItemGraph:
        return ItemGraph(self.weights, self.decay, FLOOR)

    def candidates(self, query: Query) -> dict[str, SparseFeature]:
        pairs, shares = self._graph.compute_shares(query.interactions, query.users, as_sets=True)
        return {"score": SparseFeature(pairs, _arcsinh(shares))}

    def to_arrays(self) -> dict[str, Array]:
        return pack_graph("weights", self.weights) | {"decay": np.asarray(self.decay)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(unpack_graph("weights", arrays), float(arrays["decay"]))

    def twin(self) -> nn.Module:
        return EaseTwin(self)


def _arcsinh(values: Array) -> Array:
    """NumPy's own takes five times as long, since it has no SIMD on most processors."""
    return np.copysign(np.log(np.abs(values) + np.sqrt(values * values + 1)), values)


class EaseTwin(nn.Module):
    """`Ease.candidates` for one user."""

    def __init__(self, signal: Ease) -> None:
        super().__init__()
        self.items = signal.weights.shape[0]
        self.shares = SharesTwin(signal.weights, signal.decay)

    def forward(self, events: TensorEvents) -> dict[str, Tensor]:
        taken, position = events.taken, positions(events.item)
        last = torch.zeros(self.items, dtype=torch.int64).scatter_reduce(0, events.item, position * taken, "amax")
        is_latest = taken & (last.index_select(0, events.item) == position)
        age, _ = events.ages(ordered=True)
        return {"score": (self.shares(events.item, is_latest, age) / FLOOR).asinh()}
