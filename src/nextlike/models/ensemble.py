"""Several networks of one kind as one model. Each learns by its own loss, and their logits are averaged."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from nextlike.data.batch import Candidates, History
from nextlike.data.fields import Fields
from nextlike.data.statistics import Statistics
from nextlike.models.base import Model, Sizes, State
from nextlike.runtime.random_streams import draw_from_run_generator


@draw_from_run_generator()
def build_model(kind: type[Model], settings: Any, sizes: Sizes) -> Model:
    return kind(settings, sizes) if settings.members == 1 else Ensemble(kind, settings, sizes)


class Ensemble(Model):
    """Vectors, states, queries and keys are the members' side by side, so one product still scores the catalogue."""

    tasks = frozenset()

    def __init__(self, kind: type[Model], settings: Any, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.networks = nn.ModuleList(kind(settings, sizes) for _ in range(settings.members))
        self.learns, self.reads_history, self.causal = kind.learnable(settings, sizes), kind.reads_history, kind.causal
        self.chosen_on, self.fixed_blend = kind.chosen_on, kind.fixed_blend

    @property
    def members(self) -> list[Any]:
        return list(self.networks)

    @property
    def uses_memory(self) -> bool:
        return self.members[0].uses_memory

    def filter_kernel(self) -> Tensor | None:
        return self.members[0].filter_kernel()

    def describe_items(self, fields: Fields) -> None:
        super().describe_items(fields)
        for member in self.members:
            member.describe_items(fields)

    def observe(self, statistics: Statistics, neighbours: sparse.csr_array, rng: np.random.Generator) -> None:
        for member in self.members:
            member.observe(statistics, neighbours, rng)

    def item_vectors(self, items: Tensor) -> Tensor:
        return torch.cat([member.item_vectors(items) for member in self.members], -1)

    def encode(self, history: History, vectors: Tensor) -> State:
        return _joined([member.encode(history, own) for member, own in self._dealt(vectors)])

    def query(self, state: State) -> Tensor:
        return torch.cat([member.query(own) for member, own in self._dealt(state)], -1) / len(self.networks)

    def keys(self, items: Tensor, vectors: Tensor) -> tuple[Tensor, Tensor]:
        keys, biases = zip(*(member.keys(items, own) for member, own in self._dealt(vectors)), strict=True)
        return torch.cat(keys, -1), torch.stack(biases).mean(0)

    def like(self, state: State | None, candidates: Candidates, vectors: Tensor) -> Tensor:
        dealt = self._dealt(state, vectors)
        return torch.stack([member.like(own, candidates, items) for member, own, items in dealt]).mean(0)

    def user_state(self, state: State, slot: Tensor, vectors: Tensor) -> Tensor | None:
        user_states = [member.user_state(own, slot, items) for member, own, items in self._dealt(state, vectors)]
        return None if user_states[0] is None else torch.cat(user_states, -1)

    def from_user_state(self, user_state: Tensor) -> State:
        return _joined([member.from_user_state(own) for member, own in self._dealt(user_state)])

    def _dealt(self, *wholes: Tensor | State | None) -> Iterator[Any]:
        """Each member, with its part of each whole."""
        return zip(self.networks, *(_parts(whole, len(self.networks)) for whole in wholes), strict=True)


def _parts(whole: Any, count: int) -> Sequence[Any]:
    if isinstance(whole, State):
        return [State(*own) for own in zip(*(_parts(each, count) for each in whole), strict=True)]
    if isinstance(whole, Tensor):
        return whole.unflatten(-1, (count, whole.shape[-1] // count)).unbind(-2)
    return [whole] * count


def _joined(states: list[State]) -> State:
    columns = zip(*states, strict=True)
    return State._make(torch.cat(each, -1) if isinstance(each[0], Tensor) else each[0] for each in columns)
