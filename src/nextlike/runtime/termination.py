"""SIGTERM, which schedulers send, unwinds the program as Ctrl-C does, and then ends it."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

TERMINATED = 128 + signal.SIGTERM  # the exit status


@contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """In the block, SIGTERM raises KeyboardInterrupt. Even if that is caught, the block then ends in SystemExit.

    A program that has its own handler, or ignores the signal, is left alone. So is an inner block.
    """
    if not is_handled_by(signal.SIGTERM, signal.SIG_DFL):
        yield
        return
    signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        if not is_handled_by(signal.SIGTERM, _ignore_repeat):
            raise
    finally:
        terminated = is_handled_by(signal.SIGTERM, _ignore_repeat)
        if terminated or is_handled_by(signal.SIGTERM, interrupt):
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if terminated:
        raise SystemExit(TERMINATED)


def is_handled_by(number: signal.Signals, handler: object) -> bool:
    """Whether `handler` handles the signal. It is false outside the main thread, which alone gets signals."""
    return threading.current_thread() is threading.main_thread() and signal.getsignal(number) == handler


def interrupt(*_: object) -> None:
    record_sigterm()
    raise KeyboardInterrupt


def record_sigterm() -> None:
    """Remember that SIGTERM came, by installing the handler for a repeat."""
    signal.signal(signal.SIGTERM, _ignore_repeat)


def _ignore_repeat(*_: object) -> None:
    """Ignore a second SIGTERM. One often arrives twice: from the scheduler, and passed on by torchrun or `timeout`."""
