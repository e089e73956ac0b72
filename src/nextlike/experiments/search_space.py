"""Which settings `tune` varies, and how far from their defaults for the data."""

from collections.abc import Collection
from dataclasses import Field
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from nextlike.api.plan import Plan
from nextlike.models import get_model_class
from nextlike.models.base import LIKE, NEXT
from nextlike.settings import get_type, list_settings

# These settings go from their default divided by the factor to their default times the factor.
FACTORS = {"rate": 4, "decay": 10, "alpha": 4, "temperature": 2, "width": 2, "hidden": 2, "batch": 2, "window": 2}
# These cover a fixed range, widened if the default is outside it.
RANGES: dict[str, tuple[float, float]] = {"dropout": (0, 0.6), "id_dropout": (0, 0.3), "layers": (1, 3)}


def make_search_space(plan: Plan, pinned: Collection[str]) -> dict[str, BaseDistribution]:
    """Return a distribution for each setting worth varying, except the `pinned` ones.

    The space holds the defaults. No task is ever switched off, or the trials' scores could not be compared.
    """
    left_out = {*pinned, *_find_unused_settings(plan)}
    space = {}
    for setting in list_settings(type(plan.settings)):
        default = getattr(plan.settings, setting.name)
        if setting.name in left_out:
            continue
        if setting.name in RANGES:
            space[setting.name] = _cover_range(setting, default)
        elif setting.name in FACTORS and default:
            space[setting.name] = _scale_default(setting, default)
    return space


def _find_unused_settings(plan: Plan) -> list[str]:
    """Return the settings that have no effect on the tasks that the model learns here."""
    tasks = get_model_class(plan.model).learnable(plan.settings, plan.problem.sizes)
    unused = []
    if tasks != {NEXT, LIKE}:
        unused.append("alpha")
    if NEXT not in tasks or getattr(plan.settings, "scoring", "") == "dot":
        unused.append("temperature")
    return unused


def _cover_range(setting: Field[Any], default: float) -> BaseDistribution:
    low, high = RANGES[setting.name]
    low = min(low, default)
    high = max(high, default)
    return IntDistribution(int(low), int(high)) if get_type(setting) is int else FloatDistribution(low, high)


def _scale_default(setting: Field[Any], default: float) -> BaseDistribution:
    minimum, maximum = setting.metadata["range"]
    low = max(default / FACTORS[setting.name], minimum)
    high = min(default * FACTORS[setting.name], maximum)
    if get_type(setting) is int:
        return CategoricalDistribution(sorted({int(low), default, int(high)}))
    return FloatDistribution(low, high, log=True)
