"""The interface of a signal: a source of ranking features other than the network."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse
from torch import nn

from nextlike.data.cooccurrence import count_neighbours
from nextlike.data.fields import Array, Fields
from nextlike.data.histories import EventView
from nextlike.data.time_counts import find_time_span
from nextlike.signals.describing import Describer, ItemTables
from nextlike.signals.query import Query


@dataclass(frozen=True)
class TrainingEvents:
    """What a signal is fitted on."""

    view: EventView
    item_fields: Fields  # the item features, a row for each item code
    ordered: bool  # whether the order of a user's events is known
    calendar: bool  # whether times compare across users
    repeats: bool = False  # whether users often return to an item

    @property
    def items(self) -> int:
        return len(self.item_fields)

    @cached_property
    def time_span(self) -> tuple[int, float]:
        """The time of the last interaction, and how long the log runs until then."""
        return find_time_span(self.view)

    @cached_property
    def item_counts(self) -> Array:
        """Each item's number of interactions."""
        return self.view.counts(lambda block: block.taken, "item", self.items)

    @cached_property
    def neighbours(self) -> dict[str, sparse.csr_array]:
        """Each item's strongest co-occurrence neighbours, as [items, items] by relation."""
        return count_neighbours(self.view, self.item_counts, ordered=self.ordered)


class Prior(NamedTuple):
    """The normal prior on a feature's weight in the blend. Fitting starts from its mean."""

    mean: float = 0.0
    precision: float = 1.0  # relative to the other weights'


class SparseFeature(NamedTuple):
    """A feature's values for some user-item pairs. It is 0 for all others."""

    pairs: Array  # distinct, each as user * items + item
    values: Array  # float32


@dataclass(frozen=True, eq=False)
class Signal(ABC):
    """A frozen dataclass of what was counted. Subclass it, and add the class to `SIGNALS`.

    Each feature comes from `item_features` or from `candidates`. One that neither gives is 0. A signal keeps nothing
    that belongs to one user, since it is also saved in files that hold no users.
    """

    name: ClassVar[str]  # in model files, so it cannot change
    features: ClassVar[dict[str, Prior]]
    new_item_features: ClassVar[dict[str, Prior]] = {}  # further item features, for the blend of new items alone
    reads_events: ClassVar[bool] = True  # if not, one fit serves all the parts of a split

    @classmethod
    def suits(cls, events: TrainingEvents) -> bool:
        """Whether the data has what the signal reads. If not, a fit leaves it out."""
        return True

    @classmethod
    @abstractmethod
    def fit(cls, events: TrainingEvents) -> Self:
        """Count the events."""

    def update(self, events: TrainingEvents) -> Self:
        """A new signal for `events`, which are all that the model now holds: some may be new, and some forgotten."""
        return self.fit(events)

    def with_later_events(self, view: EventView) -> Self:
        """The signal with its counts continued through `view`, if they stop at a request's time. Nothing else may be.

        The ranker is trained with it, so that each held-out basket is asked about with the counts of its own day.
        """
        return self

    def item_features(self) -> dict[str, Array]:
        """The features that are the same for every user, each as float32 [items]."""
        return {}

    def candidates(self, query: Query) -> dict[str, SparseFeature]:
        """The items that the signal retrieves for each user, with their values, by feature."""
        return {}

    def describer(self, items: ItemTables) -> Describer | None:
        """Further features for the learned ranker, which are computed for a user's best candidates alone."""
        return None

    def to_arrays(self) -> dict[str, Array]:
        """What a model file holds of the signal. By default, its fields."""
        return {field.name: np.asarray(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        """The inverse of `to_arrays`."""
        return cls(**{name: array if array.ndim else array.item() for name, array in arrays.items()})

    def twin(self) -> nn.Module | None:
        """The signal for one user in tensor operations, which an ONNX export needs. None if it has no such twin.

        The module maps `TensorEvents` to a dict of the features, each as [items].
        """
        return None
