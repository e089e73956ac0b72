"""Find a model's class by its name, and register classes from outside."""

from typing import cast

from nextlike.models.base import Model
from nextlike.models.built_in import MODELS
from nextlike.specs.registry import add_model, get_model_spec


def register_model(name: str, model_class: type[Model]) -> None:
    """Let `fit`, `load`, `compare` and `tune` use a model class of your own, in this process.

    A model file stores only the name, so register the class again before you load one. For the command line, list
    the class as an entry point of the group "nextlike.models" instead.

    Args:
        name: What `model=` calls it: lower-case letters, digits, "-" and "_". It replaces an earlier registration
            or entry point of that name, but never a built-in model.
        model_class: A subclass of `NextItemModel`, `ClickModel`, `FieldModel` or `Model` from `nextlike.models`.

    Example:
        nextlike.register_model("mine", MyModel)
        model = nextlike.fit("ratings.csv", model="mine")
    """
    add_model(name, model_class)


def get_model_class(name: str) -> type[Model]:
    """Return the class of the model called `name`. Of the installed packages, only the one that has it is imported."""
    if name in MODELS:
        return MODELS[name]
    return cast(type[Model], get_model_spec(name))  # a model from outside is its own spec
