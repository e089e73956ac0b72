"""Keep other writers away from a model file."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from nextlike.runtime.termination import unwinding_on_sigterm
from nextlike.sources.console import note
from nextlike.sources.writing import check_model_writable
from nextlike.storage.locking import locked
from nextlike.training.process_group import SINGLE_PROCESS, ProcessGroup


@contextmanager
def reserving(path: str | os.PathLike[str] | None, processes: ProcessGroup = SINGLE_PROCESS) -> Iterator[float]:
    """Hold the lock of the model file at `path`, if there is a path, and yield the seconds spent waiting for it.

    SIGTERM unwinds the block, so it leaves no lock or scratch folder, and a fit can keep its best model.
    In a process group only the leader has a path. The others wait with it, and yield the same seconds.
    """
    began = time.monotonic()
    with ExitStack() as stack:
        if path is not None or processes.size > 1:
            stack.enter_context(unwinding_on_sigterm())
        if path is not None:
            check_model_writable(path)
            stack.enter_context(locked(path, lambda text: note([text])))
        yield processes.broadcast(time.monotonic() - began)
