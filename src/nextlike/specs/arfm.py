"""ARFM, as a model of rows and as a like head."""

from dataclasses import dataclass
from typing import Any

from nextlike.data.combinations import MOST_COMBINATIONS, list_combinations
from nextlike.data.fields import Layout
from nextlike.settings import setting
from nextlike.specs.base import Sizes, list_ensemble_upgrades
from nextlike.specs.fields import MANY_VALUES, FieldSpec, has_rare_values

FEWEST_COUNTED_COLUMNS = 3
MOST_COUNTED_EPOCHS = 10
MOST_COUNTED = 20_000_000  # rows times combinations; it bounds the counts' memory and their size in the file
WIDEST_GATE = 512  # a wider one has a narrow middle layer, or its weights would grow with the square of the columns


def _get_layouts(sizes: Sizes) -> tuple[Layout, ...]:
    return sizes.user_fields, sizes.item_fields, sizes.context


def _count_columns(sizes: Sizes) -> int:
    return (sizes.users > 1) + (sizes.items > 1) + len(sizes.context.slots)


def count_combinations(sizes: Sizes, limit: int) -> int:
    return len(list_combinations(_count_columns(sizes), limit))


def _choose_combinations(sizes: Sizes) -> int:
    """Counts pay where several columns have many values between them."""
    values = sizes.users + sizes.items + sizes.categories
    if values <= MANY_VALUES or _count_columns(sizes) < FEWEST_COUNTED_COLUMNS:
        return 0
    combinations = count_combinations(sizes, MOST_COMBINATIONS)
    return combinations if combinations * sizes.events <= MOST_COUNTED else 0


@dataclass(frozen=True)
class ArfmSettings:
    fm: bool = setting(True, "ARFM's factorization machine.")
    residual: bool = setting(True, "ARFM's residual connection from the input.")
    gate: bool = setting(True, "ARFM's sigmoid attention gate.")
    aging: str = setting(
        "learned", "ARFM's damping by user activity and item popularity.", choices=("learned", "fixed", "off")
    )


class ArfmSpec(FieldSpec):
    @dataclass(frozen=True)
    class Settings(ArfmSettings, FieldSpec.Settings):
        hidden_sigmoid: bool = setting(False, "A sigmoid on the output of the hidden layers.")
        scalar_parts: bool = setting(
            False, "The FM and the hidden layers give one number each, and reach the logit only through the gate."
        )
        combinations: int = setting(
            0,
            "The most combinations of columns whose counts of likes feed a second network.",
            maximum=MOST_COMBINATIONS,
            older=0,
        )

    @classmethod
    def choose_defaults(cls, sizes: Sizes) -> dict[str, Any]:
        combinations = _choose_combinations(sizes)
        defaults = super().choose_defaults(sizes)
        if not combinations:
            return defaults | {"crosses": has_rare_values(sizes)}
        # The counts do the job of the cross products, and learn it in fewer epochs.
        epochs = min(defaults["epochs"], MOST_COUNTED_EPOCHS)
        return defaults | {"combinations": combinations, "epochs": epochs, "patience": 2}

    @classmethod
    def upgrades(cls, sizes: Sizes) -> list[dict[str, Any]]:
        tokens = sum(layout.tokens for layout in _get_layouts(sizes))
        return list_ensemble_upgrades(rows=sizes.users + sizes.items + tokens)

    @classmethod
    def estimate_seconds_per_event(cls, settings: Settings, sizes: Sizes) -> float:
        columns = 2 + sum(len(layout.slots) for layout in _get_layouts(sizes))
        size = columns * settings.width
        products = size * (2 * settings.hidden + min(size, WIDEST_GATE)) / 8_000
        counts = count_combinations(sizes, settings.combinations) / 12
        return (2_500 / settings.batch + products + settings.crosses * (2 + columns) + counts) * 1e-6


class ArfmPaperSpec(ArfmSpec):
    @classmethod
    def choose_defaults(cls, sizes: Sizes) -> dict[str, Any]:
        network = {"hidden": 512, "layers": 3, "hidden_sigmoid": True, "scalar_parts": True, "aging": "fixed"}
        training = {"batch": 128, "epochs": 15, "rate": 1e-3}
        not_in_the_paper = {"dropout": 0.0, "crosses": False, "combinations": 0, "shrinkage": 0.0}
        return super().choose_defaults(sizes) | network | training | not_in_the_paper

    @classmethod
    def upgrades(cls, sizes: Sizes) -> list[dict[str, Any]]:
        return []
