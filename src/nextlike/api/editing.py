"""Change a model file while others may be changing it too."""

from collections.abc import Iterator
from contextlib import contextmanager

from nextlike.api.recommender import Recommender, load
from nextlike.api.reserving import reserving
from nextlike.options import FilePath
from nextlike.sources.overwriting import FileKind, identify_file
from nextlike.sources.paths import identify_place
from nextlike.storage.locking import is_locked
from nextlike.storage.model_file import read_model


@contextmanager
def editing(path: FilePath, output: FilePath | None = None) -> Iterator[Recommender]:
    """Load a model, and save it if the block changes it and succeeds. Others that edit the same file wait their turn.

    Args:
        path: The model file.
        output: Save the model here instead, whether it has changed or not.

    Example:
        with nextlike.editing("movies.nextlike") as model:
            model.update("last-week.csv")
    """
    target = path if output is None else output
    if identify_file(path) != FileKind.MODEL and not is_locked(path):  # a first fit may be about to write it
        read_model(path)  # raises an error about reading it, which says more than one about writing it
    with reserving(target):
        model = load(path)
        yield model
        if model.changed or identify_place(target) != identify_place(path):
            model.save(target)
