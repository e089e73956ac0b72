"""The interface that every model has, and the settings that every model shares."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from nextlike.data.batch import Batch, Candidates, History
from nextlike.data.fields import Fields, Layout
from nextlike.data.statistics import Statistics
from nextlike.layers.embeddings import FieldEmbedding
from nextlike.settings import setting

NEXT, LIKE = "next", "like"
MOST_ENSEMBLE_ROWS = 500_000


@dataclass(frozen=True)
class Sizes:
    """The shape of the data: all that a model's layers and default settings may depend on."""

    events: int
    users: int  # named ones, and "unknown"
    items: int
    typical_steps: int  # the length of the history that the median event is in
    has_like: bool
    ordered: bool
    repeats: bool
    item_fields: Layout
    user_fields: Layout
    context: Layout
    details: Layout


class State(NamedTuple):
    """A history, read: [rows, steps, width] before and after the encoder."""

    inputs: Tensor
    outputs: Tensor
    history: History
    taste: Tensor | None = None  # [rows * steps, width], where it is not to be worked out from the history


def ensembles(rows: int) -> list[dict[str, Any]]:
    """Upgrades to more and more members, while their tables of so many `rows` each stay small."""
    return [{"members": count} for count in (2, 3, 4, 8) if count * rows <= MOST_ENSEMBLE_ROWS]


def is_user_tensor(name: str) -> bool:
    """Whether a network's tensor has a row a user. A model keeps those in its `users`, where row 0 is unknown."""
    return "users" in name.split(".")


class Model(nn.Module):
    tasks: ClassVar[frozenset[str]]  # which of NEXT and LIKE it can learn
    reads_history: bool
    causal: bool = True  # one pass answers every step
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
        device: str = setting("auto", "Where to train.", choices=("auto", "cpu", "cuda"))
        precision: str = setting(
            "auto", "Mixed trains the layers in bfloat16; auto does so on a GPU.", choices=("auto", "full", "mixed")
        )

    @classmethod
    def choose_defaults(cls, sizes: Sizes) -> dict[str, Any]:
        """The defaults that follow from the data's shape."""
        return {}

    @classmethod
    def upgrades(cls, sizes: Sizes) -> list[dict[str, Any]]:
        """What more time buys, in order. Each changes the settings that the ones before it left."""
        return []

    @classmethod
    def estimate_seconds_per_event(cls, settings: Any, sizes: Sizes) -> float:
        """About what one member's training takes on one core. Only a model with `upgrades` needs to know."""
        raise NotImplementedError

    @classmethod
    def loss_weight(cls, settings: Any, task: str) -> float:
        return 1.0

    @classmethod
    def learnable(cls, settings: Any, sizes: Sizes) -> frozenset[str]:
        """The tasks that the data has answers for and the settings leave on."""
        possible = cls.tasks if sizes.has_like else cls.tasks - {LIKE}
        return frozenset(task for task in possible if cls.loss_weight(settings, task))

    def __init__(self, settings: Any, sizes: Sizes) -> None:
        super().__init__()
        self.settings, self.sizes = settings, sizes
        self.learns = self.learnable(settings, sizes)
        shape = (sizes.items, sum(sizes.item_fields.slots))
        self.register_buffer("item_tokens", torch.zeros(shape, dtype=torch.int32))
        self.register_buffer("item_weights", torch.zeros(shape))

    @staticmethod
    def field_embedding(layout: Layout, width: int, spread: float = 0.01) -> FieldEmbedding:
        return FieldEmbedding(layout.slots, layout.tokens, layout.scales, width, spread)

    def describe_items(self, fields: Fields) -> None:
        self.item_tokens.copy_(torch.from_numpy(fields.tokens))
        self.item_weights.copy_(torch.from_numpy(fields.weights))

    def observe(self, statistics: Statistics, neighbours: sparse.csr_array, rng: np.random.Generator) -> None:
        """Take in the counts of the events that it is about to train on."""

    @property
    def members(self) -> list["Model"]:
        """The networks that training gives a loss each."""
        return [self]

    @property
    def device(self) -> torch.device:
        return self.item_weights.device

    @property
    def uses_memory(self) -> bool:
        return False

    def filter_kernel(self) -> Tensor | None:
        """[lag, width] of the learned filter whose output is added to its input, if the model has one."""
        return None

    def item_vectors(self, items: Tensor) -> Tensor:
        raise NotImplementedError

    def encode(self, history: History, vectors: Tensor) -> State:
        raise NotImplementedError

    def query(self, state: State) -> Tensor:
        """[rows, steps, width]: an item's next-item logit is this times its key, plus its bias."""
        raise NotImplementedError

    def keys(self, items: Tensor, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """The items' keys and biases."""
        raise NotImplementedError

    def like(self, state: State | None, candidates: Candidates, vectors: Tensor) -> Tensor:
        """A logit for each candidate."""
        raise NotImplementedError

    def user_state(self, state: State, slot: Tensor, vectors: Tensor) -> Tensor | None:
        """A row for each slot that holds all that `query` and `like` need of it; None if they need other steps."""
        return None

    def from_user_state(self, user_state: Tensor) -> State:
        """A state of one step a row."""
        raise NotImplementedError

    def extra_losses(self, batch: Batch, state: State | None, vectors: Tensor) -> dict[str, Tensor]:
        return {}
