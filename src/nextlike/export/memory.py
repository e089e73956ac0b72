"""`Memory` and the signals that `Scoring` makes of it, for one user, in tensor operations."""

import math

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from nextlike.data.cooccurrence import TIES, Tie, rows_of, ties
from nextlike.data.events import DAY, SECOND, UNKNOWN, Kind
from nextlike.export.events import Past, places
from nextlike.ranking.blend import Signals, own_inputs
from nextlike.ranking.memory import FAINTEST, Memory, own_fadings


class TensorVotes(nn.Module):
    """One tie's `Votes`, for every item."""

    def __init__(self, graph: sparse.csr_array, tie: Tie) -> None:
        super().__init__()
        row, self.fade, self.floor = rows_of(graph), float(tie.fade), tie.floor
        place = np.arange(len(row)) - graph.indptr[row]
        shape = (graph.shape[0], place.max(initial=0) + 1)  # ONNX has no sparse product, so rows are padded
        neighbours, nearness = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
        neighbours[row, place], nearness[row, place] = graph.indices, graph.data
        self.neighbours = nn.Buffer(torch.from_numpy(neighbours))
        self.nearness = nn.Buffer(torch.from_numpy(nearness))

    def forward(self, item: Tensor, taken: Tensor, age: Tensor) -> Tensor:
        weight = taken * self.fade**age
        near = ((weight > FAINTEST) | (item == UNKNOWN)).nonzero()[:, 0]
        torch._check(near.shape[0] > 0)
        item, weight = item.index_select(0, near), weight.index_select(0, near)
        votes = self.nearness.index_select(0, item) * weight[:, None]
        neighbours = self.neighbours.index_select(0, item).long()
        counts = votes.new_zeros(len(self.nearness)).index_add(0, neighbours.flatten(), votes.flatten())
        return (counts / (counts.sum() * self.floor).clamp(min=1e-30) + 1).log()


class TensorMemory(nn.Module):
    def __init__(self, memory: Memory, *, repeats: bool) -> None:
        super().__init__()
        self.ordered, self.repeats = memory.ordered, repeats
        self.votes = nn.ModuleList(map(TensorVotes, memory.neighbours, ties(ordered=memory.ordered)))
        self.item_signals = nn.Buffer(torch.tensor(memory.item_signals))
        self.loyalty = nn.Buffer(torch.tensor(memory.loyalty))

    def forward(self, past: Past, network: Tensor, recommendable: Tensor) -> Signals:
        """All of [items]."""
        taken = past.kind == int(Kind.TAKEN)
        before, baskets = past.baskets_before(taken)
        age = ((baskets - 1 - before).clamp(min=0) * int(self.ordered)).float()
        votes = [each(past.item, taken, age) for each in self.votes]
        general = [*votes, *[torch.zeros_like(network)] * (len(TIES) - len(votes)), *self.item_signals]
        if not self.repeats:
            return Signals(torch.stack([network, *general]), torch.empty(0, dtype=torch.int64), torch.empty(0))
        total = network.masked_fill(~recommendable, -math.inf).logsumexp(0)
        signals = torch.stack([network - total + recommendable.float().sum().log(), *general])
        count, own = self._own(past, taken, age, baskets)
        # Every item gets a bonus, which keeps the shapes fixed. Those not earned go to the unknown item.
        earner = torch.where(count > 0, places(count), UNKNOWN)
        return Signals(signals, earner, own_inputs(own, signals))

    def _own(self, past: Past, taken: Tensor, age: Tensor, baskets: Tensor) -> tuple[Tensor, Tensor]:
        """How often each item was taken, and [items, OWN_SIGNALS]."""

        def summed(values: Tensor) -> Tensor:
            return torch.zeros_like(self.loyalty).index_add(0, past.item, values.float())

        def last_of(order: Tensor) -> Tensor:
            nowhere = torch.zeros_like(self.loyalty, dtype=torch.int64)
            return nowhere.scatter_reduce(0, past.item, order * taken, "amax")

        timed = taken & ~past.time.isnan()
        now = past.time.masked_fill(~timed, -math.inf).max()
        days = (now - past.time).float().masked_fill(~timed, 0) / (DAY / SECOND)
        place, end = places(age), age.shape[0] - 1
        latest, earliest = last_of(place), end - last_of(end - place)
        count = summed(taken)
        signals = [
            count.clamp(min=1.0).log(),
            baskets.clamp(min=1).float().log().expand_as(count) / 2,
            *((summed(taken * fading) + 0.05).log() for fading in own_fadings(age, days)),
            age.index_select(0, latest).log1p() / 2,
            days.index_select(0, latest).log1p() / 3,
            days.index_select(0, earliest).log1p() / 3,
            (summed(taken * past.strength.clamp(max=1e6)) / count.clamp(min=1.0)).log1p() / 2,
            self.loyalty * 2,
            *(summed(past.kind == int(kind)).clamp(max=1.0) for kind in (Kind.RETURNED, Kind.FOLLOW_UP)),
        ]
        return count, torch.stack(signals, dim=1)
