"""The models of rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nextlike.settings import setting
from nextlike.specs.base import LIKE, ModelSpec, Sizes

MANY_VALUES = 1_000  # ids and categories, in all columns together


def count_buckets(sizes: Sizes) -> int:
    return int(np.clip(sizes.events * 4, 2**10, 2**20))


def has_rare_values(sizes: Sizes) -> bool:
    """Whether there are so many ids and categories, for the rows, that a free embedding of each would memorise."""
    values = sizes.users + sizes.items + sizes.user_fields.tokens + sizes.item_fields.tokens + sizes.context.tokens
    return values > max(MANY_VALUES, sizes.events / 20)


class FieldSpec(ModelSpec):
    tasks = frozenset({LIKE})
    reads_history = False

    @dataclass(frozen=True)
    class Settings(ModelSpec.Settings):
        hidden: int = setting(128, "Units in the first hidden layer; each next has half.", minimum=1, maximum=8192)
        layers: int = setting(1, "Hidden layers.", minimum=1, maximum=8)
        spread: float = setting(0.01, "Size of the embeddings' entries at the start.", minimum=1e-4)
        shrinkage: float = setting(0.0, "Precision of a normal prior on the weights, which keeps rare ids' small.")
        crosses: bool = setting(False, "A wide part: a weight for each pair of values of two columns.")
        user_buckets: int = setting(64, "Weights of the wide part that each user has.", minimum=1, maximum=2**16)
        id_dropout: float = setting(0.02, "Share of users and items that a step sees as unknown.", maximum=0.95)

    @classmethod
    def choose_defaults(cls, sizes: Sizes) -> dict[str, Any]:
        defaults = {
            "width": 8,
            "batch": int(np.clip(sizes.events // 60, 32, 4096)),
            "epochs": int(np.clip(10_000_000 // sizes.events, 3, 30)),
            "patience": 2 if sizes.events > 10_000 else 4,
            "dropout": 0.1,
            "user_buckets": int(np.clip(2 * count_buckets(sizes) // sizes.users, 7, 2**12)) | 1,
        }
        if has_rare_values(sizes):
            return defaults | {
                "width": 16,
                "rate": 0.01,
                "shrinkage": 20.0,
                "dropout": 0.5,
                "hidden": 32,
                "patience": 3,
            }
        if sizes.events >= 200_000:
            large = {"shrinkage": 10.0, "dropout": 0.3, "hidden": 64, "refit": 0.1}
            return defaults | {"width": 16, "rate": 0.01} | large
        return defaults


class AfmSpec(FieldSpec):
    @classmethod
    def choose_defaults(cls, sizes: Sizes) -> dict[str, Any]:
        return super().choose_defaults(sizes) | {"hidden": 16}  # the attention factor


class WideDeepSpec(FieldSpec):
    @classmethod
    def choose_defaults(cls, sizes: Sizes) -> dict[str, Any]:
        return super().choose_defaults(sizes) | {"crosses": True}


class DeepCrossingSpec(FieldSpec):
    @classmethod
    def choose_defaults(cls, sizes: Sizes) -> dict[str, Any]:
        return super().choose_defaults(sizes) | {"layers": 2}
