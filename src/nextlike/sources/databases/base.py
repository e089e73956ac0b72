"""What a database must provide. To add one, subclass `Database` and list it in `registry.DATABASES`."""

import shlex
from abc import abstractmethod
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any

import pyarrow as pa

from nextlike.errors import NextlikeError
from nextlike.parsing.table import Table
from nextlike.sources.base import ReadHints, SourceReader
from nextlike.sources.formats.typed import read_arrow_pieces
from nextlike.urls import get_scheme, hide_password, parse_url

MARK = "Written by nextlike"  # the comment on a table that was made for results
ONLY_QUERIES = "--sql takes one query that only reads, such as 'select * from orders'. Nothing was changed."

_MOST_NAMES_SHOWN = 12


class Database(SourceReader):
    """Reads a query or a table of one kind of database, and replaces a table with results."""

    runs_sql = True

    @abstractmethod
    def fetch(self, source: Any, sql: str | None) -> Generator[pa.Table]:
        """Yield the rows of the query, or else of the source's table, about a piece at a time and at least once."""

    @abstractmethod
    def check_connection(self, url: str) -> None:
        """Refuse a database that results cannot be written to."""

    @abstractmethod
    def replace_table(self, url: str, table: str, first: pa.RecordBatch, batches: Iterator[pa.RecordBatch]) -> None:
        """Make `batches` the table's only rows, in one transaction. `first` is the first of them."""

    def read(self, source: Any, hints: ReadHints) -> Iterator[Table]:
        name = self.describe(source)
        if hints.sql is not None and get_table(source) is not None:
            raise NextlikeError(f"{name} names a table, and --sql gives a query. Leave out one of them.")
        with closing(self.fetch(source, hints.sql)) as tables:
            yield from read_arrow_pieces(name, _join_last_two(tables))

    def describe(self, source: Any) -> str:
        return hide_password(str(source))


def _join_last_two(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """As with files, the last piece takes the remainder. A failure in a small source thus comes before any row."""
    held = [next(tables)]
    for table in tables:
        if len(held) == 2 or held[0].schema != table.schema:
            yield held.pop(0)
        held.append(table)
    if held[0].schema == held[-1].schema:
        held = [pa.concat_tables(held)]
    yield from held


def get_table(source: object) -> str | None:
    """The table that a URL names with `?table=NAME`."""
    if get_scheme(source) is None:
        return None
    return parse_url(str(source)).parameters.get("table") or None


def quote_name(name: str) -> str:
    """The name of a table or a column as a quoted identifier, in standard SQL."""
    if "\0" in name:  # it would end the statement
        raise NextlikeError(f"A database takes no name with a NUL character, as {name!r} has. Rename it.")
    escaped = name.replace('"', '""')
    return f'"{escaped}"'


def choose_table(name: str, asked: str | None, tables: Sequence[str]) -> str:
    """The database's only table, if none was asked for. Otherwise refuse, and list the tables that there are."""
    if asked is None and len(tables) == 1:
        return tables[0]
    if not tables:
        raise NextlikeError(f"The database of {name} has no tables. Check the URL.")
    if asked is not None:
        raise NextlikeError(f"There is no table {asked!r} in {name}. It has {_list_names(tables)}.")
    raise NextlikeError(
        f"{name} has the tables {_list_names(tables)}. Give a query with --sql, or name one: {suggest_table(name)}"
    )


def suggest_table(url: str) -> str:
    """The URL with a place for a table's name, quoted for a shell."""
    shown = hide_password(url)
    separator = "&" if "?" in shown else "?"
    return shlex.quote(f"{shown}{separator}table=NAME")


def check_same_columns(url: str, existing: Sequence[str], written: Sequence[str]) -> None:
    """Refuse to replace somebody else's table that was not made for these results. A mistyped `-o` destroys nothing."""
    missing = [name for name in written if name not in existing]
    if missing:
        raise NextlikeError(
            f"{hide_password(url)} holds other data, which the results would destroy: it has no column "
            f"{_list_names(missing)}. Name another table, or drop this one first."
        )


def _list_names(names: Iterable[str]) -> str:
    listed = list(names)
    more = len(listed) - _MOST_NAMES_SHOWN
    return ", ".join(listed[:_MOST_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
