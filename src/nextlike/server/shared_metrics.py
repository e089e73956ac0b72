"""With several workers, each counts in files of its own, and /metrics adds them up."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from prometheus_client import CollectorRegistry, generate_latest, multiprocess, values

from nextlike.sources.scratch import remove_abandoned, scratch_beside

_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_MEMORY_FOLDER = Path("/dev/shm")  # a write to a mapped file on a full disk would kill the worker

# A new worker takes over the files of one that has ended, or every swap would add some.
_slot = 0


@contextmanager
def sharing_metrics() -> Iterator[None]:
    """Enter it before `server.metrics` is imported."""
    parent = _MEMORY_FOLDER if os.access(_MEMORY_FOLDER, os.W_OK) else Path(tempfile.gettempdir())
    stem = parent / "nextlike-metrics"
    remove_abandoned(stem)
    with scratch_beside(stem) as folder:
        folder.mkdir(mode=0o700)
        os.environ[_FOLDER_VARIABLE] = str(folder)
        values.ValueClass = values.MultiProcessValue(lambda: _slot)  # type: ignore[no-untyped-call]
        yield


def take_slot(slot: int) -> None:
    global _slot
    _slot = slot


def free_slot(slot: int) -> None:
    multiprocess.mark_process_dead(slot)  # type: ignore[no-untyped-call]


def render_metrics() -> bytes:
    if not _slot:
        return generate_latest()
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)
