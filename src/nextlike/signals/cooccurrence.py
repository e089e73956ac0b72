"""Co-occurrence: item-kNN scores, from the items that occur near those of the user's history."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy import sparse
from torch import Tensor, nn

from nextlike.data.cooccurrence import get_relations
from nextlike.data.fields import Array
from nextlike.data.graph_changes import Backlog
from nextlike.data.tensor_events import TensorEvents
from nextlike.signals.base import Prior, Signal, SparseFeature, TrainingEvents
from nextlike.signals.item_graph import ItemGraph, SharesTwin, pack_graph, unpack_graph
from nextlike.signals.query import Query

PRECISION = 0.1  # the features are small numbers, so their weights may move further than others


@dataclass(frozen=True, eq=False)
class Cooccurrence(Signal):
    """A feature for each relation: log(1 + the item's share of the user's item-kNN scores / the relation's floor)."""

    name: ClassVar[str] = "cooccurrence"
    features: ClassVar[dict[str, Prior]] = {
        "around": Prior(0.6, PRECISION),
        "after": Prior(0.5, PRECISION),
        "before": Prior(0.0, PRECISION),
        "next": Prior(0.2, PRECISION),
    }

    neighbours: dict[str, sparse.csr_array]  # [items, items] by relation; a log with no order has only "around"
    ordered: bool
    backlog: Backlog | None = None  # of these graphs and of EASE; None if they are of all events

    @classmethod
    def fit(cls, events: TrainingEvents) -> Self:
        return cls(events.neighbours, events.ordered)

    @cached_property
    def _graphs(self) -> dict[str, ItemGraph]:
        relations = get_relations(ordered=self.ordered).items()
        return {name: ItemGraph(self.neighbours[name], relation.decay, relation.floor) for name, relation in relations}

    def candidates(self, query: Query) -> dict[str, SparseFeature]:
        features = {}
        for name, graph in self._graphs.items():
            pairs, shares = graph.compute_shares(query.interactions, query.users)
            shares += 1
            features[name] = SparseFeature(pairs, np.log(shares, out=shares))
        return features

    def to_arrays(self) -> dict[str, Array]:
        arrays = {"ordered": np.asarray(self.ordered)}
        for name, graph in self.neighbours.items():
            arrays |= pack_graph(name, graph)
        if self.backlog is not None:
            arrays |= {
                "backlog.item_counts": self.backlog.item_counts,
                "backlog.events": np.asarray(self.backlog.events),
            }
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        ordered = bool(arrays["ordered"])
        neighbours = {name: unpack_graph(name, arrays) for name in get_relations(ordered=ordered)}
        backlog = None
        if "backlog.events" in arrays:
            backlog = Backlog(arrays["backlog.item_counts"], int(arrays["backlog.events"]))
        return cls(neighbours, ordered, backlog)

    def twin(self) -> nn.Module:
        return CooccurrenceTwin(self)


class CooccurrenceTwin(nn.Module):
    """`Cooccurrence.candidates` for one user."""

    def __init__(self, signal: Cooccurrence) -> None:
        super().__init__()
        self.ordered = signal.ordered
        self.relations = get_relations(ordered=signal.ordered)
        twins = {name: SharesTwin(signal.neighbours[name], relation.decay) for name, relation in self.relations.items()}
        self.shares = nn.ModuleDict(twins)

    def forward(self, events: TensorEvents) -> dict[str, Tensor]:
        taken = events.taken
        age, _ = events.ages(ordered=self.ordered)
        return {
            name: (self.shares[name](events.item, taken, age) / relation.floor + 1).log()
            for name, relation in self.relations.items()
        }
