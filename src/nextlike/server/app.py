"""The routes."""

from collections.abc import Callable
from importlib.resources import files
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.types import ASGIApp

from nextlike.errors import NextlikeError
from nextlike.server import answers, messages
from nextlike.server.gate import Gate
from nextlike.server.live_model import LiveModel
from nextlike.server.queues import RequestQueue
from nextlike.version import __version__

QUICK_PLACES, SLOW_PLACES = 512, 32
MOST_QUICK_ROWS = 20

PAGE = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class Json(Response):
    """For a body that was made off the event loop."""

    media_type = "application/json"


def application(live: LiveModel, token: str | None) -> ASGIApp:
    app = FastAPI(
        title="nextlike",
        version=__version__,
        docs_url=None,  # both of FastAPI's viewers load their scripts from a CDN
        redoc_url=None,
        redirect_slashes=False,
        responses={"4XX": {"model": messages.Refusal, "description": "A refusal."}},
        exception_handlers={NextlikeError: _refusal, RequestValidationError: _malformed},
        generate_unique_id_function=lambda route: route.name,
    )
    private = _questions(live)
    # The gate checks the token; this only puts it in the schema.
    app.include_router(private, dependencies=[Depends(HTTPBearer(auto_error=False))] if token else [])

    @app.get("/health")
    async def health() -> messages.Health:
        """Which model answers, and whether its file has gone bad."""
        return live.served.health

    for path, (name, kind) in PAGE.items():
        app.add_route(path, _page_file(name, kind), include_in_schema=False)
    paths = {getattr(route, "path", "") for route in private.routes}
    return Gate(app, token, public={*PAGE, "/health", "/openapi.json"}, private=paths)


def _questions(live: LiveModel) -> APIRouter:
    router, quick, slow = APIRouter(), RequestQueue("quick", QUICK_PLACES), RequestQueue("slow", SLOW_PLACES)

    async def answered(lane: RequestQueue, answer: Callable[..., bytes], asked: messages.Question) -> Json:
        return Json(await lane.alone(lambda: answer(live.served.model, asked)))

    @router.post("/recommend", response_model=messages.Recommendations)
    async def recommend(asked: messages.Recommend) -> Json:
        """The next items for a stored user, a visitor's history, or a user and what they have taken since."""
        if asked.rank_by != "next":
            return await answered(slow, answers.recommend, asked)
        if asked.history is not None:
            return await answered(quick, answers.recommend, asked)
        options = asked.model_dump_json(exclude={"user"})
        body = await quick.together(options, asked, lambda batch: answers.recommend_batch(live.served.model, batch))
        return Json(body)

    @router.post("/predict", response_model=messages.Predictions)
    async def predict(asked: messages.Predict) -> Json:
        """The probability of a like for each row. With a visitor's history the rows need no user."""
        return await answered(quick if len(asked.rows) <= MOST_QUICK_ROWS else slow, answers.predict, asked)

    @router.post("/similar", response_model=messages.Neighbours)
    async def similar(asked: messages.Similar) -> Json:
        """The items nearest to an item."""
        return await answered(quick, answers.similar, asked)

    @router.post("/explain", response_model=messages.Reasons)
    async def explain(asked: messages.Explain) -> Json:
        """The history items whose removal lowers an item's score most."""
        return await answered(slow, answers.explain, asked)

    @router.get("/search", response_model=messages.Matches)
    async def search(
        q: Annotated[
            str, Query(max_length=messages.MOST_SEARCH_LENGTH, description="Words of a title, or an id.")
        ] = "",
        k: Annotated[messages.K, Query()] = 10,
    ) -> Json:
        """The items whose title holds every word, the most taken first."""
        if (titles := live.served.titles) is None:
            raise NextlikeError("This model was fitted on a table, so it has no items to search. Use /predict.")
        return Json(await quick.alone(lambda: answers.list_items(titles.find(q, k))))

    @router.get("/metrics", response_class=PlainTextResponse, responses={"4XX": {"description": "A refusal."}})
    async def metrics() -> Response:
        """In Prometheus's text format."""
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    return router


def _page_file(name: str, kind: str) -> Callable[[Request], Any]:
    content = (files("nextlike.server") / "page" / name).read_bytes()

    async def send(_: Request) -> Response:
        return Response(content, headers=PAGE_HEADERS, media_type=kind)

    return send


async def _refusal(_: Request, error: NextlikeError) -> Response:
    return JSONResponse({"detail": str(error)}, 422)


async def _malformed(_: Request, error: RequestValidationError) -> Response:
    """The first fault only, and without the input, which FastAPI's own answer would send back whole."""
    first = error.errors()[0]
    source, *path = first["loc"]
    place = ".".join(str(step) for step in path if step not in messages.ENTRY_TAGS)[:100] or source
    return JSONResponse({"detail": f"{place}: {first['msg'].removeprefix('Value error, ')}."}, 422)
