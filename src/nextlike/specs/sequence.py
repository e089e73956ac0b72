"""What all models of histories share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nextlike.settings import setting
from nextlike.specs.base import LIKE, NEXT, ModelSpec, Sizes

SMALL_LOG = 75_000  # events; below this there is time for a nearly full softmax, and a wider network gains nothing
LARGE_LOG = 500_000  # events; below this a deeper network only costs time
FEWEST_EPOCHS = 4  # unless the log is very large
LONG_HISTORY = 100  # baskets
SHORT_HISTORY = 10  # baskets; for fewer, a second layer gains nothing
MANY_ITEMS = 10_000  # with more, further negatives do
LARGE_CATALOGUE = 500_000  # items; above this, the time to read every item's vector for one request sets the width


def has_short_histories(sizes: Sizes) -> bool:
    """As sessions have."""
    return sizes.ordered and sizes.typical_steps < SHORT_HISTORY


@dataclass(frozen=True)
class TransformerSettings(ModelSpec.Settings):
    layers: int = setting(2, "Encoder blocks; 0 switches the encoder off.", maximum=32)
    heads: int = setting(2, "Attention heads.", minimum=1, maximum=64)
    head_width: int = setting(32, "Size of each attention head.", minimum=1, maximum=512)
    norm_first: bool = setting(True, "Normalise a sublayer's input; false normalises its sum with the residual.")


class SequenceSpec(ModelSpec):
    tasks = frozenset({NEXT, LIKE})
    reads_history = True

    @dataclass(frozen=True)
    class Settings(ModelSpec.Settings):
        window: int = setting(50, "Baskets of history that the network reads.", minimum=2, maximum=4096)
        negatives: int = setting(256, "Items drawn against each target in the softmax.", minimum=1, maximum=100_000)
        temperature: float = setting(0.1, "Divides the cosine of query and item.", minimum=0.001)
        alpha: float = setting(5.0, "Weight of the next-item loss; 0 switches that task off.")
        like_weight: float = setting(1.0, "Weight of the like loss; 0 switches that task off.")
        loss: str = setting("softmax", "The next-item loss.", choices=("softmax", "binary"))
        scoring: str = setting("cosine", "Cosine plus an item bias, or a plain dot product.", choices=("cosine", "dot"))
        spectral_start: bool = setting(True, "Start item vectors from an SVD of the co-occurrence counts.")
        memory: bool = setting(False, "Add counts of what follows what to the score, and rates of likes to the like.")
        ranker: bool = setting(True, "With the memory, a learned ranker re-scores the best items.", older=False)
        index_from: int = setting(
            100_000, "Items from which lists come through an index; 0 keeps them exact.", maximum=10**9, older=0
        )
        spread: float = setting(0.05, "Size of the item vectors' entries at the start.", minimum=1e-4)
        id_dropout: float = setting(0.01, "Share of items that a step knows by their features alone.", maximum=0.95)
        reactions: bool = setting(True, "Embed each event's rating, type, quantity and details with its item.")
        gaps: bool = setting(True, "Embed the time since the basket before.")

    @classmethod
    def choose_defaults(cls, sizes: Sizes) -> dict[str, Any]:
        is_wide = sizes.events >= SMALL_LOG and sizes.items < LARGE_CATALOGUE
        is_dense = sizes.events >= LARGE_LOG and sizes.ordered and sizes.typical_steps > LONG_HISTORY  # hardly overfits
        targets = 1_600_000 if sizes.has_like else 2_000_000  # over all epochs
        if sizes.events < SMALL_LOG:
            targets = 600_000
        passes = np.clip(targets // sizes.events, FEWEST_EPOCHS, 30)
        defaults: dict[str, Any] = {
            "width": 64,
            "dropout": 0.2,
            "temperature": 0.1,
            "batch": int(np.clip(sizes.events // 40, 64, 2048 if sizes.repeats else 4096)),
            "negatives": 1024 if sizes.events < SMALL_LOG else 256,
            "epochs": int(np.clip(40_000_000 // sizes.events, 1, passes)),
            "patience": 5 if sizes.users < 1_000 else 3,  # few users give a noisy validation figure
            "id_dropout": 0.15 if sizes.item_fields.slots else 0.01,
        }
        if sizes.events < 10_000:
            defaults["width"] = 32
        elif is_wide:
            defaults["width"] = 96
        if is_dense:
            defaults |= {"dropout": 0.1, "temperature": 0.07}
        elif SMALL_LOG <= sizes.events < LARGE_LOG:
            defaults["dropout"] = 0.3
        if sizes.repeats and has_short_histories(sizes) and sizes.items > MANY_ITEMS:
            defaults["negatives"] = 1024
        if sizes.repeats and sizes.events < LARGE_LOG:
            # A shop's baskets make few steps, and its latest weeks, held out until the refit, matter most.
            defaults["refit"] = 1.0
        return defaults

    @classmethod
    def loss_weight(cls, settings: Any, task: str) -> float:
        return settings.alpha if task == NEXT else settings.like_weight
