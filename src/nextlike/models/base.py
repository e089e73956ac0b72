"""The interface that every model has."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from nextlike.data.batch import Batch, Candidates, History
from nextlike.data.fields import Array, Fields, Layout
from nextlike.data.statistics import Statistics
from nextlike.layers.embeddings import FieldEmbedding
from nextlike.specs.base import LIKE as LIKE
from nextlike.specs.base import NEXT as NEXT
from nextlike.specs.base import ModelSpec
from nextlike.specs.base import Sizes as Sizes


class State(NamedTuple):
    """Encoded histories: `inputs` and `outputs` are [rows, steps, width], before and after the encoder."""

    inputs: Tensor
    outputs: Tensor
    history: History
    taste: Tensor | None = None  # a cached result of `compute_taste`, in place of the history


class FrozenModel(NamedTuple):
    """A trained model in NumPy, in which one request is answered sooner. It works on rows of `Model.user_state`."""

    query: Callable[[Array], Array]
    encode: Callable[[History], Array] | None  # gives the state of each row's last step
    like: Callable[..., Array] | None  # a `SmallBatchHead`


def is_user_tensor(name: str, shape: tuple[int, ...], sizes: Sizes) -> bool:
    """Whether a network's tensor has a row a user. A model keeps those in its `users`, where row 0 is unknown."""
    return "users" in name.split(".") and shape[:1] == (sizes.users,)


class Model(ModelSpec, nn.Module):
    """The base of every model. Most extend `NextItemModel`, `ClickModel` or `FieldModel` instead.

    A direct subclass sets `tasks` and `reads_history`, and implements `item_vectors`. One that reads histories
    implements `encode`, and its `Settings` extend those of `NextItemModel`. The task NEXT needs `query` and `keys`,
    and LIKE needs `like`. Its settings and their defaults come from `ModelSpec`.

    Args:
        settings: An instance of the class's own `Settings`.
        sizes: The shape of the data.
    """

    chosen_on: frozenset[str] = frozenset({NEXT, LIKE})  # the tasks that pick its best epoch
    fixed_blend: dict[str, float] | None = None  # the blend's weights by feature, if they are not fitted
    item_tokens: Tensor
    item_weights: Tensor

    @classmethod
    def limit_combinations(cls, settings: Any) -> int:
        """Return how many combinations of columns a model of rows wants counted, in `Candidates.statistics`."""
        return 0

    @classmethod
    def is_built_in(cls) -> bool:
        """Whether the class is nextlike's own, and so known to draw nothing from PyTorch's global CPU generator."""
        return cls.__module__.startswith("nextlike.")

    @classmethod
    def has_memory(cls, settings: Any) -> bool:
        """Whether its next-item logits are blended with signals."""
        return cls.fixed_blend is not None

    def __init__(self, settings: Any, sizes: Sizes) -> None:
        super().__init__()
        self.settings = settings
        self.sizes = sizes
        self.learns = self.learnable(settings, sizes)
        shape = (sizes.items, sum(sizes.item_fields.slots))
        self.register_buffer("item_tokens", torch.zeros(shape, dtype=torch.int32))
        self.register_buffer("item_weights", torch.zeros(shape))

    @staticmethod
    def field_embedding(layout: Layout, width: int, spread: float = 0.01) -> FieldEmbedding:
        """Build an embedding of the feature columns in `layout`, initialised with standard deviation `spread`."""
        return FieldEmbedding(layout.slots, layout.tokens, layout.scales, width, spread)

    def describe_items(self, fields: Fields) -> None:
        """Store every item's features in `item_tokens` and `item_weights`."""
        self.item_tokens.copy_(torch.from_numpy(fields.tokens))
        self.item_weights.copy_(torch.from_numpy(fields.weights))

    def observe(self, statistics: Statistics, neighbours: sparse.csr_array, rng: np.random.Generator) -> None:
        """Called before training, with the counts and the item co-occurrence matrix of the training events."""

    @property
    def members(self) -> list["Model"]:
        """The networks of an ensemble, each with its own loss; otherwise the model itself."""
        return [self]

    @property
    def device(self) -> torch.device:
        return self.item_weights.device

    @property
    def uses_memory(self) -> bool:
        return self.has_memory(self.settings)

    @property
    def orders_by_like(self) -> bool:
        """Whether its lists are by default ordered by P(next) times P(like), and not by P(next) alone."""
        return False

    def count_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    def filter_kernel(self) -> Tensor | None:
        """[lag, width] of the learned filter whose output is added to its input, if the model has one."""
        return None

    def item_vectors(self, items: Tensor) -> Tensor:
        """Return a vector for each item code. A negated code asks for the item's features without its id."""
        raise NotImplementedError

    def encode(self, history: History, vectors: Tensor) -> State:
        """Encode a batch of histories. `history.vector` indexes the item `vectors`."""
        raise NotImplementedError

    def query(self, state: State) -> Tensor:
        """Return [rows, steps, width]. An item's next-item logit is the dot product with its key, plus its bias."""
        raise NotImplementedError

    def keys(self, items: Tensor, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Return the keys and biases of the `items`, given their `vectors`."""
        raise NotImplementedError

    def like(self, state: State | None, candidates: Candidates, vectors: Tensor) -> Tensor:
        """Return a like logit for each candidate. `state` is None for a model that reads no history."""
        raise NotImplementedError

    def freeze(self, vectors: Tensor) -> FrozenModel | None:
        """Return a NumPy copy that gives what the model gives until its weights change, if it has one."""
        return None

    def user_state(self, state: State, slot: Tensor, vectors: Tensor) -> Tensor | None:
        """Return one cacheable row a slot, with all that `query` and `like` need; None if they need other steps."""
        return None

    def from_user_state(self, user_state: Tensor) -> State:
        """Turn rows from `user_state` back into a state of one step a row."""
        raise NotImplementedError

    def extra_losses(self, batch: Batch, state: State | None, vectors: Tensor) -> dict[str, Tensor]:
        """Return scalar losses by name, which training adds to those of the tasks."""
        return {}
