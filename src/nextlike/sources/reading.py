"""The registry of sources, and the one function that reads any of them as a table of text."""

import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from nextlike.errors import NextlikeError
from nextlike.parsing.findings import format_list
from nextlike.parsing.table import Table
from nextlike.sources import files, frames, matrices, tables
from nextlike.sources.base import Merge, Part, RaggedLines, ReadHints, SourceReader
from nextlike.sources.databases.registry import DATABASES
from nextlike.sources.exports import concatenate, read_parts
from nextlike.sources.object_stores.reader import ObjectReader
from nextlike.sources.pieces import column_or_blank

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Any  # Any: whatever else a reader recognises

# The first reader that recognises a source reads it. Any string can be a file's name, so files come last.
SOURCES: list[SourceReader] = [
    tables.TableReader(),
    matrices.MatrixReader(),
    frames.DatasetReader(),
    frames.FrameReader(),
    files.StandardInputReader(),
    *DATABASES,
    ObjectReader(),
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
    source: Source,
    *,
    encoding: str | None = None,
    known_names: Collection[str] = (),
    lines: RaggedLines = "never",
    merge: Merge = concatenate,
) -> Iterator[Table]:
    """Read every cell of a source as trimmed text. A small source is one piece, and a large one several.

    Each piece has all the columns of the pieces before it, and no note is on two pieces.

    Args:
        source: A path, a data frame, or anything else that a reader in `SOURCES` recognises; a list of them; or
            a `Query`.
        encoding: The encoding of a text file. By default it is detected.
        known_names: Column names that mark a row as the header, whatever their case and punctuation.
        lines: When to read a text file with no header as a list of ids on each line, and not as a table.
        merge: Makes one table of several exports. By default every row is kept.

    Raises:
        NoRows: The source has no rows.
        NextlikeError: It cannot be read.

    Example:
        rows = sum(len(piece) for piece in read_pieces("ratings.csv"))
    """
    hints = ReadHints(encoding=encoding, known_names=known_names, lines=lines)
    names: dict[str, None] = {}
    for piece in _read(source, hints, merge):
        names |= dict.fromkeys(piece.columns)
        yield replace(piece, columns={name: column_or_blank(piece, name) for name in names})


def _read(source: Source, hints: ReadHints, merge: Merge) -> Iterator[Table]:
    if isinstance(source, Query):
        return _read_query(source, hints, merge)
    return read_parts(_name_source(source), _list_parts(source), hints, merge)


def _read_query(query: Query, hints: ReadHints, merge: Merge) -> Iterator[Table]:
    first, *others = split_sources(query.source) or [None]
    reader = find_reader(first)
    if reader and reader.runs_sql and not others:
        return reader.read(first, replace(hints, sql=query.sql))

    from nextlike.sources import queries  # other reads do not wait for DuckDB's import

    if isinstance(query.source, Mapping):
        named_parts = {str(name): _list_parts(source) for name, source in query.source.items()}
    else:
        named_parts = queries.name_tables(_list_parts(query.source))
    return queries.run_query(query.sql, named_parts, partial(read_parts, hints=hints, merge=merge))


def _list_parts(source: Source) -> list[Part]:
    sources = split_sources(source)
    parts = []
    for number, each in enumerate(sources, 1):
        # A Series is no source where a list of ids could be meant, but here it can only be a table of one column.
        reader = find_reader(each) or frames.FrameReader()
        own_parts = reader.list_parts(each)
        if len(sources) > 1 and reader.describe(each) is None:
            own_parts = [replace(part, name=f"table {number} of the list") for part in own_parts]
        parts += own_parts
    return parts


def _name_source(source: Source) -> str:
    described = describe_sources(source)
    return format_list(described, most=2) if described else "the list"


def split_sources(source: Source) -> list[Source]:
    """The sources in a list of them, or else just `source`."""
    if isinstance(source, list | tuple) and all(map(is_source, source)):
        return list(source)
    return [source]


def find_reader(source: object) -> SourceReader | None:
    """The first reader in `SOURCES` that recognises `source`, if any does."""
    return next((reader for reader in SOURCES if reader.recognises(source)), None)


def is_source(value: object) -> bool:
    """Whether `value` is something to read a table from, and not a list of ids, say. Every string is.

    So is a list of `Path` objects or of frames, but not a list of strings, which may be ids.
    """
    if isinstance(value, list | tuple):
        return bool(value) and all(isinstance(each, os.PathLike | pd.DataFrame) for each in value)
    return find_reader(value) is not None


def is_source_object(value: object) -> bool:
    """`is_source` for an argument in which a string is an id, and not a file's name."""
    return not isinstance(value, str) and is_source(value)


def describe_source(source: object) -> str | None:
    """The source as it is typed on a command line, or None for one that cannot be, such as a frame."""
    reader = find_reader(source)
    return reader.describe(source) if reader else None


def describe_sources(source: object) -> list[str] | None:
    """`describe_source` for what may be a list of sources: the arguments of a command, or None."""
    described = [describe_source(each) for each in split_sources(source)]
    return [text for text in described if text is not None] if described and None not in described else None


def list_source_files(source: object) -> list[Path]:
    """The local files that reading `source` would open."""
    sources = source.values() if isinstance(source, Mapping) else split_sources(source)
    readers = [(find_reader(each), each) for each in sources]
    return [file for reader, each in readers if reader for file in reader.list_files(each)]
