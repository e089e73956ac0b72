"""Co-occurrence: item-kNN scores, from the items that occur near those of the user's history."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from nextlike.data.cooccurrence import Relation, count_neighbours, get_relations
from nextlike.data.events import UNKNOWN
from nextlike.data.fields import Array
from nextlike.data.tensor_events import TensorEvents
from nextlike.signals.base import Prior, Signal, SparseFeature, TrainingEvents
from nextlike.signals.query import Query

MIN_WEIGHT = 0.02  # a history item whose weight has decayed below this is left out
PRECISION = 0.1  # the features are small numbers, so their weights may move further than others
CSR_PARTS = ("data", "indices", "indptr")
TINY = np.float32(1e-30)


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

    @classmethod
    def fit(cls, events: TrainingEvents) -> Self:
        return cls(count_neighbours(events.view, events.item_counts, ordered=events.ordered), events.ordered)

    def candidates(self, query: Query) -> dict[str, SparseFeature]:
        user, item, age = query.interactions
        age = age.astype(np.float32)
        features = {}
        for name, relation in get_relations(ordered=self.ordered).items():
            weight = np.float32(relation.decay) ** age
            recent = (weight > MIN_WEIGHT).nonzero()[0]
            graph = self.neighbours[name]
            if query.users > 1:
                pairs, shares = _score_users(graph, item[recent], weight[recent], user[recent], query.users)
            else:
                pairs, shares = _score_one_user(graph, item[recent], weight[recent])
            shares *= 1 / relation.floor
            shares += 1
            features[name] = SparseFeature(pairs, np.log(shares, out=shares))
        return features

    def item_graph(self) -> sparse.csr_array:
        """One graph to start the item vectors from: "around" and "after" in equal parts."""
        around = self.neighbours["around"]
        if not self.ordered or not around.nnz:
            return around
        after = self.neighbours["after"]
        return around * (after.sum() / around.sum()) + after

    def to_arrays(self) -> dict[str, Array]:
        arrays = {"ordered": np.asarray(self.ordered)}
        for name, graph in self.neighbours.items():
            arrays |= {f"{name}.{part}": getattr(graph, part) for part in CSR_PARTS}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        ordered = bool(arrays["ordered"])
        neighbours = {}
        for name in get_relations(ordered=ordered):
            data, indices, indptr = (arrays[f"{name}.{part}"] for part in CSR_PARTS)
            items = len(indptr) - 1
            neighbours[name] = sparse.csr_array((data, indices, indptr), shape=(items, items))
            neighbours[name].check_format()  # SciPy would read outside the arrays of a damaged one
        return cls(neighbours, ordered)

    def twin(self) -> nn.Module:
        return CooccurrenceTwin(self)


def _score_users(graph: sparse.csr_array, item: Array, weight: Array, user: Array, users: int) -> tuple[Array, Array]:
    """The pairs that have an item-kNN score, and each one's share of its user's total."""
    distinct_items, column = np.unique(item, return_inverse=True)
    rows = graph[distinct_items]
    totals = np.bincount(user, weight * rows.sum(1)[column]).astype(np.float32)
    weight = weight * (1 / (totals + TINY))[user]
    starts = np.searchsorted(user, np.arange(users + 1)).astype(np.int32)
    histories = sparse.csr_array((weight, column.astype(np.int32), starts), (users, len(distinct_items)))
    shares = histories @ rows
    row_starts = np.arange(users) * graph.shape[1]
    return row_starts.repeat(np.diff(shares.indptr)) + shares.indices, shares.data


def _score_one_user(graph: sparse.csr_array, item: Array, weight: Array) -> tuple[Array, Array]:
    """`_score_users` for one user, for whom SciPy's checks would cost more than the product."""
    starts, stops = graph.indptr[item], graph.indptr[item + 1]
    rows = [slice(0), *map(slice, starts.tolist(), stops.tolist())]  # the first keeps the list from being empty
    neighbours = np.concatenate([graph.indices[row] for row in rows])
    scores = np.concatenate([graph.data[row] for row in rows])
    scores *= weight.repeat(stops - starts)
    scores *= 1 / (scores.sum() + TINY)
    if len(item) == 1:
        return neighbours, scores
    shares = np.zeros(graph.shape[1], np.float32)
    np.add.at(shares, neighbours, scores)
    scored = (shares > 0).nonzero()[0]
    return scored, shares[scored]


class CooccurrenceTwin(nn.Module):
    """`Cooccurrence.candidates` for one user."""

    def __init__(self, signal: Cooccurrence) -> None:
        super().__init__()
        self.ordered = signal.ordered
        relations = get_relations(ordered=signal.ordered)
        twins = {name: _RelationTwin(signal.neighbours[name], relation) for name, relation in relations.items()}
        self.relations = nn.ModuleDict(twins)

    def forward(self, events: TensorEvents) -> dict[str, Tensor]:
        taken = events.taken
        age, _ = events.ages(ordered=self.ordered)
        return {name: relation(events.item, taken, age) for name, relation in self.relations.items()}


class _RelationTwin(nn.Module):
    def __init__(self, graph: sparse.csr_array, relation: Relation) -> None:
        super().__init__()
        self.decay, self.floor = float(relation.decay), relation.floor
        # ONNX has no sparse product, so the rows are padded to one length.
        row = np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr))
        column = np.arange(len(row)) - graph.indptr[row]
        shape = (graph.shape[0], column.max(initial=0) + 1)
        neighbours, similarity = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
        neighbours[row, column] = graph.indices
        similarity[row, column] = graph.data
        self.neighbours = nn.Buffer(torch.from_numpy(neighbours))
        self.similarity = nn.Buffer(torch.from_numpy(similarity))

    def forward(self, item: Tensor, taken: Tensor, age: Tensor) -> Tensor:
        weight = taken * self.decay**age
        recent = ((weight > MIN_WEIGHT) | (item == UNKNOWN)).nonzero()[:, 0]
        torch._check(recent.shape[0] > 0)
        item, weight = item.index_select(0, recent), weight.index_select(0, recent)
        terms = self.similarity.index_select(0, item) * weight[:, None]
        neighbours = self.neighbours.index_select(0, item).long()
        scores = terms.new_zeros(len(self.similarity)).index_add(0, neighbours.flatten(), terms.flatten())
        return (scores / (scores.sum() * self.floor).clamp(min=1e-30) + 1).log()
