"""Run whole pieces of work side by side. PyTorch's own threads share each small operation, and gain little."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from nextlike.runtime.ordered_map import MOST_THREADS, Map, Submit, at_once, map_in_order
from nextlike.runtime.torch_threads import get_own_threads, set_own_threads


@contextmanager
def workers(most: int) -> Iterator[tuple[Submit, int]]:
    """Start up to `most` worker threads, which divide PyTorch's threads among them. Each has its own grad mode.

    Yields `submit` and the number of workers. With 0 workers, `submit` runs the work in the calling thread.
    """
    threads = get_own_threads()
    worker_count = min(most, threads)
    if worker_count < 2:
        yield at_once, 0
        return
    threads_each = threads // worker_count
    set_own_threads(threads_each)  # or this thread's idle OpenMP threads would spin on the workers' cores
    try:
        with ThreadPoolExecutor(worker_count, initializer=set_own_threads, initargs=(threads_each,)) as pool:
            yield pool.submit, worker_count
    finally:
        set_own_threads(threads)


@contextmanager
def thread_pool(most: int = MOST_THREADS) -> Iterator[Map]:
    """Yield an ordered, lazy `map` that runs on `workers`."""
    with workers(most) as (submit, worker_count):
        yield partial(map_in_order, submit, worker_count)
