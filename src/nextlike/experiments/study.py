"""The study file: Optuna's SQLite storage, holding searches on one data set only."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

import optuna
from optuna.storages import BaseStorage, InMemoryStorage, RDBStorage
from sqlalchemy.exc import DatabaseError

from nextlike.errors import NextlikeError
from nextlike.options import FilePath
from nextlike.sources.paths import expand_path
from nextlike.version import __version__

RANDOM_TRIALS = 6  # before the sampler goes by the results
UNPRUNED_TRIALS = 3
UNPRUNED_EPOCHS = 2
STUDY_TABLES = {"studies", "version_info"}  # the first that Optuna makes


@contextmanager
def open_study(path: FilePath | None, data_hash: str, name: str, seed: int) -> Iterator[optuna.Study]:
    """Open or create a study, and keep Optuna's own logging quiet while it is open.

    Args:
        path: The study file, or None to keep the study in memory.
        data_hash: Identifies the data. A file with a study of other data is refused.
        name: Identifies the search. One file may hold several searches on the same data.
        seed: The sampler's seed.
    """
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        with _open_storage(path) as storage:
            # Another version hashes the same data differently, so its searches stay in the file, unused.
            names = [each for each in optuna.get_all_study_names(storage) if each.startswith(f"{__version__}/")]
            prefix = f"{__version__}/{data_hash}/"
            if not all(each.startswith(prefix) for each in names):
                raise NextlikeError(
                    f"{path} holds a study of other data, or of this data read or split in another way. "
                    "Choose another --output, or delete the file."
                )
            pruner = optuna.pruners.MedianPruner(n_startup_trials=UNPRUNED_TRIALS, n_warmup_steps=UNPRUNED_EPOCHS)
            study = optuna.create_study(
                storage=storage,
                pruner=pruner,
                study_name=prefix + name,
                direction="maximize",
                load_if_exists=True,
            )
            # With its first seed, a resumed study would draw its first trials again.
            seed = (seed + len(study.trials)) % 2**32
            study.sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
            yield study
    finally:
        optuna.logging.set_verbosity(verbosity)


@contextmanager
def _open_storage(path: FilePath | None) -> Iterator[BaseStorage]:
    if path is None:
        yield InMemoryStorage()
        return
    try:
        _refuse_other_database(path)
        # A connection of our own, since a URL would read ? and % in the file's name.
        storage = RDBStorage("sqlite:///study", engine_kwargs={"creator": lambda: sqlite3.connect(expand_path(path))})
    except (DatabaseError, sqlite3.Error) as error:
        reason = getattr(error, "orig", error)
        raise NextlikeError(f"Cannot open {path} as a study: {reason}. Choose another --output.") from error
    try:
        yield storage
    finally:
        storage.engine.dispose()


def _refuse_other_database(path: FilePath) -> None:
    """Refuse a database that is not a study, since Optuna would add its tables to it."""
    with closing(sqlite3.connect(expand_path(path))) as connection:
        tables = {name for (name,) in connection.execute("select name from sqlite_master where type = 'table'")}
    if tables and not tables >= STUDY_TABLES:
        raise NextlikeError(f"{path} is a database that holds no study. Choose another --output.")
