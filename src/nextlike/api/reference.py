"""The models and their settings as tables, made from their declarations."""

from typing import Any

import pandas as pd

from nextlike.data.fields import Layout
from nextlike.errors import NextlikeError
from nextlike.settings import describe_allowed, list_settings
from nextlike.sources.console import note
from nextlike.specs.base import Sizes
from nextlike.specs.registry import get_model_spec, list_model_names


def _list_example_sizes() -> list[Sizes]:
    """Data sets of many shapes, to find which defaults depend on the data."""
    plain = {"typical_steps": 8, "ordered": False, "repeats": False, "item_fields": Layout()}
    rich = {"typical_steps": 300, "ordered": True, "repeats": True, "item_fields": Layout((1,), 10)}
    shapes: list[dict[str, Any]] = [plain, rich]
    return [
        Sizes(
            events=events,
            users=ids,
            items=ids,
            has_like=True,
            user_fields=Layout(),
            context=Layout(),
            details=Layout(),
            **shape,
        )
        for events in (600, 100_000, 10_000_000)
        for ids in (40, 20_000)
        for shape in shapes
    ]


def model_table() -> pd.DataFrame:
    """List the models. One whose package is broken is left out, with a note."""
    rows = []
    for name in list_model_names():
        try:
            spec = get_model_spec(name)
        except NextlikeError as error:
            note([str(error)])
            continue
        tasks = " and ".join(sorted(spec.tasks, reverse=True))
        rows.append((name, tasks, "logs" if spec.reads_history else "tables and logs"))
    return pd.DataFrame(rows, columns=["model", "predicts", "learns from"])


def settings_table(name: str) -> pd.DataFrame:
    """List a model's settings, with their defaults and ranges."""
    spec = get_model_spec(name)
    chosen = [spec.choose_defaults(sizes) for sizes in _list_example_sizes()]
    rows = []
    for setting in list_settings(spec.Settings):
        defaults = {each.get(setting.name, setting.default) for each in chosen}
        default = str(defaults.pop()).lower() if len(defaults) == 1 else "by the data"
        rows.append((setting.name, default, describe_allowed(setting), setting.metadata["meaning"]))
    return pd.DataFrame(rows, columns=["setting", "default", "takes", "meaning"])
