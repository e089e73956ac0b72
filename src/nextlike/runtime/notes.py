"""Notes say what a call left out or assumed. They go with the call's result, and to the logger `nextlike`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger("nextlike")

_collectors: ContextVar[tuple[list[str], ...]] = ContextVar("note_collectors", default=())
_is_logging = ContextVar("is_logging_notes", default=True)


def add_note(text: str) -> None:
    for notes in _collectors.get():
        notes.append(text)
    if _is_logging.get():
        log.warning("note: %s", text)


@contextmanager
def collect_notes() -> Iterator[list[str]]:
    """Yield a list that gets the notes which this thread makes in the block. Blocks may nest."""
    notes: list[str] = []
    token = _collectors.set((*_collectors.get(), notes))
    try:
        yield notes
    finally:
        _collectors.reset(token)


@contextmanager
def without_logging_notes() -> Iterator[None]:
    """Keep this thread's notes out of the log. Results still carry them."""
    token = _is_logging.set(False)
    try:
        yield
    finally:
        _is_logging.reset(token)
