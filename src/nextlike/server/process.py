"""Open the port, load the model, and answer until stopped."""

import errno
import gc
import socket
import sys

import torch
import uvicorn

from nextlike.errors import NextlikeError
from nextlike.runtime.allocator import reuse_freed_memory
from nextlike.server.access import check_exposure
from nextlike.server.app import build_app
from nextlike.server.live_model import LiveModel
from nextlike.server.protocol import Http1Protocol
from nextlike.sources.console import say

SECONDS_TO_FINISH = 10  # for the requests under way when the server is stopped
# A load balancer must be the one to close an idle connection, or it may send a request into a closing one. Most wait
# 60 seconds, and some 600.
KEEP_ALIVE_SECONDS = 620


def serve(model: str, host: str, port: int, token: str | None, rules: str | None) -> None:
    check_exposure(host, token)
    with _listen(host, port) as listener:
        live = LiveModel(model, rules)
        config = uvicorn.Config(
            build_app(live, token),
            log_level="warning",
            access_log=False,
            lifespan="off",
            http=Http1Protocol,
            ws="none",
            proxy_headers=False,
            server_header=False,
            workers=1,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=SECONDS_TO_FINISH,
        )
        _tune_for_short_requests()
        address, port = listener.getsockname()[:2]
        url_host = f"[{address}]" if ":" in address else address
        say(f"Serving {model} at http://{url_host}:{port}/ (Ctrl-C stops it)")
        with live.watching():
            uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:  # TypeError: a name that cannot be encoded
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise NextlikeError(f"Port {port} is in use. Stop what holds it, or choose another with --port.") from None
        raise NextlikeError(f"Cannot listen at {host}, port {port}: {error}. Check --host and --port.") from None
    # Without uvloop nothing else sets this, and every answer's body would wait 40 ms behind its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _tune_for_short_requests() -> None:
    torch.set_num_threads(1)
    reuse_freed_memory()
    # A request gives up the GIL at each of its many tensor operations, and a busy thread keeps it this long each time.
    sys.setswitchinterval(0.0005)
    # A full collection would walk all of torch's objects, and stop every request meanwhile.
    gc.collect()
    gc.freeze()
