"""The shape of the data, and the settings that every model shares."""

from dataclasses import dataclass
from typing import Any, ClassVar

from nextlike.data.fields import Layout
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


def list_ensemble_upgrades(rows: int) -> list[dict[str, Any]]:
    """List ever larger ensembles, as long as their embedding tables of `rows` rows each stay small together."""
    return [{"members": count} for count in (2, 3, 4, 8) if count * rows <= MOST_ENSEMBLE_ROWS]


class ModelSpec:
    """What `fit` plans with. Every `Model` is one, so a model from outside needs no other."""

    tasks: ClassVar[frozenset[str]]  # which of NEXT and LIKE it can learn
    reads_history: bool  # if not, it learns from labelled rows, and so from plain tables too
    causal: bool = True  # no step sees a later one, so one pass trains on all steps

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
    def upgrades(cls, sizes: Sizes) -> list[dict[str, Any]]:
        """List changes of settings that `--minutes` applies in order, for as long as training fits the time."""
        return []

    @classmethod
    def estimate_seconds_per_event(cls, settings: Any, sizes: Sizes) -> float:
        """Estimate one member's training time on one core. Only a model with `upgrades` needs this."""
        raise NotImplementedError

    @classmethod
    def loss_weight(cls, settings: Any, task: str) -> float:
        """Return the weight of the loss of `task`. 0 switches the task off."""
        return 1.0

    @classmethod
    def learnable(cls, settings: Any, sizes: Sizes) -> frozenset[str]:
        """Return the tasks that the data has targets for and that the settings leave on."""
        possible = cls.tasks if sizes.has_like else cls.tasks - {LIKE}
        return frozenset(task for task in possible if cls.loss_weight(settings, task))
