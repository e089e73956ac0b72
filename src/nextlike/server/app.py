"""The routes."""

from collections.abc import Callable
from functools import partial
from importlib.resources import files
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import ValidationError
from pydantic_core import from_json
from starlette.types import ASGIApp

from nextlike.api.recommender import Recommender
from nextlike.errors import NextlikeError
from nextlike.event_store.databases import StoreUnavailable
from nextlike.runtime.cancellation import Cancelled
from nextlike.server import answers, console, messages, writes
from nextlike.server.access import Tokens
from nextlike.server.console import PAGE
from nextlike.server.gate import Gate
from nextlike.server.live_model import LiveModel
from nextlike.server.queues import RequestQueue
from nextlike.server.shared_metrics import render_metrics
from nextlike.server.write_messages import StoreHealth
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


def build_app(live: LiveModel, tokens: Tokens) -> ASGIApp:
    app = FastAPI(
        title="nextlike",
        version=__version__,
        docs_url=None,  # both of FastAPI's viewers load their scripts from a CDN
        redoc_url=None,
        redirect_slashes=False,
        responses={"4XX": {"model": messages.Refusal, "description": "A refusal."}},
        exception_handlers={
            NextlikeError: _report_refusal,
            RequestValidationError: _report_invalid_request,
            StoreUnavailable: _report_unavailable,
            Cancelled: _report_dropped,
        },
        generate_unique_id_function=lambda route: route.name,
    )
    private = _build_private_routes(live)
    _add_shortcut(app, private, "/recommend", messages.Recommend)
    # The gate checks the token; this only puts it in the schema.
    app.include_router(private, dependencies=[Depends(HTTPBearer(auto_error=False))] if tokens.read else [])
    store = live.store_location
    if store is not None:
        needs_token = [Depends(HTTPBearer(scheme_name="WriteToken", auto_error=False))] if any(tokens) else []
        app.include_router(writes.build_write_routes(live, store), dependencies=needs_token)

    @app.get("/health", response_model=messages.Health if store is None else StoreHealth)
    async def health() -> Any:
        """Which model answers, and whether its file has gone bad."""
        if store is None:
            return live.served.health
        return vars(live.served.health) | {"store": "unavailable" if live.status.store_is_lost else "ok"}

    for path, (name, media_type) in PAGE.items():
        app.add_route(path, _serve_page_file(name, media_type), include_in_schema=False)
    paths = {getattr(route, "path", "") for route in private.routes}
    public = {*PAGE, "/health", "/openapi.json"}
    return Gate(app, tokens, public=public, private=paths, writes=() if store is None else writes.PATHS)


def _build_private_routes(live: LiveModel) -> APIRouter:
    router = APIRouter()
    quick = RequestQueue("quick", QUICK_CAPACITY)
    slow = RequestQueue("slow", SLOW_CAPACITY)

    def get_model(queries: list[Any]) -> Recommender:
        """The model in use, with all that the store has acknowledged."""
        served = live.served
        if served.users is not None:
            served.users.refresh([query.user for query in queries if getattr(query, "user", None)])
        return served.model

    async def respond(queue: RequestQueue, answer: Callable[..., bytes], query: messages.RequestBody) -> Json:
        return Json(await queue.run(lambda: answer(get_model([query]), query)))

    @router.post("/recommend", response_model=messages.Recommendations)
    async def recommend(query: messages.Recommend) -> Json:
        """The next items for a stored user, a visitor's history, a user and their latest items, or carts."""
        if query.rank_by in ("like", "both") or query.carts is not None:
            return await respond(slow, answers.recommend, query)
        has_history = query.history is not None
        if query.cart is not None or (has_history and query.at is not None):
            return await respond(quick, answers.recommend, query)
        key = (has_history, query.model_dump_json(exclude={"user", "history"}))
        return Json(await quick.run_batched(key, query, lambda batch: answers.recommend_batch(get_model(batch), batch)))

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
        return Response(render_metrics(), media_type=CONTENT_TYPE_LATEST)

    console.add_routes(router, partial(respond, quick))
    return router


def _add_shortcut(app: FastAPI, router: APIRouter, path: str, body_class: type[messages.RequestBody]) -> None:
    """Reach a route's function without FastAPI's solving of its parameters, which takes a fifth of a list's time."""
    [endpoint] = [route.endpoint for route in router.routes if isinstance(route, APIRoute) and route.path == path]

    async def call(request: Request) -> Response:
        try:
            return await endpoint(body_class.model_validate(from_json(await request.body())))
        except ValidationError as error:
            first = error.errors(include_url=False)[0]
            raise RequestValidationError([{"loc": ("body", *first["loc"]), "msg": first["msg"]}]) from None

    app.add_route(path, call, methods=["POST"], include_in_schema=False)


def _serve_page_file(name: str, media_type: str) -> Callable[[Request], Any]:
    content = (files("nextlike.server") / "page" / name).read_bytes()

    async def send(_: Request) -> Response:
        return Response(content, headers=PAGE_HEADERS, media_type=media_type)

    return send


async def _report_refusal(_: Request, error: NextlikeError) -> Response:
    return JSONResponse({"detail": str(error)}, 422)


async def _report_unavailable(_: Request, error: StoreUnavailable) -> Response:
    detail = f"{error} Send the request again later, with the same ids."
    return JSONResponse({"detail": detail}, 503, {"Retry-After": "1"})


async def _report_dropped(_: Request, __: Cancelled) -> Response:
    """Nobody reads it, but the metrics count its status, which is nginx's for a client that has gone."""
    return Response(status_code=499)


async def _report_invalid_request(_: Request, error: RequestValidationError) -> Response:
    """Report the first error only, and without the input, which FastAPI's own answer would send back whole."""
    first = error.errors()[0]
    source, *path = first["loc"]
    place = ".".join(str(step) for step in path if step not in messages.ENTRY_TAGS)[:100] or source
    return JSONResponse({"detail": f"{place}: {first['msg'].removeprefix('Value error, ')}."}, 422)
