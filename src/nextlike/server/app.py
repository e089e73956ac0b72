"""The routes."""

from collections.abc import Callable
from functools import partial
from importlib.resources import files
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.types import ASGIApp

from nextlike.errors import NextlikeError
from nextlike.server import answers, console, messages
from nextlike.server.console import PAGE
from nextlike.server.gate import Gate
from nextlike.server.live_model import LiveModel
from nextlike.server.queues import RequestQueue
from nextlike.version import __version__

QUICK_CAPACITY = 512  # requests that may wait in each queue
SLOW_CAPACITY = 32
MOST_QUICK_ROWS = 20

PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class Json(Response):
    """A JSON response whose body was already serialised, off the event loop."""

    media_type = "application/json"


def build_app(live: LiveModel, token: str | None) -> ASGIApp:
    app = FastAPI(
        title="nextlike",
        version=__version__,
        docs_url=None,  # both of FastAPI's viewers load their scripts from a CDN
        redoc_url=None,
        redirect_slashes=False,
        responses={"4XX": {"model": messages.Refusal, "description": "A refusal."}},
        exception_handlers={NextlikeError: _report_refusal, RequestValidationError: _report_invalid_request},
        generate_unique_id_function=lambda route: route.name,
    )
    private = _build_private_routes(live)
    # The gate checks the token; this only puts it in the schema.
    app.include_router(private, dependencies=[Depends(HTTPBearer(auto_error=False))] if token else [])

    @app.get("/health")
    async def health() -> messages.Health:
        """Which model answers, and whether its file has gone bad."""
        return live.served.health

    for path, (name, media_type) in PAGE.items():
        app.add_route(path, _serve_page_file(name, media_type), include_in_schema=False)
    paths = {getattr(route, "path", "") for route in private.routes}
    return Gate(app, token, public={*PAGE, "/health", "/openapi.json"}, private=paths)


def _build_private_routes(live: LiveModel) -> APIRouter:
    router = APIRouter()
    quick = RequestQueue("quick", QUICK_CAPACITY)
    slow = RequestQueue("slow", SLOW_CAPACITY)

    async def respond(queue: RequestQueue, answer: Callable[..., bytes], query: messages.RequestBody) -> Json:
        return Json(await queue.run(lambda: answer(live.served.model, query)))

    @router.post("/recommend", response_model=messages.Recommendations)
    async def recommend(query: messages.Recommend) -> Json:
        """The next items for a stored user, a visitor's history, a user and their latest items, or carts."""
        if query.rank_by in ("like", "both") or query.carts is not None:
            return await respond(slow, answers.recommend, query)
        if query.history is not None or query.cart is not None:
            return await respond(quick, answers.recommend, query)
        options = query.model_dump_json(exclude={"user"})
        body = await quick.run_batched(options, query, lambda batch: answers.recommend_batch(live.served.model, batch))
        return Json(body)

    @router.post("/predict", response_model=messages.Predictions)
    async def predict(query: messages.Predict) -> Json:
        """The probability of a like for each row. With a visitor's history the rows need no user."""
        queue = quick if len(query.rows) <= MOST_QUICK_ROWS else slow
        return await respond(queue, answers.predict, query)

    @router.post("/similar", response_model=messages.Neighbours)
    async def similar(query: messages.Similar) -> Json:
        """The items nearest to an item."""
        return await respond(quick, answers.similar, query)

    @router.post("/explain", response_model=messages.Reasons)
    async def explain(query: messages.Explain) -> Json:
        """The history items whose removal lowers an item's score most."""
        return await respond(slow, answers.explain, query)

    @router.post("/audience", response_model=messages.Members)
    async def audience(query: messages.Audience) -> Json:
        """The stored users who are likeliest to take an item, or to come back. It reveals their ids."""
        return await respond(slow, answers.audience, query)

    @router.get("/search", response_model=messages.Matches)
    async def search(
        q: Annotated[
            str, Query(max_length=messages.MOST_SEARCH_LENGTH, description="Words of a title, or an id.")
        ] = "",
        k: Annotated[messages.K, Query()] = 10,
    ) -> Json:
        """The items whose title holds every word, the most popular first."""
        titles = live.served.titles
        if titles is None:
            raise NextlikeError("This model was fitted on a table, so it has no items to search. Use /predict.")
        return Json(await quick.run(lambda: answers.list_items(titles.find(q, k))))

    @router.get("/metrics", response_class=PlainTextResponse, responses={"4XX": {"description": "A refusal."}})
    async def metrics() -> Response:
        """In Prometheus's text format."""
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    console.add_routes(router, partial(respond, quick))
    return router


def _serve_page_file(name: str, media_type: str) -> Callable[[Request], Any]:
    content = (files("nextlike.server") / "page" / name).read_bytes()

    async def send(_: Request) -> Response:
        return Response(content, headers=PAGE_HEADERS, media_type=media_type)

    return send


async def _report_refusal(_: Request, error: NextlikeError) -> Response:
    return JSONResponse({"detail": str(error)}, 422)


async def _report_invalid_request(_: Request, error: RequestValidationError) -> Response:
    """Report the first error only, and without the input, which FastAPI's own answer would send back whole."""
    first = error.errors()[0]
    source, *path = first["loc"]
    place = ".".join(str(step) for step in path if step not in messages.ENTRY_TAGS)[:100] or source
    return JSONResponse({"detail": f"{place}: {first['msg'].removeprefix('Value error, ')}."}, 422)
