"""Which settings `tune` varies, and how far from their defaults for the data."""

from collections.abc import Collection

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from nextlike.api.plan import Plan
from nextlike.models import get_model_class
from nextlike.models.base import LIKE, NEXT
from nextlike.settings import get_type, list_settings

# A setting goes from its default divided by this to its default times this.
FACTORS = {"rate": 4, "decay": 10, "alpha": 4, "temperature": 2, "width": 2, "hidden": 2, "batch": 2, "window": 2}
RANGES = {"dropout": (0, 0.6), "id_dropout": (0, 0.3), "layers": (1, 3)}


def search_space(plan: Plan, pinned: Collection[str]) -> dict[str, BaseDistribution]:
    """It holds the defaults. No task is ever switched off, or the trials' figures could not be compared."""
    settings, space = plan.settings, dict[str, BaseDistribution]()
    learns = get_model_class(plan.model).learnable(settings, plan.problem.sizes)
    idle = {
        "alpha": learns != {NEXT, LIKE},
        "temperature": NEXT not in learns or getattr(settings, "scoring", "") == "dot",
    }
    for declaration in list_settings(type(settings)):
        name, default = declaration.name, getattr(settings, declaration.name)
        least, most = declaration.metadata["range"]
        if name in pinned or idle.get(name):
            continue
        if name in RANGES:
            low, high = min(RANGES[name][0], default), max(RANGES[name][1], default)
            space[name] = (
                IntDistribution(int(low), int(high)) if get_type(declaration) is int else FloatDistribution(low, high)
            )
        elif name in FACTORS and default:
            low, high = max(default / FACTORS[name], least), min(default * FACTORS[name], most)
            sizes = CategoricalDistribution(sorted({int(low), default, int(high)}))
            space[name] = sizes if get_type(declaration) is int else FloatDistribution(low, high, log=True)
    return space
