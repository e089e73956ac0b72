"""Keep thread pools within a container's CPU quota. Left alone, they follow the host's cores."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache

import pyarrow as pa
from threadpoolctl import ThreadpoolController

from nextlike.runtime.cpu_quota import count_usable_cpus, needs_limit


def _limit_shared_pools(undo: ExitStack) -> None:
    """Limit Arrow's pool and those of NumPy's and SciPy's BLAS, which serve the whole process, until `undo` closes."""
    if needs_limit(pa.cpu_count()):
        undo.callback(pa.set_cpu_count, pa.cpu_count())
        pa.set_cpu_count(count_usable_cpus())
    for blas in _find_blas().lib_controllers:
        if needs_limit(blas.num_threads):
            undo.callback(blas.set_num_threads, blas.num_threads)
            blas.set_num_threads(count_usable_cpus())


@cache
def _find_blas() -> ThreadpoolController:
    return ThreadpoolController().select(internal_api="openblas")


class ProcessState:
    """What all threads share. Calls may overlap, so the first one in sets it and the last one out restores it."""

    def __init__(self, set_up: Callable[[ExitStack], None]) -> None:
        self._set_up = set_up
        self._lock = threading.Lock()
        self._calls = 0
        self._undo = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._calls == 0:
                self._set_up(self._undo)
            self._calls += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._calls -= 1
            if self._calls == 0:
                self._undo.close()


LIMITED_POOLS = ProcessState(_limit_shared_pools)
