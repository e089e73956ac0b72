"""Bounded queues in front of the model. Each has one thread, so the event loop stays free for /health."""

import asyncio
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from starlette.exceptions import HTTPException

from nextlike.server import metrics

MOST_IN_BATCH = 32

AnswerAll = Callable[[list[Any]], Sequence[bytes | Exception]]


@dataclass
class _Batch:
    requests: list[Any] = field(default_factory=list)
    answers: asyncio.Task[Sequence[bytes | Exception]] = field(init=False)


class RequestQueue:
    """First come, first served. Use it from the event loop only."""

    def __init__(self, name: str, capacity: int) -> None:
        self._capacity = capacity
        self._waiting = 0
        self._thread = ThreadPoolExecutor(1, name)
        self._turn = asyncio.Lock()
        self._open_batches: dict[Hashable, _Batch] = {}
        metrics.WAITING.labels(name).set_function(lambda: self._waiting)

    async def run(self, answer: Callable[[], bytes]) -> bytes:
        """Wait for a turn, and call `answer` on the queue's thread."""
        with self._count_waiting():
            async with self._turn:
                return await asyncio.wrap_future(self._thread.submit(answer))

    async def run_batched(self, key: Hashable, request: object, answer_all: AnswerAll) -> bytes:
        """Join the requests with this key that are waiting for their turn. Nothing waits for a batch to fill."""
        with self._count_waiting():
            batch = self._open_batches.get(key)
            if batch is None or len(batch.requests) == MOST_IN_BATCH:
                batch = _Batch()
                self._open_batches[key] = batch
                batch.answers = asyncio.create_task(self._answer_batch(key, batch, answer_all))
            position = len(batch.requests)
            batch.requests.append(request)
            answers = await asyncio.shield(batch.answers)  # one client that leaves must not cancel the batch
        answer = answers[position]
        if isinstance(answer, Exception):
            raise answer
        return answer

    async def _answer_batch(self, key: Hashable, batch: _Batch, answer_all: AnswerAll) -> Sequence[bytes | Exception]:
        async with self._turn:
            if self._open_batches.get(key) is batch:
                del self._open_batches[key]
            metrics.BATCH_SIZE.observe(len(batch.requests))
            return await asyncio.wrap_future(self._thread.submit(answer_all, batch.requests))

    @contextmanager
    def _count_waiting(self) -> Iterator[None]:
        if self._waiting >= self._capacity:
            message = f"{self._capacity} such requests are waiting, which is the limit. Try again in a moment."
            raise HTTPException(429, message, {"Retry-After": "1"})
        self._waiting += 1
        try:
            yield
        finally:
            self._waiting -= 1
