"""Connect to PostgreSQL by URL, and word its errors. No password reaches a message."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from nextlike.errors import NextlikeError
from nextlike.runtime.extras import require
from nextlike.urls import get_scheme, hide_password, parse_url

if TYPE_CHECKING:
    import psycopg

_SCHEMES = ("postgresql", "postgres")
_CONNECT_SECONDS = 10
# A server that vanishes without closing the connection is given up after a minute of silence, not two hours.
_DEFAULTS = {"keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 3, "tcp_user_timeout": 60_000}


def is_postgres_url(value: object) -> bool:
    """Whether `value` is a PostgreSQL URL, as libpq or as SQLAlchemy (`postgresql+psycopg2://`) spells it."""
    scheme = get_scheme(value) or ""
    return scheme.partition("+")[0] in _SCHEMES


def connect(url: str, *, autocommit: bool = False) -> psycopg.Connection[Any]:
    """Open a connection. libpq's variables and files, such as `PGPASSWORD` and `~/.pgpass`, apply.

    Raises:
        NextlikeError: The driver is not installed, or the server cannot be reached or refuses the login.
    """
    require("postgres", "psycopg")
    import psycopg

    parsed = parse_url(url)
    options: dict[str, Any] = {**_DEFAULTS, "fallback_application_name": "nextlike"}
    if "PGCONNECT_TIMEOUT" not in os.environ:
        options["connect_timeout"] = _CONNECT_SECONDS
    options |= parsed.parameters | parsed.secrets | {"client_encoding": "UTF8"}
    options.pop("table", None)
    # The password goes in apart from the URL, which libpq quotes in its errors.
    address = replace(parsed, scheme="postgresql", user=parsed.user.replace("@", "%40"), parameters={})
    try:
        return psycopg.connect(psycopg.conninfo.make_conninfo(str(address), **options), autocommit=autocommit)
    except (psycopg.Error, UnicodeError) as error:
        reason = _get_reason(error).rpartition("failed: ")[2].removeprefix("FATAL: ")
        if "password" in reason:
            cure = "Give the right password in the URL, in PGPASSWORD or in ~/.pgpass."
        else:
            cure = "Check the URL, and that the server is running."
        raise NextlikeError(f"Cannot connect to {hide_password(url)}: {reason}. {cure}") from None


@contextmanager
def explain_errors(url: str, verb: str) -> Iterator[None]:
    """Turn the driver's errors in the block into one message. `verb` is what was being done, such as "read"."""
    require("postgres", "psycopg")
    import psycopg

    name = hide_password(url)
    try:
        yield
    except psycopg.Error as error:
        reason = error.diag.message_primary or _get_reason(error)
        state = error.sqlstate or ""
        is_lost = isinstance(error, psycopg.OperationalError) and (not state or state.startswith(("08", "57P")))
        if is_lost:
            raise NextlikeError(f"Cannot {verb} {name}: the connection was lost ({reason}). Run it again.") from None
        hint = f" {error.diag.message_hint}" if error.diag.message_hint else ""
        raise NextlikeError(f"Cannot {verb} {name}: {reason}.{hint}") from None


def _get_reason(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return " ".join(first_line.split()).rstrip(".")
