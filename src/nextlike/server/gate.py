"""Middleware that every request passes first: access control, checks on the body, and metrics."""

import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from pydantic_core import from_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nextlike.server import access, metrics
from nextlike.server.messages import MOST_BODY_BYTES
from nextlike.server.protocol import HAS_GONE
from nextlike.server.queues import has_gone

OTHER = "other"


@dataclass
class Gate:
    app: ASGIApp
    tokens: access.Tokens
    public: Collection[str]  # the paths that need no token
    private: Collection[str]
    writes: Collection[str]  # those that need the write token; one that ends in a slash is followed by an id

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        began = time.perf_counter()
        route = self._find_route(scope["path"])
        if HAS_GONE in scope:
            has_gone.set(scope[HAS_GONE])

        async def counting_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                metrics.REQUESTS.labels(route, message["status"]).inc()
                metrics.SECONDS.labels(route).observe(time.perf_counter() - began)
            await send(message)

        with suppress(ClientDisconnect):
            try:
                receive = await self._admit(Request(scope, receive), route)
                responder = self.app
            except HTTPException as error:
                responder = JSONResponse({"detail": error.detail}, error.status_code, error.headers)
            await responder(scope, receive, counting_send)

    def _find_route(self, path: str) -> str:
        if path in self.private or path in self.public or path in self.writes:
            return path
        return next((route for route in self.writes if route.endswith("/") and path.startswith(route)), OTHER)

    async def _admit(self, request: Request, route: str) -> Receive:
        """Check the request, and return a `receive` that replays the body for the application."""
        if self.tokens.read is None:
            access.require_local_name(request.headers)
        if route in self.writes:
            access.require_write_token(request.headers, self.tokens)
        elif self.tokens.read is not None and route not in self.public:
            access.require_token(request.headers, self.tokens.read)
        if request.method != "POST" or route == OTHER or route in self.public:
            return request.receive
        body = await _read_json_body(request)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receive() -> Message:
            return unread.pop() if unread else await request.receive()

        return receive


async def _read_json_body(request: Request) -> bytes:
    _check_size(int(request.headers.get("content-length", 0)))
    # Another site's page can send any other type without the browser asking this server first.
    media_type = request.headers.get("content-type", "").partition(";")[0]
    if media_type.strip().lower() != "application/json":
        raise HTTPException(415, "The body must be JSON. Send the header Content-Type: application/json.")
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        _check_size(len(body))
    try:
        # Unlike Python's parser, this one refuses NaN, lone surrogates and deep nesting.
        from_json(body, allow_inf_nan=False)
    except ValueError as error:
        raise HTTPException(400, f"The body is not valid JSON: {error}.") from None
    return bytes(body)


def _check_size(size: int) -> None:
    if size > MOST_BODY_BYTES:
        raise HTTPException(413, f"The body is over the limit of {MOST_BODY_BYTES:,} bytes. Ask in smaller parts.")
