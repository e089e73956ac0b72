"""Whole pieces of work side by side on threads. PyTorch's own threads share one small operation, and gain little."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

import torch

T = TypeVar("T")
R = TypeVar("R")
MOST_LANES = 4  # more would wait for the interpreter's lock


class Map(Protocol):
    def __call__(self, function: Callable[[T], R], inputs: Iterable[T], /) -> Iterator[R]: ...


@contextmanager
def lanes(most: int = MOST_LANES) -> Iterator[Map]:
    """An ordered, lazy `map` whose threads divide PyTorch's among them. Grad mode does not carry over to them."""
    threads = torch.get_num_threads()
    if (count := min(most, threads)) < 2:
        yield map
        return

    def mapped(function: Callable[[T], R], inputs: Iterable[T]) -> Iterator[R]:
        pending: deque[Future[Any]] = deque()
        for each in inputs:
            pending.append(pool.submit(function, each))
            if len(pending) > count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    torch.set_num_threads(threads // count)  # or this thread's idle workers would spin on the lanes' cores
    try:
        with ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(threads // count,)) as pool:
            yield mapped
    finally:
        torch.set_num_threads(threads)
