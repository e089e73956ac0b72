"""Keep thread pools within a container's CPU quota. Left alone, they follow the host's cores."""

import os
from contextlib import ExitStack
from functools import cache

import pyarrow as pa
import torch
from threadpoolctl import ThreadpoolController

from nextlike.runtime.cpu_quota import count_allowed_cpus, count_usable_cpus
from nextlike.runtime.torch_threads import get_own_threads, set_threads

MOST_OPENBLAS_THREADS = 64  # as NumPy's wheels build it


def limit_torch_threads(undo: ExitStack) -> None:
    """Limit PyTorch's threads for this calling thread, until `undo` closes. Our own thread pools divide that count."""
    before = get_own_threads()
    if _needs_limit(before):
        undo.callback(set_threads, before)
        set_threads(count_usable_cpus())


def limit_shared_pools(undo: ExitStack) -> None:
    """Limit Arrow's pool and those of NumPy's and SciPy's BLAS, which serve the whole process, until `undo` closes."""
    if _needs_limit(pa.cpu_count()):
        undo.callback(pa.set_cpu_count, pa.cpu_count())
        pa.set_cpu_count(count_usable_cpus())
    for blas in _find_blas().lib_controllers:
        if _needs_limit(blas.num_threads):
            undo.callback(blas.set_num_threads, blas.num_threads)
            blas.set_num_threads(count_usable_cpus())


@cache
def _find_blas() -> ThreadpoolController:
    return ThreadpoolController().select(internal_api="openblas")


def _needs_limit(threads: int) -> bool:
    """Whether a pool is too large, and the user did not choose its size."""
    if threads == 1 or "OMP_NUM_THREADS" in os.environ:
        return False
    return threads > count_usable_cpus() and threads in _list_default_sizes()


def _list_default_sizes() -> set[int]:
    """The sizes that pools start with. No library says whether the user set its size, so any other counts as set."""
    host_cpus = os.cpu_count() or 1
    allowed_cpus = count_allowed_cpus()
    host_cores = torch.get_num_interop_threads()
    return {host_cpus, host_cores, allowed_cpus, allowed_cpus // 2, MOST_OPENBLAS_THREADS}
