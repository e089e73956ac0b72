"""Change a model file while others may be changing it too."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from nextlike.io.model_file import read_model
from nextlike.io.paths import expanded
from nextlike.recommender.fitted import Recommender, load
from nextlike.recommender.reserving import reserving


@contextmanager
def editing(path: str | os.PathLike[str], output: str | os.PathLike[str] | None = None) -> Iterator[Recommender]:
    """Load a model, and save it if the block changes it and succeeds. Others that edit the same file wait their turn.

    With `output`, the model goes there, changed or not.
    """
    target = path if output is None else output
    if not os.path.isfile(expanded(path)):  # noqa: PTH113  (Path.is_file raises on a name that is too long)
        read_model(path)  # refuses, with the model's message and not the lock's
    with reserving(target):
        model = load(path)
        yield model
        if model.changed or expanded(target).resolve() != expanded(path).resolve():
            model.save(target)
