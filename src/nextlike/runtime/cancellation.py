"""Stop long work that nobody waits for any more, such as a request whose client has gone."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_cancelled: ContextVar[Callable[[], bool]] = ContextVar("is_cancelled", default=lambda: False)


class Cancelled(Exception):
    """The work was dropped."""


@contextmanager
def cancelling_when(is_cancelled: Callable[[], bool]) -> Iterator[None]:
    """In this thread's block, `check_cancelled` raises once `is_cancelled()` is true."""
    token = _is_cancelled.set(is_cancelled)
    try:
        yield
    finally:
        _is_cancelled.reset(token)


def check_cancelled() -> None:
    """Call it between the steps of a long loop."""
    if _is_cancelled.get()():
        raise Cancelled
