"""What `--minutes` buys. It is planned from the data's shape and not from the clock, so that a plan repeats."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from nextlike.models.base import Model, Sizes

PLANNED_SHARE = 0.9  # of the time, on one core of a laptop. More cores are the margin for slower ones.
FIXED_SECONDS = 5.0
READING_SECONDS = 1e-5  # an event: reading, counting and saving
VALIDATING = 1.1


def upgrade_settings(kind: type[Model], settings: Any, sizes: Sizes, minutes: float, pinned: Collection[str]) -> Any:
    """The settings with as many of the model's upgrades as fit. None changes a `pinned` setting."""
    for upgrade in kind.upgrades(sizes):
        # More dropout is only for the larger model that it comes with.
        fixed = {*pinned, "dropout"} if upgrade.keys() & pinned else pinned
        larger = replace(settings, **{name: value for name, value in upgrade.items() if name not in fixed})
        if _seconds(kind, larger, sizes) > PLANNED_SHARE * 60 * minutes:
            break
        settings = larger
    return settings


def _seconds(kind: type[Model], settings: Any, sizes: Sizes) -> float:
    passes = settings.members * settings.epochs * (1 + settings.refit) * VALIDATING
    return FIXED_SECONDS + sizes.events * (READING_SECONDS + passes * kind.estimate_seconds_per_event(settings, sizes))
