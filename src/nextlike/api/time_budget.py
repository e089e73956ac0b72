"""What `--minutes` buys. It is planned from the data's shape and not from the clock, so that a plan repeats."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from nextlike.specs.base import ModelSpec, Sizes

PLANNED_SHARE = 0.9  # of the time, on one core of a laptop. More cores are the margin for slower ones.
FIXED_SECONDS = 5.0
READING_SECONDS = 1e-5  # for each event: reading, counting and saving
VALIDATION_OVERHEAD = 1.1


def upgrade_settings(
    model_class: type[ModelSpec], settings: Any, sizes: Sizes, minutes: float, pinned: Collection[str]
) -> Any:
    """Apply as many of the model's upgrades as fit in `minutes`. The `pinned` settings stay as they are."""
    for upgrade in model_class.upgrades(sizes):
        # More dropout is only for the larger model that it comes with.
        fixed = {*pinned, "dropout"} if upgrade.keys() & pinned else pinned
        larger = replace(settings, **{name: value for name, value in upgrade.items() if name not in fixed})
        if _estimate_seconds(model_class, larger, sizes) > PLANNED_SHARE * 60 * minutes:
            break
        settings = larger
    return settings


def _estimate_seconds(model_class: type[ModelSpec], settings: Any, sizes: Sizes) -> float:
    passes = settings.members * settings.epochs * (1 + settings.refit) * VALIDATION_OVERHEAD
    training_seconds = passes * model_class.estimate_seconds_per_event(settings, sizes)
    return FIXED_SECONDS + sizes.events * (READING_SECONDS + training_seconds)
