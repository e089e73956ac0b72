"""The registry of sources, and the one function that reads any of them as a table of text."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from nextlike.errors import NextlikeError
from nextlike.parsing.table import NoRows, Table
from nextlike.sources import files, frames, tables
from nextlike.sources.base import RaggedLines, ReadHints, SourceReader
from nextlike.sources.pieces import column_or_blank

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Any  # Any: whatever else a reader recognises

# The first reader that recognises a source reads it. Any string can be a file's name, so files come last.
SOURCES: list[SourceReader] = [
    tables.TableReader(),
    frames.FrameReader(),
    files.FileReader(),
]


@dataclass(frozen=True)
class Query:
    """A source, and the query that gives its rows."""

    source: Source
    sql: str


def with_sql(source: Source, sql: str | None) -> Source:
    """The source that a command's data and its option `sql` make together."""
    if sql is None:
        return source
    if not isinstance(sql, str) or not sql.strip():
        raise NextlikeError(f"--sql takes a query, such as 'select * from orders', not {sql!r}.")
    if source is None:
        raise NextlikeError("--sql needs data to run on. Name the files or the database too.")
    return Query(source, sql)


def read_pieces(
    source: Source, *, encoding: str | None = None, known_names: Collection[str] = (), lines: RaggedLines = "never"
) -> Iterator[Table]:
    """Read every cell of a source as trimmed text. A small source is one piece, and a large one several.

    Each piece has all the columns of the pieces before it, and no note is on two pieces.

    Args:
        source: A path, a data frame, or anything else that a reader in `SOURCES` recognises.
        encoding: The encoding of a text file. By default it is detected.
        known_names: Column names that mark a row as the header, whatever their case and punctuation.
        lines: When to read a text file with no header as a list of ids on each line, and not as a table.

    Raises:
        NoRows: The source has no rows.
        NextlikeError: It cannot be read.

    Example:
        rows = sum(len(piece) for piece in read_pieces("ratings.csv"))
    """
    sql = None
    if isinstance(source, Query):
        source, sql = source.source, source.sql
    if isinstance(source, list | tuple) and not source:
        raise NoRows("the list")
    # A Series is no source where a list of ids could be meant, but here it can only be a table of one column.
    reader = find_reader(source) or frames.FrameReader()
    if sql is not None and not reader.runs_sql:
        raise NextlikeError("--sql runs only on a database.")
    hints = ReadHints(encoding=encoding, known_names=known_names, sql=sql, lines=lines)
    names: dict[str, None] = {}
    for piece in reader.read(source, hints):
        names |= dict.fromkeys(piece.columns)
        yield replace(piece, columns={name: column_or_blank(piece, name) for name in names})


def find_reader(source: object) -> SourceReader | None:
    """The first reader in `SOURCES` that recognises `source`, if any does."""
    return next((reader for reader in SOURCES if reader.recognises(source)), None)


def is_source(value: object) -> bool:
    """Whether `value` is something to read a table from, and not a list of ids, say. Every string is."""
    return find_reader(value) is not None


def is_source_object(value: object) -> bool:
    """`is_source` for an argument in which a string is an id, and not a file's name."""
    return not isinstance(value, str) and is_source(value)


def describe_source(source: object) -> str | None:
    """The source as it is typed on a command line, or None for one that cannot be, such as a frame."""
    reader = find_reader(source)
    return reader.describe(source) if reader else None


def list_source_files(source: object) -> list[Path]:
    """The local files that reading `source` would open."""
    reader = find_reader(source)
    return reader.list_files(source) if reader else []
