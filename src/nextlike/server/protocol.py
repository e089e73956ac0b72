"""HTTP/1.1 that ignores an offer to upgrade, such as the `Upgrade: h2c` of Java's client and of `curl --http2`.

httptools takes whatever follows the head of such a request for the other protocol, so uvicorn loses the body. So
the head is parsed again without the offer. uvicorn's h11 parser keeps the body, but makes a request 40% dearer.
"""

from collections.abc import Callable
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

HAS_GONE = "nextlike.has_gone"  # in a request's scope: a function that says whether the client has hung up


class Http1Protocol(HttpToolsProtocol):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.parser = _Parser(self)  # type: ignore[assignment]
        self.after_response: Callable[[Http1Protocol], None] | None = None
        self._is_receiving = False

    def is_idle(self) -> bool:
        """Whether the connection is open, with no part of a request or an answer under way."""
        is_answering = self.cycle is not None and not self.cycle.response_complete
        if self._is_receiving or is_answering or self.transport.is_closing():
            return False
        return not self.transport.get_write_buffer_size()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._is_receiving = True
        self.scope[HAS_GONE] = self.transport.is_closing  # type: ignore[literal-required]

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if self.after_response is not None:
            self.after_response(self)

    def offers_upgrade(self) -> bool:
        return self.parser.should_upgrade() and any(name == b"upgrade" for name, _ in self.headers)

    def write_head_without_offer(self) -> bytes:
        version = self.parser.get_http_version().encode()
        request_line = b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, version)
        headers = [b"%s: %s" % (name, value) for name, value in self.headers if name != b"upgrade"]
        return b"\r\n".join([request_line, *headers, b"", b""])

    def on_headers_complete(self) -> None:
        if not self.offers_upgrade():
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self.offers_upgrade():
            super().on_message_complete()
            self._is_receiving = False
            if not self.pipeline:
                self.flow.resume_reading()  # a large body has paused it, and a hang-up would go unnoticed


class _Parser:
    """httptools' parser, started afresh after each offer."""

    def __init__(self, protocol: Http1Protocol) -> None:
        self._protocol = protocol
        self._start()

    def _start(self) -> None:
        self._parser = httptools.HttpRequestParser(self._protocol)
        self._parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn sets its own

    def feed_data(self, data: bytes) -> None:
        while data:
            try:
                self._parser.feed_data(data)
                return
            except httptools.HttpParserUpgrade as offer:
                if not self._protocol.offers_upgrade():  # CONNECT
                    raise
                end_of_head = offer.args[0]
                data = self._protocol.write_head_without_offer() + data[end_of_head:]
                self._start()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._parser, name)
