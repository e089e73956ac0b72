"""The registry of databases, and writing results to a table of any of them."""

from collections.abc import Iterator
from itertools import chain

import pyarrow as pa

from nextlike.errors import NextlikeError
from nextlike.sources.databases.base import Database, get_table, suggest_table
from nextlike.sources.databases.postgres import Postgres
from nextlike.sources.databases.sqlite import Sqlite
from nextlike.urls import get_scheme

DATABASES: list[Database] = [Postgres(), Sqlite()]


def is_database_url(value: object) -> bool:
    return get_scheme(value) is not None and any(database.recognises(value) for database in DATABASES)


def check_table_writable(url: str) -> None:
    """Refuse, before any work is done, a URL that names no table or cannot be reached."""
    database, _ = _find_table(url)
    database.check_connection(url)


def write_table(batches: Iterator[pa.RecordBatch], url: str) -> None:
    """Replace the rows of the table that `url` names, whole or not at all."""
    database, table = _find_table(url)
    first = next(batches)
    database.replace_table(url, table, first, chain([first], batches))


def _find_table(url: str) -> tuple[Database, str]:
    table = get_table(url)
    if table is None:
        raise NextlikeError(f"Name the table to write: {suggest_table(url)}")
    database = next(candidate for candidate in DATABASES if candidate.recognises(url))
    return database, table
