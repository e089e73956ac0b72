"""The console's files, and the routes that it reads beside the lists. None changes anything."""

from collections.abc import Awaitable, Callable
from importlib.resources import files
from pathlib import PurePath
from typing import Annotated, Any

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field
from pydantic_core import to_json

from nextlike.api import browsing
from nextlike.api.recommender import Recommender
from nextlike.runtime.notes import without_logging_notes
from nextlike.server.messages import MOST_ROWS, Answer, Id, RequestBody

MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript"}
# Each path's file and media type. They hold no data, so they need no token.
PAGE = {"/": ("index.html", "text/html")} | {
    f"/{file.name}": (file.name, MEDIA_TYPES[PurePath(file.name).suffix])
    for file in (files("nextlike.server") / "page").iterdir()
    if PurePath(file.name).suffix in MEDIA_TYPES
}


class ItemsRequest(RequestBody):
    items: Annotated[list[Id], Field(max_length=MOST_ROWS, fail_fast=True)]


class EventsRequest(RequestBody):
    user: Id
    k: int = Field(25, ge=1, le=MOST_ROWS, description="The most events to list.")
    skip: int = Field(0, ge=0, lt=2**31, description="How many of the newest to leave out.")


class Column(BaseModel):
    name: str
    numeric: bool
    examples: list[str] = Field(description="Values that popular items share.")


class LogDescription(BaseModel):
    orders: bool = Field(description="Whether the log holds purchases.")
    repeats: bool = Field(description="Whether users take an item again.")
    dates: bool
    has_users: bool
    ratings: list[float]
    event_types: list[str]
    columns: list[Column] = Field(description="The items' columns, which conditions and rules may name.")
    rules: dict[str, list[dict[str, Any]]] = Field(description="The model's, and those of `serve --rules`.")


class ItemDescription(BaseModel):
    item: str
    known: bool
    title: str | None
    events: int
    sold_out: bool = Field(description="As posted to /items.")
    columns: dict[str, str]


class ItemDescriptions(BaseModel):
    items: list[ItemDescription]


class PastEvent(BaseModel):
    item: str
    returned: bool = Field(description="The event is a return.")
    time: str | None = None
    rating: float | None = None
    event: str | None = None
    quantity: float | None = None


class PastEvents(Answer):
    known: bool
    total: int
    events: list[PastEvent]


def add_routes(router: APIRouter, respond: Callable[[Callable[..., bytes], Any], Awaitable[Response]]) -> None:
    """`respond(answer, request)` calls `answer(model, request)` off the event loop."""

    @router.get("/console/model", response_model=LogDescription)
    async def console_model() -> Response:
        """The kind of log, the items' columns, and the rules in force."""
        return await respond(_describe_log, None)

    @router.post("/console/items", response_model=ItemDescriptions)
    async def console_items(query: ItemsRequest) -> Response:
        """Each item's title and columns, in the order given."""
        return await respond(_describe_items, query)

    # A POST, so that the user's id stays out of a proxy's log, and the answer out of its cache.
    @router.post("/console/events", response_model=PastEvents)
    async def console_events(query: EventsRequest) -> Response:
        """One user's events, newest first. It reveals what they did, and when."""
        return await respond(_list_events, query)


def _describe_log(model: Recommender, _: None) -> bytes:
    return to_json(browsing.describe_log(model))


def _describe_items(model: Recommender, request: ItemsRequest) -> bytes:
    return to_json({"items": browsing.describe_items(model, request.items)}, inf_nan_mode="null")


def _list_events(model: Recommender, request: EventsRequest) -> bytes:
    with without_logging_notes():
        events = browsing.list_events(model, request.user)
        known = browsing.knows_user(model, request.user)
    notes = events.attrs.pop("notes")
    page = events.iloc[request.skip : request.skip + request.k].astype({"item": str})
    answer = {"known": known, "total": len(events), "events": page.to_dict("records"), "notes": notes}
    return to_json(answer, inf_nan_mode="null")
