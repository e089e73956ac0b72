"""Find a model's spec by its name: built in, registered by a call, or offered by an installed package."""

import inspect
import re
from importlib.metadata import entry_points

from nextlike.errors import NextlikeError
from nextlike.settings import check_declarations
from nextlike.specs.base import LIKE, NEXT, ModelSpec
from nextlike.specs.built_in import SPECS

ENTRY_POINT_GROUP = "nextlike.models"
_BASELINE_NAMES = ("recently-popular", "buy-again", "bias", "base-rate", "always-like")  # rows of the same tables
_VALID_NAME = re.compile(r"[a-z0-9][a-z0-9_-]*")  # it goes into file names, and into compare's NAME:setting=value

_registered: dict[str, type[ModelSpec]] = {}


class UnknownModelError(NextlikeError):
    """No model has this name."""


def add_model(name: str, model_class: type[ModelSpec]) -> None:
    """Check a model from outside, and keep it under `name`."""
    _check_model(name, model_class)
    _registered[name] = model_class


def get_model_spec(name: str) -> type[ModelSpec]:
    """Return a built-in model's spec, or another's whole class. Only the package that has it is imported."""
    if name in SPECS:
        return SPECS[name]
    if name in _registered:
        return _registered[name]
    return _load_entry_point(name)


def list_model_names() -> list[str]:
    """Return the built-in models' names, then the others', without importing any package."""
    others = _registered.keys() | entry_points(group=ENTRY_POINT_GROUP).names
    return [*SPECS, *sorted(others - SPECS.keys())]


def _load_entry_point(name: str) -> type[ModelSpec]:
    found = entry_points(group=ENTRY_POINT_GROUP, name=name)
    targets = sorted({entry_point.value for entry_point in found})
    if not targets:
        raise UnknownModelError(f"There is no model {name!r}. Choose one of: {', '.join(list_model_names())}.")
    if len(targets) > 1:
        raise NextlikeError(
            f"Several installed packages offer a model {name!r}: {' and '.join(targets)}. Uninstall all but one."
        )
    try:
        model_class = found[name].load()
    except (Exception, SystemExit) as error:  # importing runs the package's own code, which may raise anything
        raise NextlikeError(
            f"The model {name!r} cannot be imported from {targets[0]} ({type(error).__name__}: {error}). "
            "Repair or reinstall its package."
        ) from error
    _check_model(name, model_class)
    return model_class


def _check_model(name: object, model_class: object) -> None:
    if not isinstance(name, str) or not _VALID_NAME.fullmatch(name):
        raise NextlikeError(f"{name!r} cannot name a model. Use lower-case letters, digits, '-' and '_'.")
    if name in SPECS or name in _BASELINE_NAMES:
        raise NextlikeError(f"{name!r} is a built-in model. Give yours another name.")
    if not (inspect.isclass(model_class) and issubclass(model_class, ModelSpec)):
        raise NextlikeError(
            f"The model {name!r} must be a class that extends NextItemModel, ClickModel, FieldModel or Model, "
            "from nextlike.models."
        )
    tasks = getattr(model_class, "tasks", None)
    has_valid_tasks = isinstance(tasks, frozenset) and tasks and tasks <= {NEXT, LIKE}
    if not has_valid_tasks or not hasattr(model_class, "reads_history"):
        raise NextlikeError(
            f"The model {name!r} must set `tasks` to a frozenset of NEXT, LIKE or both, and `reads_history` to a bool."
        )
    parent = next(base for base in model_class.__mro__[1:] if issubclass(base, ModelSpec))
    if not (inspect.isclass(model_class.Settings) and issubclass(model_class.Settings, parent.Settings)):
        raise NextlikeError(f"The Settings of the model {name!r} must extend {parent.__name__}.Settings.")
    check_declarations(model_class.Settings)
