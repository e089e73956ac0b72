"""SQLite, through Python's own driver."""

import os
import sqlite3
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import types

from nextlike.errors import NextlikeError
from nextlike.sources import pieces
from nextlike.sources.databases.base import (
    MARK,
    ONLY_QUERIES,
    Database,
    check_same_columns,
    choose_table,
    get_table,
    quote_name,
)
from nextlike.sources.formats.spelling import format_values, objects_as_text
from nextlike.sources.paths import expand_path
from nextlike.urls import get_scheme, parse_url

_SUFFIXES = (".db", ".sqlite", ".sqlite3")
_SIGNATURE = b"SQLite format 3\0"
_LOCK_SECONDS = 60
_FETCH_ROWS = 2**14  # Python's objects take many times the room of Arrow's
_STEPS_BETWEEN_SIGNALS = 1_000_000
_LIST_TABLES = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' ORDER BY 1"


class Sqlite(Database):
    """A `sqlite:///` URL, or the path of a database whose name ends in `.db`, `.sqlite` or `.sqlite3`."""

    def recognises(self, source: object) -> bool:
        scheme = get_scheme(source)
        if scheme is not None:
            return scheme.partition("+")[0] == "sqlite"
        is_named_so = isinstance(source, str | os.PathLike) and os.fspath(source).lower().endswith(_SUFFIXES)
        return is_named_so and _starts_as_database(_get_path(source))

    def list_files(self, source: Any) -> list[Path]:
        return [_get_path(source)]

    def fetch(self, source: Any, sql: str | None) -> Generator[pa.Table]:
        path = _get_path(source)
        if not os.path.isfile(path):  # noqa: PTH113  (Path raises in a folder that cannot be searched)
            raise NextlikeError(
                f"There is no database file {path}. Write sqlite:///relative/path or sqlite:////absolute/path."
            )
        name = self.describe(source)
        address = f"{path.absolute().as_uri()}?mode=ro"
        with _explain_errors(name, "read"), closing(_connect(address)) as connection:
            url = name if get_scheme(source) else f"sqlite:///{name}"
            query = sql or f"SELECT * FROM {quote_name(_find_table(connection, url, get_table(source)))}"
            connection.set_authorizer(_deny_attaching)
            connection.set_progress_handler(lambda: None, _STEPS_BETWEEN_SIGNALS)  # so that Ctrl-C stops a long query
            cursor = connection.execute(query)
            if cursor.description is None:
                raise NextlikeError(ONLY_QUERIES)
            yield from _fetch_pieces(cursor)

    def check_connection(self, url: str) -> None:
        path = _get_path(url)
        if not path.parent.is_dir():
            raise NextlikeError(f"Cannot write {url}: there is no folder {path.parent}. Create it first.")

    def replace_table(self, url: str, table: str, first: pa.RecordBatch, batches: Iterator[pa.RecordBatch]) -> None:
        target = f"output.{quote_name(table)}"
        names = ", ".join(map(quote_name, first.column_names))
        columns = ", ".join(f"{quote_name(field.name)} {_name_type(field.type)}" for field in first.schema)
        blanks = ", ".join("?" * first.num_columns)
        # The rows wait in a temporary database. So the file is locked only briefly, and can be read meanwhile.
        with _explain_errors(url, "write"), closing(_connect("")) as connection:
            connection.execute(f"CREATE TABLE staged ({columns})")
            connection.execute("BEGIN")
            for batch in batches:
                rows = zip(*map(_convert_to_python, batch.columns), strict=True)
                connection.executemany(f"INSERT INTO staged VALUES ({blanks})", rows)
            connection.execute("COMMIT")
            connection.execute("ATTACH ? AS output", [_get_path(url).absolute().as_uri()])
            connection.execute("BEGIN IMMEDIATE")
            if _keeps_table(connection, url, table, first):
                connection.execute(f"DELETE FROM {target}")
            else:
                connection.execute(f"DROP TABLE IF EXISTS {target}")
                connection.execute(f"CREATE TABLE {target} (/* {MARK} */ {columns})")
            connection.execute(f"INSERT INTO {target} ({names}) SELECT * FROM main.staged")
            connection.execute("COMMIT")


def _get_path(source: Any) -> Path:
    """As in SQLAlchemy, three slashes start a relative path, and four an absolute one."""
    if get_scheme(source) is None:
        return expand_path(source)
    location = source.partition("://")[2]
    if parse_url(source).parameters:
        location = location.partition("?")[0]
    return expand_path(location.removeprefix("/"))


def _starts_as_database(path: Path) -> bool:
    try:
        if not path.is_file():  # reading a pipe would use it up
            return False
        with path.open("rb") as file:
            return file.read(len(_SIGNATURE)) == _SIGNATURE
    except (OSError, ValueError):
        return False


def _connect(address: str) -> sqlite3.Connection:
    return sqlite3.connect(address, uri=True, timeout=_LOCK_SECONDS, isolation_level=None, check_same_thread=False)


def _deny_attaching(action: int, *_: object) -> int:
    """A read-only connection would still let ATTACH and VACUUM INTO write other files."""
    return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_ATTACH else sqlite3.SQLITE_OK


@contextmanager
def _explain_errors(name: str, verb: str) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, UnicodeError) as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_INTERRUPT:
            raise KeyboardInterrupt from None
        raise NextlikeError(f"Cannot {verb} {name}: {str(error).rstrip('.')}.") from None


def _find_table(connection: sqlite3.Connection, name: str, asked: str | None) -> str:
    tables = [table for (table,) in connection.execute(_LIST_TABLES)]
    if asked is not None and asked.lower() in map(str.lower, tables):
        return asked
    return choose_table(name, asked, tables)


def _fetch_pieces(cursor: sqlite3.Cursor) -> Iterator[pa.Table]:
    names = [description[0] for description in cursor.description]
    piece_rows = pieces.piece_rows(len(names))
    chunks: list[list[pa.Array]] = [[] for _ in names]
    held_rows = 0
    for rows in iter(lambda: cursor.fetchmany(min(_FETCH_ROWS, piece_rows)), []):
        if held_rows >= piece_rows:
            yield pa.table(list(map(_join_chunks, chunks)), names=names)
            chunks = [[] for _ in names]
            held_rows = 0
        for column, values in zip(chunks, zip(*rows, strict=True), strict=True):
            column.append(_convert_to_arrow(values))
        held_rows += len(rows)
    yield pa.table(list(map(_join_chunks, chunks)), names=names)


def _convert_to_arrow(values: Sequence[object]) -> pa.Array:
    """In SQLite a value has a type, and a column has none."""
    try:
        return pa.array(values)
    except pa.ArrowException:  # numbers beside text, or an integer that a float would round
        return objects_as_text(values)


def _join_chunks(chunks: list[pa.Array]) -> pa.ChunkedArray:
    kinds = {chunk.type for chunk in chunks} - {pa.null()}
    if len(kinds) > 1:
        return pa.chunked_array(map(format_values, chunks))
    kind = kinds.pop() if kinds else pa.null()
    return pa.chunked_array([chunk.cast(kind) for chunk in chunks], kind)


def _keeps_table(connection: sqlite3.Connection, url: str, table: str, first: pa.RecordBatch) -> bool:
    """Whether the table is there and fits the results. Then only its rows are replaced, and its indexes stay."""
    existing = dict(connection.execute("SELECT name, type FROM pragma_table_info(?, 'output')", [table]))
    if not existing:
        return False
    find_definition = "SELECT sql FROM output.sqlite_master WHERE name = ? COLLATE NOCASE AND type <> 'trigger'"
    [(definition,)] = connection.execute(find_definition, [table])
    if f"(/* {MARK} */" not in definition:
        check_same_columns(url, list(existing), first.column_names)
        return True
    if not len(first):  # so its types say nothing
        return list(existing) == first.column_names
    return existing == {field.name: _name_type(field.type) for field in first.schema}


def _name_type(kind: pa.DataType) -> str:
    if types.is_floating(kind):
        return "REAL"
    is_integer = types.is_integer(kind) and not types.is_uint64(kind)  # SQLite would round the largest
    return "INTEGER" if is_integer or types.is_boolean(kind) else "TEXT"


def _convert_to_python(column: pa.Array) -> list[Any]:
    if types.is_float32(column.type):
        return format_values(column).cast(pa.float64()).to_pylist()  # or 0.8123 would become 0.8123000264167786
    return (format_values(column) if _name_type(column.type) == "TEXT" else column).to_pylist()
