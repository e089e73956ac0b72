"""An ordered, lazy `map` on worker threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, Protocol, TypeVar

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


def map_in_order(submit: Submit, worker_count: int, function: Callable[[T], R], inputs: Iterable[T]) -> Iterator[R]:
    """Yield `function` of each input, and keep `worker_count` calls running meanwhile."""
    pending: deque[Future[R]] = deque()
    for each in inputs:
        pending.append(submit(function, each))
        if len(pending) > worker_count:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


@contextmanager
def plain_thread_pool(threads: int, most: int = MOST_THREADS) -> Iterator[Map]:
    """Yield a `map` on up to `most` of `threads` threads, for work that does not use PyTorch."""
    worker_count = min(most, threads)
    if worker_count < 2:
        yield partial(map_in_order, at_once, 0)
        return
    with ThreadPoolExecutor(worker_count) as pool:
        yield partial(map_in_order, pool.submit, worker_count)
