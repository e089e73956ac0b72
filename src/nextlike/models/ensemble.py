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
def build_model(model_class: type[Model], settings: Any, sizes: Sizes) -> Model:
    """Build one network, or an ensemble if `settings.members` is more than 1."""
    return model_class(settings, sizes) if settings.members == 1 else Ensemble(model_class, settings, sizes)


class Ensemble(Model):
    """Vectors, states, queries and keys are the members' side by side, so one product still scores the catalogue."""

    tasks = frozenset()

    def __init__(self, model_class: type[Model], settings: Any, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.networks = nn.ModuleList(model_class(settings, sizes) for _ in range(settings.members))
        self.learns = model_class.learnable(settings, sizes)
        self.reads_history = model_class.reads_history
        self.causal = model_class.causal
        self.chosen_on, self.fixed_blend = model_class.chosen_on, model_class.fixed_blend

    @property
    def members(self) -> list[Any]:
        return list(self.networks)

    @property
    def uses_memory(self) -> bool:
        return self.members[0].uses_memory

    @property
    def orders_by_like(self) -> bool:
        return self.members[0].orders_by_like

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
        return _concatenate_states(
            [member.encode(history, part) for member, part in self._split_among_members(vectors)]
        )

    def query(self, state: State) -> Tensor:
        queries = [member.query(part) for member, part in self._split_among_members(state)]
        return torch.cat(queries, -1) / len(self.networks)

    def keys(self, items: Tensor, vectors: Tensor) -> tuple[Tensor, Tensor]:
        pairs = [member.keys(items, part) for member, part in self._split_among_members(vectors)]
        keys, biases = zip(*pairs, strict=True)
        return torch.cat(keys, -1), torch.stack(biases).mean(0)

    def like(self, state: State | None, candidates: Candidates, vectors: Tensor) -> Tensor:
        split = self._split_among_members(state, vectors)
        return torch.stack([member.like(part, candidates, items) for member, part, items in split]).mean(0)

    def user_state(self, state: State, slot: Tensor, vectors: Tensor) -> Tensor | None:
        split = self._split_among_members(state, vectors)
        user_states = [member.user_state(part, slot, items) for member, part, items in split]
        return None if user_states[0] is None else torch.cat(user_states, -1)

    def from_user_state(self, user_state: Tensor) -> State:
        return _concatenate_states(
            [member.from_user_state(part) for member, part in self._split_among_members(user_state)]
        )

    def _split_among_members(self, *wholes: Tensor | State | None) -> Iterator[Any]:
        """Yield each member with its slice of each of the `wholes`."""
        parts = [_split(whole, len(self.networks)) for whole in wholes]
        return zip(self.networks, *parts, strict=True)


def _split(whole: Any, count: int) -> Sequence[Any]:
    if isinstance(whole, State):
        fields = [_split(field, count) for field in whole]
        return [State(*member_fields) for member_fields in zip(*fields, strict=True)]
    if isinstance(whole, Tensor):
        return whole.unflatten(-1, (count, whole.shape[-1] // count)).unbind(-2)
    return [whole] * count


def _concatenate_states(states: list[State]) -> State:
    fields = []
    for values in zip(*states, strict=True):
        is_tensor = isinstance(values[0], Tensor)  # the history is the same for all members
        fields.append(torch.cat(values, -1) if is_tensor else values[0])
    return State._make(fields)
