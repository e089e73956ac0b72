"""What each user takes next, and how likely they are to like it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nextlike.errors import NextlikeError
from nextlike.version import __version__ as __version__

if TYPE_CHECKING:
    from nextlike.api.callbacks import Callback, Epoch, RunInfo
    from nextlike.api.editing import editing
    from nextlike.api.recommender import Recommender, load
    from nextlike.api.summary import Evaluation
    from nextlike.experiments.backtest_result import Backtest
    from nextlike.experiments.commands import backtest, compare, tune
    from nextlike.experiments.comparison import Comparison
    from nextlike.experiments.fitting import fit
    from nextlike.experiments.tuning import Tuning
    from nextlike.export.vectors import Vectors
    from nextlike.models.registry import register_model

__all__ = [
    "Backtest",
    "Callback",
    "Comparison",
    "Epoch",
    "Evaluation",
    "NextlikeError",
    "Recommender",
    "RunInfo",
    "Tuning",
    "Vectors",
    "backtest",
    "compare",
    "editing",
    "fit",
    "load",
    "register_model",
    "tune",
]

# Imported on first use, so that `nextlike --help` does not wait for torch.
_HOMES = {
    "Backtest": "experiments.backtest_result",
    "Callback": "api.callbacks",
    "Epoch": "api.callbacks",
    "RunInfo": "api.callbacks",
    "Comparison": "experiments.comparison",
    "Evaluation": "api.summary",
    "Recommender": "api.recommender",
    "Tuning": "experiments.tuning",
    "Vectors": "export.vectors",
    "backtest": "experiments.commands",
    "compare": "experiments.commands",
    "editing": "api.editing",
    "fit": "experiments.fitting",
    "load": "api.recommender",
    "register_model": "models.registry",
    "tune": "experiments.commands",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nextlike' has no attribute {name!r}")
    return getattr(import_module(f"nextlike.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
