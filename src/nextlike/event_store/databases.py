"""One connection to SQLite or PostgreSQL, behind the same few calls. Statements have `?` for each value."""

import os
import sqlite3
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from nextlike.errors import NextlikeError
from nextlike.runtime.extras import require
from nextlike.sources.databases.postgres_connection import connect, is_postgres_url
from nextlike.sources.paths import expand_path
from nextlike.urls import get_scheme, hide_password

LOCK_SECONDS = 5  # the longest wait for another writer
MOST_BYTES_REWRITTEN = 50 * 2**20  # a larger SQLite file would keep other writers waiting too long
_LOCK_KEY = 0x6E6578746C696B65  # "nextlike"

Row = Sequence[Any]


class StoreUnavailable(NextlikeError):
    """The store cannot be reached or written just now."""


class Database(ABC):
    """It connects on first use, and again after a failure. Use it from one thread at a time.

    Attributes:
        name: The path or the URL, without its password.
        may_create: Whether connecting may make a new SQLite file.
    """

    key_type: str  # of a column of positions
    _begin: str  # starts a transaction, and waits until no other one writes
    _errors: tuple[type[Exception], ...]

    def __init__(self, name: str) -> None:
        self.name = name
        self.may_create = False
        self._connection: Any = None
        self._is_writing = False

    @abstractmethod
    def _connect(self) -> Any: ...

    @abstractmethod
    def _check_connection(self) -> None:
        """Close the connection if it no longer leads to the store."""

    def _translate(self, statement: str) -> str:
        return statement

    @abstractmethod
    def wipe_deleted(self) -> None:
        """Clear what deleted rows have left behind, where the database lets a client do so."""

    def execute(self, statement: str, values: Row = ()) -> list[Row]:
        with self._explaining_errors():
            cursor = self._execute(self._translate(statement), values)
            return cursor.fetchall() if cursor.description else []

    def execute_many(self, statement: str, rows: Sequence[Row]) -> None:
        """Only inside `writing`."""
        with self._explaining_errors():
            self._connection.cursor().executemany(self._translate(statement), rows)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A transaction, which is on disk when the block has ended. Writers take turns, on every machine."""
        with self._explaining_errors():
            self._execute(self._begin, ())
            self._is_writing = True
            try:
                yield
                self._connection.commit()
            except BaseException:
                with suppress(*self._errors):
                    self._connection.rollback()
                raise
            finally:
                self._is_writing = False
            self._check_connection()
            if self._connection is None:
                raise StoreUnavailable(f"The store {self.name} was removed or replaced. Put it back, or try again.")

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with suppress(*self._errors):
                connection.close()

    def _execute(self, statement: str, values: Row) -> Any:
        if self._is_writing:
            return self._connection.execute(statement, values)
        self._check_connection()
        if self._connection is not None:
            try:
                return self._connection.execute(statement, values)
            except self._errors:
                self._check_connection()  # a database that has restarted is worth a second try
                if self._connection is not None:
                    raise
        self._connection = self._connect()
        return self._connection.execute(statement, values)

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except self._errors as error:
            reason = str(error).strip().partition("\n")[0].rstrip(".")
            raise StoreUnavailable(f"Cannot use the store {self.name}: {reason}.") from None


class Sqlite(Database):
    key_type = "INTEGER PRIMARY KEY"
    _begin = "BEGIN IMMEDIATE"
    _errors = (sqlite3.Error, OSError)

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._path = expand_path(path).absolute()
        self._inode: int | None = None

    def _connect(self) -> sqlite3.Connection:
        if self._read_inode() is None and not self.may_create:
            raise StoreUnavailable(f"There is no store {self.name}. Check the name: `serve --store` makes a new one.")
        address = f"{self._path.as_uri()}?mode={'rwc' if self.may_create else 'rw'}"
        connection = sqlite3.connect(address, LOCK_SECONDS, isolation_level=None, check_same_thread=False, uri=True)
        try:
            if self.may_create:
                connection.execute("PRAGMA journal_mode = WAL")  # readers do not wait for the writer
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA secure_delete = ON")
        except sqlite3.Error:
            connection.close()
            raise
        self._inode = self._read_inode()
        return connection

    def _check_connection(self) -> None:
        """SQLite goes on writing to a file that has been deleted."""
        if self._connection is not None and self._read_inode() != self._inode:
            self.close()

    def _read_inode(self) -> int | None:
        try:
            return self._path.stat().st_ino
        except OSError:
            return None

    def wipe_deleted(self) -> None:
        """`secure_delete` misses the copies that a row leaves when it moves to another page, and the log has more."""
        [(size,)] = self.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        if size <= MOST_BYTES_REWRITTEN:
            self.execute("VACUUM")
        deadline = time.monotonic() + LOCK_SECONDS
        while self.execute("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:  # busy
            if time.monotonic() > deadline:
                raise StoreUnavailable(f"A long read of {self.name} keeps the deleted events in its log. Delete again.")
            time.sleep(0.05)


class Postgres(Database):
    key_type = "BIGINT PRIMARY KEY"
    # A machine that freezes in a transaction must not stop the others for long.
    _begin = (
        f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '{LOCK_SECONDS}s'; "
        f"SET LOCAL idle_in_transaction_session_timeout = '{2 * LOCK_SECONDS}s'; "
        "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'; "
        f"SELECT pg_advisory_xact_lock({_LOCK_KEY})"
    )

    def __init__(self, url: str) -> None:
        require("postgres", "psycopg")
        import psycopg

        super().__init__(hide_password(url))
        self._url = url
        self._errors = (psycopg.Error,)

    def _connect(self) -> Any:
        try:
            return connect(self._url, autocommit=True)
        except NextlikeError as error:
            raise StoreUnavailable(str(error)) from None

    def _check_connection(self) -> None:
        from psycopg.pq import TransactionStatus

        if self._connection is None:
            return
        if self._connection.closed:
            self.close()
        elif self._connection.info.transaction_status == TransactionStatus.INERROR:  # its turn did not come
            self._connection.rollback()

    def _translate(self, statement: str) -> str:
        return statement.replace("?", "%s")

    def wipe_deleted(self) -> None:
        """That is the work of PostgreSQL's own vacuum."""


def open_database(location: str | os.PathLike[str]) -> Database:
    """Nothing is opened before the first statement."""
    text = os.fspath(location)
    if is_postgres_url(text):
        return Postgres(text)
    if get_scheme(text) == "sqlite":
        return Sqlite(text.partition(":///")[2])
    if get_scheme(text) is not None or not text:
        raise NextlikeError(f"The store cannot be {text!r}. Give the path of an SQLite file, or a postgresql:// URL.")
    return Sqlite(text)
