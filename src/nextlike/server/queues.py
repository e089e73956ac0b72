"""Bounded queues in front of the model and the store. Each has one thread, so the event loop stays free for /health."""

import asyncio
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from starlette.exceptions import HTTPException

from nextlike.runtime.cancellation import Cancelled, cancelling_when, check_cancelled
from nextlike.server import metrics

R = TypeVar("R")
MOST_IN_BATCH = 32
# After a batch of several, so that its answers go out before the next one takes the GIL, and that one is larger.
PAUSE_SECONDS = 0.002

AnswerAll = Callable[[list[Any]], Sequence[Any]]  # an answer or an exception for each request
# Whether nobody waits for the current request any more. Its work is then dropped.
has_gone: ContextVar[Callable[[], bool]] = ContextVar("has_gone", default=lambda: False)


@dataclass
class _Batch:
    requests: list[Any] = field(default_factory=list)
    clients: list[Callable[[], bool]] = field(default_factory=list)  # each one's `has_gone`
    answers: asyncio.Task[dict[int, Any]] = field(init=False)


class RequestQueue:
    """First come, first served. Use it from the event loop only."""

    def __init__(self, name: str, capacity: int) -> None:
        self._capacity = capacity
        self._waiting = 0
        self._thread = ThreadPoolExecutor(1, name)
        self._turn = asyncio.Lock()
        self._open_batches: dict[Hashable, _Batch] = {}
        self._pause_ends = 0.0
        self._gauge = metrics.WAITING.labels(name)

    async def run(self, answer: Callable[[], R]) -> R:
        """Wait for a turn, and call `answer` on the queue's thread. Raises `Cancelled` if the client has gone."""
        client_has_gone = has_gone.get()

        def run_unless_gone() -> R:
            with cancelling_when(client_has_gone):
                check_cancelled()
                return answer()

        with self._count_waiting():
            async with self._turn:
                return await asyncio.wrap_future(self._thread.submit(run_unless_gone))

    async def run_batched(self, key: Hashable, request: object, answer_all: AnswerAll) -> Any:
        """Join the requests with this key that are waiting for their turn. A lone request never waits for others."""
        with self._count_waiting():
            batch = self._open_batches.get(key)
            if batch is None or len(batch.requests) == MOST_IN_BATCH:
                batch = _Batch()
                self._open_batches[key] = batch
                batch.answers = asyncio.create_task(self._answer_batch(key, batch, answer_all))
            position = len(batch.requests)
            batch.requests.append(request)
            batch.clients.append(has_gone.get())
            answers = await asyncio.shield(batch.answers)  # one client that leaves must not cancel the batch
        answer = answers.get(position, Cancelled())
        if isinstance(answer, Exception):
            raise answer
        return answer

    async def _answer_batch(self, key: Hashable, batch: _Batch, answer_all: AnswerAll) -> dict[int, Any]:
        async with self._turn:
            pause = self._pause_ends - time.monotonic()
            if pause > 0 and len(batch.requests) < MOST_IN_BATCH:
                await asyncio.sleep(pause)
            if self._open_batches.get(key) is batch:
                del self._open_batches[key]
            wanted = [position for position, client_has_gone in enumerate(batch.clients) if not client_has_gone()]
            if not wanted:
                return {}
            metrics.BATCH_SIZE.observe(len(wanted))
            requests = [batch.requests[position] for position in wanted]
            answers = await asyncio.wrap_future(self._thread.submit(answer_all, requests))
            self._pause_ends = time.monotonic() + PAUSE_SECONDS if len(wanted) > 1 else 0.0
            return dict(zip(wanted, answers, strict=True))

    @contextmanager
    def _count_waiting(self) -> Iterator[None]:
        if self._waiting >= self._capacity:
            message = f"{self._capacity} such requests are waiting, which is the limit. Try again in a moment."
            raise HTTPException(429, message, {"Retry-After": "1"})
        self._waiting += 1
        self._gauge.set(self._waiting)
        try:
            yield
        finally:
            self._waiting -= 1
            self._gauge.set(self._waiting)
