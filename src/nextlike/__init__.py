"""What each user takes next, and how likely they are to like it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nextlike.errors import NextlikeError

if TYPE_CHECKING:
    from nextlike.experiments.comparing import compare
    from nextlike.experiments.comparison import Comparison
    from nextlike.experiments.fitting import fit
    from nextlike.experiments.tuning import Tuning, tune
    from nextlike.recommender.editing import editing
    from nextlike.recommender.fitted import Recommender, load
    from nextlike.recommender.summary import Evaluation

__all__ = [
    "Comparison",
    "Evaluation",
    "NextlikeError",
    "Recommender",
    "Tuning",
    "compare",
    "editing",
    "fit",
    "load",
    "tune",
]

# Imported on first use, so that `nextlike --help` does not wait for torch.
_HOMES = {
    "Comparison": "experiments.comparison",
    "Evaluation": "recommender.summary",
    "Recommender": "recommender.fitted",
    "Tuning": "experiments.tuning",
    "compare": "experiments.comparing",
    "editing": "recommender.editing",
    "fit": "experiments.fitting",
    "load": "recommender.fitted",
    "tune": "experiments.tuning",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nextlike' has no attribute {name!r}")
    return getattr(import_module(f"nextlike.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
