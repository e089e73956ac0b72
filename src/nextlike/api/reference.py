"""The models and their settings as tables, made from their declarations."""

import pandas as pd

from nextlike.data.fields import Layout
from nextlike.models import MODELS, model_named
from nextlike.models.base import Sizes
from nextlike.settings import allowed, declared

# Data of many shapes, to find which defaults follow it.
SHAPES = [
    Sizes(events, ids, ids, steps, True, repeats, repeats, features, Layout(), Layout(), Layout())
    for events in (600, 100_000, 10_000_000)
    for ids in (40, 20_000)
    for steps, repeats, features in ((8, False, Layout()), (300, True, Layout((1,), 10)))
]


def model_table() -> pd.DataFrame:
    rows = [
        (name, " and ".join(sorted(kind.tasks, reverse=True)), "logs" if kind.reads_history else "tables and logs")
        for name, kind in MODELS.items()
    ]
    return pd.DataFrame(rows, columns=["model", "predicts", "learns from"])


def settings_table(name: str) -> pd.DataFrame:
    kind, rows = model_named(name), []
    for each in declared(kind.Settings):
        defaults = {kind.suited_to(shape).get(each.name, each.default) for shape in SHAPES}
        default = str(defaults.pop()).lower() if len(defaults) == 1 else "by the data"
        rows.append((each.name, default, allowed(each), each.metadata["meaning"]))
    return pd.DataFrame(rows, columns=["setting", "default", "takes", "meaning"])
