"""The routes that change the store. Each answers once the change is on disk."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from fastapi import APIRouter, Path, Response
from pydantic_core import to_json
from starlette.exceptions import HTTPException

from nextlike.api import serving
from nextlike.errors import NextlikeError
from nextlike.event_store.entries import Posted
from nextlike.event_store.store import EventStore, hash_users, read_clock
from nextlike.ingest.event_checks import EventChecker
from nextlike.parsing.findings import format_count
from nextlike.server import metrics
from nextlike.server import write_messages as messages
from nextlike.server.live_model import LiveModel
from nextlike.server.messages import Refusal
from nextlike.server.queues import RequestQueue, has_gone

WRITE_CAPACITY = 512
WRITE_SECONDS = 10  # the longest wait for the store
APPLY_SECONDS = 30  # the longest wait for the model; a proxy's own limit is usually 60
USERS_PATH = "/users/"
PATHS = ("/events", "/merge", "/items", USERS_PATH)


class Writer:
    """Its methods run on the one thread of the queue of writes."""

    def __init__(self, live: LiveModel, location: str) -> None:
        self._live = live
        self._store = EventStore(location)

    @property
    def _checker(self) -> EventChecker:
        users = self._live.served.users
        assert users is not None
        return users.checker

    def add_events(self, requests: list[messages.Events]) -> list[dict[str, Any] | NextlikeError]:
        """The requests that were waiting share one transaction. A bad one is refused alone."""
        checked = [self._check_events(request) for request in requests]
        good = [each[0] for each in checked if not isinstance(each, NextlikeError)]
        outcomes = iter(self._store.add_events(good) if good else ())
        answers: list[dict[str, Any] | NextlikeError] = []
        for each in checked:
            if isinstance(each, NextlikeError):
                answers.append(each)
                continue
            _, notes = each
            stored, duplicates, deleted = next(outcomes)
            if deleted:
                notes.append(f"{format_count(deleted, 'event')} not stored, being from before the user was deleted")
            metrics.EVENTS.inc(stored)
            answers.append({"stored": stored, "duplicates": duplicates, "notes": notes})
        return answers

    def _check_events(self, request: messages.Events) -> tuple[list[Posted], list[str]] | NextlikeError:
        checker = self._checker
        try:
            events, notes = checker.check([vars(event) for event in request.events], read_clock())
        except NextlikeError as error:
            return error
        notes += serving.note_unknown_items(self._live.served.model, [event.item for event in events])
        ids = [given.id for given in request.events]
        dates = [event.time if checker.has_dates else None for event in events]
        return list(map(Posted, events, ids, dates)), notes

    def merge(self, request: messages.Merge) -> int:
        visitor, user = (self._checker.check_user(each, "The request") for each in (request.visitor, request.user))
        if visitor == user:
            raise NextlikeError("The visitor and the user are the same. Give the id that the visitor had before.")
        return self._store.merge(visitor, user)

    def put_items(self, request: messages.Items) -> tuple[int | None, list[str]]:
        items, notes = serving.read_items(self._live.served.model, [item.model_dump() for item in request.items])
        return self._store.put_items(items), notes

    def delete(self, user: str) -> tuple[int, int]:
        """The number of events, and the deletion's position."""
        if not user.strip():
            raise NextlikeError("Say whom to delete, as in DELETE /users/17850.")
        return self._store.forget(hash_users([user.strip()]))


def build_write_routes(live: LiveModel, location: str) -> APIRouter:
    router = APIRouter(responses={503: {"model": Refusal, "description": "The store cannot be written. Try again."}})
    queue = RequestQueue("write", WRITE_CAPACITY)
    writer = Writer(live, location)

    @router.post("/events", response_model=messages.EventsStored)
    async def events(query: messages.Events) -> Response:
        """Store what users have done. It shapes their next answers, and `update --store` learns from it."""
        return _answer(await _write(lambda: queue.run_batched("events", query, writer.add_events)))

    @router.post("/merge", response_model=messages.Merged)
    async def merge(query: messages.Merge) -> Response:
        """Give a visitor's events to the account that they have signed in to."""
        moved = await _write(lambda: queue.run(lambda: writer.merge(query)))
        return _answer({"moved": moved, "notes": []})

    @router.post("/items", response_model=messages.ItemsStored)
    async def items(query: messages.Items) -> Response:
        """Add items, change their columns, or say what is in stock."""
        position, notes = await _write(lambda: queue.run(lambda: writer.put_items(query)))
        if position is None or await _wait_for(lambda: live.status.items_position >= position):
            return _answer({"stored": len(query.items), "notes": notes})
        notes.append("the items are stored, and will be served once the model has been rebuilt with them")
        return _answer({"stored": len(query.items), "notes": notes}, 202)

    @router.delete(USERS_PATH + "{user:path}", response_model=messages.Deleted)
    async def delete_user(user: Annotated[str, Path(max_length=1_000)]) -> Response:
        """Delete a user's events from the store, and the user from the model file."""
        deleted, position = await _write(lambda: queue.run(lambda: writer.delete(user)))
        is_held = live.served.model.stored_users([user]) != [None]
        # A worker must not read the model file itself: an object store's client hangs after a fork.
        if not is_held or await _wait_for(lambda: live.status.erased_position >= position):
            return _answer({"deleted": deleted, "notes": []})
        late = "the user is no longer served, and is still to be removed from the model file. See the server's log"
        return _answer({"deleted": deleted, "notes": [late]}, 202)

    return router


async def _write(enqueue: Callable[[], Awaitable[Any]]) -> Any:
    """A write goes on though its client has gone, as a beacon's does. It is dropped once it has been refused."""
    deadline = time.monotonic() + WRITE_SECONDS
    has_gone.set(lambda: time.monotonic() > deadline + 1)
    task = asyncio.ensure_future(enqueue())
    done, _ = await asyncio.wait([task], timeout=WRITE_SECONDS)
    if not done:
        task.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
        message = f"The store has not answered for {WRITE_SECONDS} seconds. Send the request again, with the same ids."
        raise HTTPException(503, message, {"Retry-After": "1"})
    return task.result()


async def _wait_for(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + APPLY_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(0.05)
    return True


def _answer(fields: dict[str, Any], status: int = 200) -> Response:
    return Response(to_json(fields), status, media_type="application/json")
