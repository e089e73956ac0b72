"""PostgreSQL, through psycopg. Rows travel by COPY, as CSV, which Arrow parses and writes."""

from __future__ import annotations

import re
import selectors
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from pyarrow import csv

from nextlike.errors import NextlikeError
from nextlike.parsing.table import TEXT
from nextlike.sources import pieces
from nextlike.sources.databases import postgres_types
from nextlike.sources.databases.base import (
    MARK,
    ONLY_QUERIES,
    Database,
    check_same_columns,
    choose_table,
    get_table,
    quote_name,
)
from nextlike.sources.databases.postgres_connection import connect, explain_errors, is_postgres_url
from nextlike.sources.formats.spelling import format_values
from nextlike.urls import hide_password

if TYPE_CHECKING:
    from psycopg import Connection
    from psycopg.pq.abc import PGconn, PGresult

_MAX_NAME_BYTES = 63  # PostgreSQL cuts a longer name without an error
_WAIT_SECONDS = 0.1  # TLS may hold bytes that the socket no longer shows
_LAST_SEMICOLON = re.compile(r";(?:[\s;]|--[^\n']*(?:\n|\Z)|/\*[^*']*\*/)*\Z")
# Whatever the server's own settings, dates are ISO, floats are exact, and a table is read from its first row.
_READ_SETTINGS = """
    SET TRANSACTION READ ONLY;
    SET LOCAL DateStyle = ISO; SET LOCAL extra_float_digits = 3; SET LOCAL synchronize_seqscans = off
"""
_LIST_TABLES = """
    SELECT CASE WHEN pg_table_is_visible(c.oid) THEN relname::text ELSE nspname || '.' || relname END,
        c.oid::regclass::text
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition
        AND nspname <> 'information_schema' AND nspname !~ '^pg_'
    ORDER BY 1
"""
_LIST_COLUMNS = """
    SELECT attname, format_type(atttypid, atttypmod), atthasdef OR attidentity <> ''
    FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped
"""


class Postgres(Database):
    """A `postgresql://` URL."""

    def recognises(self, source: object) -> bool:
        return is_postgres_url(source)

    def fetch(self, source: str, sql: str | None) -> Generator[pa.Table]:
        with explain_errors(source, "read"), closing(connect(source)) as connection:
            connection.execute(_READ_SETTINGS)
            query = _LAST_SEMICOLON.sub("", sql) if sql else f"SELECT * FROM {_find_table(connection, source)}"
            columns = postgres_types.describe_columns(connection, _describe_query(connection, query))
            expressions = ", ".join(column.expression for column in columns)
            aliases = ", ".join(column.alias for column in columns)
            statement = f"COPY (SELECT {expressions} FROM ({query}\n) AS query({aliases})) TO STDOUT (FORMAT csv)"
            for block in _copy_out(connection, statement):
                yield postgres_types.parse_rows(block, columns)

    def check_connection(self, url: str) -> None:
        connect(url).close()

    def replace_table(self, url: str, table: str, first: pa.RecordBatch, batches: Iterator[pa.RecordBatch]) -> None:
        target = _quote_table(table)
        names = ", ".join(map(_quote_short_name, first.column_names))
        with explain_errors(url, "write"), closing(connect(url)) as connection:
            _empty_table(connection, url, target, first)
            with connection.cursor().copy(f"COPY {target} ({names}) FROM STDIN (FORMAT csv)") as copy:
                for batch in batches:
                    copy.write(_format_rows(batch))
            connection.commit()


def _quote_table(table: str) -> str:
    """`NAME` or `SCHEMA.NAME`."""
    return ".".join(map(_quote_short_name, table.split(".", maxsplit=1)))


def _quote_short_name(name: str) -> str:
    if len(name.encode(errors="replace")) > _MAX_NAME_BYTES:
        raise NextlikeError(f"PostgreSQL takes names of up to {_MAX_NAME_BYTES} bytes. Shorten {name!r}.")
    return quote_name(name)


def _exists(connection: Connection[Any], quoted_table: str) -> bool:
    [(is_found,)] = connection.execute("SELECT to_regclass(%s) IS NOT NULL", [quoted_table])
    return is_found


def _find_table(connection: Connection[Any], url: str) -> str:
    """The quoted name of the table to read."""
    asked = get_table(url)
    if asked is not None and _exists(connection, _quote_table(asked)):
        return _quote_table(asked)
    quoted_names = dict(connection.execute(_LIST_TABLES).fetchall())
    return quoted_names[choose_table(hide_password(url), asked, list(quoted_names))]


def _describe_query(connection: Connection[Any], query: str) -> PGresult:
    """Parse the query, and run nothing. That refuses a second statement, which could end the transaction."""
    libpq = connection.pgconn
    text = query.encode(errors="replace")
    libpq.send_prepare(b"", text)
    _check(_receive(libpq))
    libpq.send_describe_prepared(b"")
    description = _check(_receive(libpq))
    libpq.send_prepare(b"", b"SELECT FROM (" + text + b"\n) AS query")  # which only a SELECT can be
    if _receive(libpq).error_message or not description.nfields:
        raise NextlikeError(ONLY_QUERIES)
    return description


def _receive(libpq: PGconn) -> PGresult:
    """Wait for the answer to what was sent. libpq's own waiting would hold up Ctrl-C and every other thread."""
    results: list[PGresult] = []
    with selectors.DefaultSelector() as selector:
        selector.register(libpq.socket, selectors.EVENT_READ)
        while True:
            while libpq.flush() or libpq.is_busy():
                selector.select(timeout=_WAIT_SECONDS)
                libpq.consume_input()
            result = libpq.get_result()
            if result is None:
                return results[0]
            results.append(result)


def _check(result: PGresult) -> PGresult:
    from psycopg import errors, pq

    if result.status == pq.ExecStatus.FATAL_ERROR:
        raise errors.error_from_result(result)
    return result


def _copy_out(connection: Connection[Any], statement: str) -> Iterator[bytearray]:
    """Yield whole rows, a piece at a time and at least once.

    The server sends a message for each row, and psycopg's own loop over them takes several times as long as this one.
    """
    libpq = connection.pgconn
    take_row = libpq.get_copy_data
    piece_bytes = pieces.PIECE_BYTES
    block = bytearray()
    with connection.cursor().copy(statement), selectors.DefaultSelector() as selector:
        selector.register(libpq.socket, selectors.EVENT_READ)
        size, row = take_row(True)
        while size >= 0:
            if size:
                block += row
            else:
                selector.select(timeout=_WAIT_SECONDS)  # and not in libpq, which Ctrl-C cannot interrupt
                libpq.consume_input()
                if len(block) >= piece_bytes:
                    yield block
                    block = bytearray()
            size, row = take_row(True)
        _check(_receive(libpq))  # a query can fail after it has sent rows
    yield block


def _empty_table(connection: Connection[Any], url: str, target: str, first: pa.RecordBatch) -> None:
    """Make the table, or delete its rows. Unlike DROP, that keeps grants, indexes and views, and blocks no reader."""
    connection.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [f"nextlike {target}"])  # another may be making it
    if not _exists(connection, target):
        columns = ", ".join(_define_column(field) for field in first.schema)
        connection.execute(f"CREATE TABLE {target} ({columns}); COMMENT ON TABLE {target} IS '{MARK}'")
        return
    connection.execute(f"LOCK TABLE {target} IN EXCLUSIVE MODE")
    existing = connection.execute(_LIST_COLUMNS, [target]).fetchall()
    [(comment,)] = connection.execute("SELECT obj_description(%s::regclass, 'pg_class')", [target])
    if comment != MARK:
        check_same_columns(url, [name for name, _, _ in existing], first.column_names)
    connection.execute(f"DELETE FROM {target}")
    changes = _list_column_changes(existing, first) if comment == MARK else []
    if changes:
        # This waits for every reader of the table, and one of them may be the query that gives these results.
        connection.execute("SET LOCAL lock_timeout = '60s'")
        connection.execute(f"ALTER TABLE {target} {', '.join(changes)}")


def _list_column_changes(existing: list[tuple[str, str, bool]], first: pa.RecordBatch) -> list[str]:
    """What makes a table of earlier results fit these. A column with a default was added by its owner, and stays."""
    types = {name: kind for name, kind, _ in existing}
    gone = [name for name, _, has_default in existing if name not in first.column_names and not has_default]
    changes = [f"DROP COLUMN {quote_name(name)}" for name in gone]
    for field, values in zip(first.schema, first.columns, strict=True):
        kind = postgres_types.name_type(field.type)
        is_blank = values.null_count == len(values)  # so its type says nothing
        if field.name not in types:
            changes.append(f"ADD COLUMN {_define_column(field)}")
        elif types[field.name] != kind and not is_blank:
            changes.append(f"ALTER COLUMN {quote_name(field.name)} TYPE {kind} USING NULL")
    return changes


def _define_column(field: pa.Field) -> str:
    return f"{quote_name(field.name)} {postgres_types.name_type(field.type)}"


def _format_rows(batch: pa.RecordBatch) -> bytes:
    """Arrow quotes every string and no null, which is how COPY tells an empty string from a null."""
    texts = pa.record_batch([format_values(column).cast(TEXT) for column in batch.columns], names=batch.column_names)
    output = pa.BufferOutputStream()
    csv.write_csv(texts, output, csv.WriteOptions(include_header=False))
    return output.getvalue().to_pybytes()
