"""PyTorch's count of threads, for one calling thread at a time.

Each thread has its own count, and starts with the count that any thread set last. So a plain
`torch.set_num_threads` in one fit would change the count, and with it the rounding, of a fit that starts meanwhile.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import TypeVar

import torch

from nextlike.runtime.cpu_quota import count_usable_cpus, needs_limit

T = TypeVar("T")

_lock = threading.Lock()  # held while the count for new threads is not the caller's


def get_own_threads() -> int:
    with _lock:
        return torch.get_num_threads()


def set_threads(count: int) -> None:
    """Set this thread's count and that of new threads. It is several times quicker than `set_own_threads`."""
    with _lock:
        torch.set_num_threads(count)


def set_own_threads(count: int) -> None:
    """Set this thread's count, and leave the count that new threads start with as it is."""
    with _lock:
        torch.get_num_threads()  # a thread's first call takes the starting count, which would undo the setting
        starting_count = _call_in_new_thread(torch.get_num_threads)
        torch.set_num_threads(count)
        _call_in_new_thread(lambda: torch.set_num_threads(starting_count))


def limit_torch_threads(undo: ExitStack) -> None:
    """Limit PyTorch's threads for this calling thread, until `undo` closes. Our own thread pools divide that count."""
    before = get_own_threads()
    if needs_limit(before, host_cores=torch.get_num_interop_threads()):
        undo.callback(set_threads, before)
        set_threads(count_usable_cpus())


def _call_in_new_thread(function: Callable[[], T]) -> T:
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(function).result()
