"""What each user takes next, and how likely they are to like it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nextlike.errors import NextlikeError

if TYPE_CHECKING:
    from nextlike.recommender.fitted import Recommender, load
    from nextlike.recommender.fitting import fit
    from nextlike.recommender.summary import Evaluation

__all__ = ["Evaluation", "NextlikeError", "Recommender", "fit", "load"]

# Imported on first use, so that `nextlike --help` does not wait for torch.
_HOMES = {
    "Evaluation": "recommender.summary",
    "Recommender": "recommender.fitted",
    "fit": "recommender.fitting",
    "load": "recommender.fitted",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nextlike' has no attribute {name!r}")
    return getattr(import_module(f"nextlike.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
