"""Run whole pieces of work side by side. PyTorch's own threads share each small operation, and gain little."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

from nextlike.runtime.torch_threads import get_own_threads, set_own_threads

T = TypeVar("T")
R = TypeVar("R")
MOST_THREADS = 4  # more would wait for the interpreter's lock

Submit = Callable[..., Future[Any]]


class Map(Protocol):
    def __call__(self, function: Callable[[T], R], inputs: Iterable[T], /) -> Iterator[R]: ...


def at_once(function: Callable[..., R], *arguments: Any) -> Future[R]:
    """A `submit` that runs the function in the calling thread."""
    done = Future[R]()
    done.set_result(function(*arguments))
    return done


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

    def map_in_order(function: Callable[[T], R], inputs: Iterable[T]) -> Iterator[R]:
        pending: deque[Future[R]] = deque()
        for each in inputs:
            pending.append(submit(function, each))
            if len(pending) > worker_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    with workers(most) as (submit, worker_count):
        yield map_in_order
