"""DIN, BST and DIEN, which predict likes from a history."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nextlike.settings import setting
from nextlike.specs.base import LIKE, Sizes
from nextlike.specs.sequence import (
    SequenceSpec,
    TransformerSettings,
)


class ClickSpec(SequenceSpec):
    tasks = frozenset({LIKE})

    @dataclass(frozen=True)
    class Settings(SequenceSpec.Settings):
        span: int = setting(30, "Baskets that a candidate looks back over.", minimum=1, maximum=1024)
        mlp: str = setting("80-40", "Sizes of the head's hidden layers.", choices=("80-40", "200-80", "1024-512-256"))
        activation: str = setting(
            "dice", "The activation of the hidden layers.", choices=("dice", "relu", "leaky-relu")
        )
        user_in_head: bool = setting(False, "Give the user's features to the head; false adds them to every basket.")

    @classmethod
    def choose_defaults(cls, sizes: Sizes) -> dict[str, Any]:
        small = {"width": 32, "batch": int(np.clip(sizes.events // 80, 64, 2048)), "patience": 2, "spread": 0.15}
        return super().choose_defaults(sizes) | small


class BstSpec(ClickSpec):
    @dataclass(frozen=True)
    class Settings(TransformerSettings, ClickSpec.Settings):
        readout: str = setting(
            "candidate", "Which of the Transformer's outputs the head reads.", choices=("candidate", "all")
        )

    @classmethod
    def choose_defaults(cls, sizes: Sizes) -> dict[str, Any]:
        transformer = {"layers": 1, "span": 20, "heads": 8, "head_width": 4, "norm_first": False}
        head = {"mlp": "1024-512-256", "activation": "leaky-relu", "user_in_head": True}
        return super().choose_defaults(sizes) | transformer | head


class DienSpec(ClickSpec):
    @dataclass(frozen=True)
    class Settings(ClickSpec.Settings):
        auxiliary: float = setting(1.0, "Weight of the loss that asks each interest for the next item.")

    @classmethod
    def choose_defaults(cls, sizes: Sizes) -> dict[str, Any]:
        return super().choose_defaults(sizes) | {"mlp": "200-80", "user_in_head": True}
