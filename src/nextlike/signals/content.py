"""Content: how an item's text, attributes, embedding and price compare with those of the user's items."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy import sparse
from torch import Tensor, nn

from nextlike.data.array_or_tensor import Values, get_library, look_up, sum_by_index
from nextlike.data.content import ContentVectors, find_similar_items
from nextlike.data.fields import Array, Fields
from nextlike.data.tensor_events import TensorEvents
from nextlike.signals.base import Prior, Signal, SparseFeature, TrainingEvents
from nextlike.signals.describing import Describer, ItemTables, Profiles
from nextlike.signals.item_graph import ItemGraph, SharesTwin, pack_graph, unpack_graph
from nextlike.signals.query import Query

DECAY = 0.75  # in a log with an order, a history item's weight is multiplied by this for each later basket
FLOOR = 1e-2  # a smaller share of a user's scores tells little


@dataclass(frozen=True, eq=False)
class Content(Signal):
    """It retrieves the nearest items of the history's. It reads no events, so it finds new items as well as old."""

    name: ClassVar[str] = "content"
    features: ClassVar[dict[str, Prior]] = {"neighbours": Prior(0.2, precision=0.1)}
    reads_events: ClassVar[bool] = False

    neighbours: sparse.csr_array  # [items, items]
    decay: float
    checksum: int  # of the item features that it was fitted on

    @classmethod
    def suits(cls, events: TrainingEvents) -> bool:
        return bool(events.item_fields.layout.slots)

    @classmethod
    def fit(cls, events: TrainingEvents) -> Self:
        neighbours = find_similar_items(ContentVectors.of(events.item_fields))
        return cls(neighbours, DECAY if events.ordered else 1.0, _compute_checksum(events.item_fields))

    def update(self, events: TrainingEvents) -> Self:
        return self if self.checksum == _compute_checksum(events.item_fields) else self.fit(events)

    @cached_property
    def _graph(self) -> ItemGraph:
        return ItemGraph(self.neighbours, self.decay, FLOOR)

    def candidates(self, query: Query) -> dict[str, SparseFeature]:
        pairs, shares = self._graph.compute_shares(query.interactions, query.users)
        return {"neighbours": SparseFeature(pairs, np.log(shares + 1))}

    def describer(self, items: ItemTables) -> Describer:
        return ContentDescriber(ContentVectors.of(items.fields), list(items.profiles))

    def to_arrays(self) -> dict[str, Array]:
        numbers = {"decay": np.asarray(self.decay), "checksum": np.asarray(self.checksum)}
        return pack_graph("neighbours", self.neighbours) | numbers

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(unpack_graph("neighbours", arrays), float(arrays["decay"]), int(arrays["checksum"]))

    def twin(self) -> nn.Module:
        return ContentTwin(self)


def _compute_checksum(fields: Fields) -> int:
    return zlib.crc32(fields.weights.tobytes(), zlib.crc32(fields.tokens.tobytes()))


class ContentTwin(nn.Module):
    """`Content.candidates` for one user."""

    def __init__(self, signal: Content) -> None:
        super().__init__()
        self.shares = SharesTwin(signal.neighbours, signal.decay)

    def forward(self, events: TensorEvents) -> dict[str, Tensor]:
        age, _ = events.ages(ordered=True)
        return {"neighbours": (self.shares(events.item, events.taken, age) / FLOOR + 1).log()}


class ContentDescriber(Describer):
    """For each column and profile, the candidate's mean cosine with the user's items, or how far its number lies off.

    The mean cosine of a category or a brand is its share of the user's items: their affinity for it.
    """

    def __init__(self, vectors: ContentVectors, profiles: list[str]) -> None:
        self.names = [f"column_{column}.{profile}" for profile in profiles for column in vectors.columns]
        self.names += [f"column_{column}.above_{profile}" for profile in profiles for column in vectors.positions]
        self.has_tokens, self.has_numbers = bool(vectors.columns), bool(vectors.positions)

        used, tokens = np.unique(vectors.tokens, return_inverse=True)
        self.token_count = len(used)
        self.tokens = tokens.reshape(vectors.tokens.shape).astype(np.int32)
        self.weights = vectors.weights
        self.slots_of_column = np.zeros((vectors.tokens.shape[1], len(vectors.columns)), np.float32)
        for column, slots in enumerate(vectors.columns.values()):
            self.slots_of_column[slots, column] = 1

        positions = np.array(list(vectors.positions.values()), np.float32).reshape(-1, len(vectors.tokens)).T
        self.numbers = np.ascontiguousarray(np.hstack([np.nan_to_num(positions), np.isfinite(positions)]))

    def describe(self, profiles: Profiles, items: Values) -> list[Values]:
        blocks = self._compare_tokens(profiles, items) if self.has_tokens else []
        return [*blocks, self._compare_numbers(profiles, items)] if self.has_numbers else blocks

    def _compare_tokens(self, profiles: Profiles, items: Values) -> list[Values]:
        """A block for each profile. A cell is one token of one user."""
        first_cell = get_library(items).arange(profiles.users) * self.token_count
        own_cells = look_up(self.tokens, profiles.item) + look_up(first_cell, profiles.user)[:, None]
        own_weights = look_up(self.weights, profiles.item)
        cells = look_up(self.tokens, items) + first_cell[:, None, None]
        weights = look_up(self.weights, items)
        blocks = []
        for profile in profiles.weights:
            means = sum_by_index(own_weights * profile[:, None], own_cells, profiles.users * self.token_count)
            blocks.append((look_up(means, cells) * weights) @ self.slots_of_column)
        return blocks

    def _compare_numbers(self, profiles: Profiles, items: Values) -> Values:
        columns = self.numbers.shape[1] // 2
        means = profiles.average(look_up(self.numbers, profiles.item))[:, None]
        total, known_share = means[..., :columns], means[..., columns:]
        numbers = look_up(self.numbers, items)[:, :, None]
        position, is_known = numbers[..., :columns], numbers[..., columns:]
        # 0 where either the candidate or all of the user's items lack the number.
        above = (position * known_share - total) / known_share.clip(min=1e-6) * is_known
        return above.reshape(*items.shape, -1)
