"""Whether the library was called by nextlike's own command line."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_running = ContextVar("running_command", default=False)


@contextmanager
def running_command() -> Iterator[None]:
    """Mark the calls in this block as the command line's."""
    token = _running.set(True)
    try:
        yield
    finally:
        _running.reset(token)


def is_running_command() -> bool:
    return _running.get()
