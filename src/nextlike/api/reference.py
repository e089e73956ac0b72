"""The models and their settings as tables, made from their declarations."""

import pandas as pd

from nextlike.data.fields import Layout
from nextlike.errors import NextlikeError
from nextlike.models.base import Sizes
from nextlike.models.registry import get_model_class, list_model_names
from nextlike.settings import describe_allowed, list_settings
from nextlike.sources.console import note

# Data of many shapes, to find which defaults follow it.
SHAPES = [
    Sizes(events, ids, ids, steps, True, repeats, repeats, features, Layout(), Layout(), Layout())
    for events in (600, 100_000, 10_000_000)
    for ids in (40, 20_000)
    for steps, repeats, features in ((8, False, Layout()), (300, True, Layout((1,), 10)))
]


def model_table() -> pd.DataFrame:
    """List the models. One whose package is broken is left out, with a note."""
    rows = []
    for name in list_model_names():
        try:
            model_class = get_model_class(name)
        except NextlikeError as error:
            note([str(error)])
            continue
        tasks = " and ".join(sorted(model_class.tasks, reverse=True))
        rows.append((name, tasks, "logs" if model_class.reads_history else "tables and logs"))
    return pd.DataFrame(rows, columns=["model", "predicts", "learns from"])


def settings_table(name: str) -> pd.DataFrame:
    kind, rows = get_model_class(name), []
    for each in list_settings(kind.Settings):
        defaults = {kind.choose_defaults(shape).get(each.name, each.default) for shape in SHAPES}
        default = str(defaults.pop()).lower() if len(defaults) == 1 else "by the data"
        rows.append((each.name, default, describe_allowed(each), each.metadata["meaning"]))
    return pd.DataFrame(rows, columns=["setting", "default", "takes", "meaning"])
