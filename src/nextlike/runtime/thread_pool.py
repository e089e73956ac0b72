"""Whole pieces of work side by side on threads. PyTorch's own threads share one small operation, and gain little."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

import torch

T = TypeVar("T")
R = TypeVar("R")
MOST_THREADS = 4  # more would wait for the interpreter's lock

Submit = Callable[..., Future[Any]]


class Map(Protocol):
    def __call__(self, function: Callable[[T], R], inputs: Iterable[T], /) -> Iterator[R]: ...


def at_once(function: Callable[..., R], *arguments: Any) -> Future[R]:
    done = Future[R]()
    done.set_result(function(*arguments))
    return done


@contextmanager
def workers(most: int) -> Iterator[tuple[Submit, int]]:
    """A way to start work on threads that divide PyTorch's among them, and their count. Grad mode is their own."""
    threads = torch.get_num_threads()
    if (count := min(most, threads)) < 2:
        yield at_once, 0
        return
    torch.set_num_threads(threads // count)  # or this thread's idle workers would spin on the lanes' cores
    try:
        with ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(threads // count,)) as pool:
            yield pool.submit, count
    finally:
        torch.set_num_threads(threads)


@contextmanager
def thread_pool(most: int = MOST_THREADS) -> Iterator[Map]:
    """An ordered, lazy `map` on `workers`."""

    def mapped(function: Callable[[T], R], inputs: Iterable[T]) -> Iterator[R]:
        pending: deque[Future[R]] = deque()
        for each in inputs:
            pending.append(submit(function, each))
            if len(pending) > count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    with workers(most) as (submit, count):
        yield mapped
