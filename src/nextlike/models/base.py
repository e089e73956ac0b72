"""The interface that every model has, and the settings that every model shares."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from nextlike.data.batch import Batch, Candidates, History
from nextlike.data.fields import Array, Fields, Layout
from nextlike.data.statistics import Statistics
from nextlike.layers.embeddings import FieldEmbedding
from nextlike.settings import setting

NEXT, LIKE = "next", "like"  # the two tasks
MOST_ENSEMBLE_ROWS = 500_000


@dataclass(frozen=True)
class Sizes:
    """The shape of the data: all that a model's layers and default settings may depend on."""

    events: int
    users: int  # with code 0 for unknown users
    items: int  # with code 0 for unknown items
    typical_steps: int  # the length of the history that the median event is in
    has_like: bool
    ordered: bool  # whether events have an order
    repeats: bool  # whether users often return to an item
    item_fields: Layout
    user_fields: Layout
    context: Layout  # features known before an event
    details: Layout  # features known only after it
    categories: int = 0  # distinct values in the context's category columns, together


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


def list_ensemble_upgrades(rows: int) -> list[dict[str, Any]]:
    """List ever larger ensembles, as long as their embedding tables of `rows` rows each stay small together."""
    return [{"members": count} for count in (2, 3, 4, 8) if count * rows <= MOST_ENSEMBLE_ROWS]


def is_user_tensor(name: str, shape: tuple[int, ...], sizes: Sizes) -> bool:
    """Whether a network's tensor has a row a user. A model keeps those in its `users`, where row 0 is unknown."""
    return "users" in name.split(".") and shape[:1] == (sizes.users,)


class Model(nn.Module):
    """The base of every model. Most extend `NextItemModel`, `ClickModel` or `FieldModel` instead.

    A direct subclass sets `tasks` and `reads_history`, and implements `item_vectors`. One that reads histories
    implements `encode`, and its `Settings` extend those of `NextItemModel`. The task NEXT needs `query` and `keys`,
    and LIKE needs `like`.

    Args:
        settings: An instance of the class's own `Settings`.
        sizes: The shape of the data.
    """

    tasks: ClassVar[frozenset[str]]  # which of NEXT and LIKE it can learn
    reads_history: bool  # if not, it learns from labelled rows, and so from plain tables too
    causal: bool = True  # no step sees a later one, so one pass trains on all steps
    chosen_on: frozenset[str] = frozenset({NEXT, LIKE})  # the tasks that pick its best epoch
    fixed_blend: dict[str, float] | None = None  # the blend's weights by feature, if they are not fitted
    item_tokens: Tensor
    item_weights: Tensor

    @dataclass(frozen=True)
    class Settings:
        width: int = setting(64, "Size of the vectors.", minimum=2, maximum=2048)
        members: int = setting(1, "Networks that train side by side; their logits are averaged.", minimum=1, maximum=32)
        dropout: float = setting(0.2, "Share of activations dropped in training.", maximum=0.95)
        epochs: int = setting(30, "The most passes over the training events.", minimum=1)
        patience: int = setting(3, "Epochs clearly below the best on validation before training stops.", minimum=1)
        batch: int = setting(2048, "Events in a training step.", minimum=1, maximum=1_000_000)
        rate: float = setting(3e-3, "AdamW's learning rate.", minimum=1e-8, maximum=1)
        decay: float = setting(0.05, "AdamW's weight decay.", maximum=10)
        averaging: float = setting(1.0, "Epochs that the moving average of the weights spans.", maximum=100)
        refit: float = setting(0.3, "Length of the refit on all events, as a share of the training.", maximum=10)
        tail_by_activity: bool = setting(False, "Weaken `tail` for short histories, as ARFM ages items.", older=True)
        device: str = setting("auto", "Where to train.", choices=("auto", "cpu", "cuda"))
        precision: str = setting(
            "auto", "Mixed trains the layers in bfloat16; auto does so on a GPU.", choices=("auto", "full", "mixed")
        )

    @classmethod
    def choose_defaults(cls, sizes: Sizes) -> dict[str, Any]:
        """Return default settings that suit data of these `sizes`, by name. The user's `--set` overrides them."""
        return {}

    @classmethod
    def limit_combinations(cls, settings: Any) -> int:
        """Return how many combinations of columns a model of rows wants counted, in `Candidates.statistics`."""
        return 0

    @classmethod
    def upgrades(cls, sizes: Sizes) -> list[dict[str, Any]]:
        """List changes of settings that `--minutes` applies in order, for as long as training fits the time."""
        return []

    @classmethod
    def estimate_seconds_per_event(cls, settings: Any, sizes: Sizes) -> float:
        """Estimate one member's training time on one core. Only a model with `upgrades` needs this."""
        raise NotImplementedError

    @classmethod
    def is_built_in(cls) -> bool:
        """Whether the class is nextlike's own, and so known to draw nothing from PyTorch's global CPU generator."""
        return cls.__module__.startswith("nextlike.")

    @classmethod
    def loss_weight(cls, settings: Any, task: str) -> float:
        """Return the weight of the loss of `task`. 0 switches the task off."""
        return 1.0

    @classmethod
    def has_memory(cls, settings: Any) -> bool:
        """Whether its next-item logits are blended with signals."""
        return cls.fixed_blend is not None

    @classmethod
    def learnable(cls, settings: Any, sizes: Sizes) -> frozenset[str]:
        """Return the tasks that the data has targets for and that the settings leave on."""
        possible = cls.tasks if sizes.has_like else cls.tasks - {LIKE}
        return frozenset(task for task in possible if cls.loss_weight(settings, task))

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
