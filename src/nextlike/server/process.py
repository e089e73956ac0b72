"""Open the port, load the model, and answer until stopped."""

import errno
import gc
import os
import signal
import socket
import sys
from contextlib import nullcontext
from typing import TYPE_CHECKING

import torch
import uvicorn

from nextlike.errors import NextlikeError
from nextlike.runtime.allocator import reuse_freed_memory
from nextlike.server.access import Tokens, check_exposure
from nextlike.server.protocol import Http1Protocol
from nextlike.server.shared_metrics import sharing_metrics
from nextlike.sources.console import say

if TYPE_CHECKING:
    from nextlike.server.live_model import LiveModel

SECONDS_TO_FINISH = 10  # for the requests under way when the server is stopped
# A load balancer must be the one to close an idle connection, or it may send a request into a closing one. Most wait
# 60 seconds, and some 600.
KEEP_ALIVE_SECONDS = 620
BACKLOG = 2048


def serve(
    model: str,
    host: str,
    port: int,
    tokens: Tokens,
    rules: str | None,
    store: str | None,
    keep_days: int | None,
    workers: int,
) -> None:
    check_exposure(host, tokens)
    if keep_days is not None and store is None:
        raise NextlikeError("--keep-days is for the events of a store. Give --store too, or leave it out.")
    if workers > 1 and not hasattr(os, "fork"):
        raise NextlikeError("Workers share the model by forking, which this system cannot. Leave out --workers.")
    stop_signal = None
    with _listen(host, port) as listener, sharing_metrics() if workers > 1 else nullcontext():
        # Only now, since importing them makes the metrics.
        from nextlike.server.live_model import LiveModel
        from nextlike.server.supervisor import Supervisor

        if workers > 1:
            torch.set_num_threads(1)  # a pool of OpenMP threads does not survive a fork
        live = LiveModel(model, rules, store, keep_days=keep_days, forks=workers > 1)
        address, port = listener.getsockname()[:2]
        url_host = f"[{address}]" if ":" in address else address

        def announce() -> None:
            say(f"Serving {model} at http://{url_host}:{port}/ (Ctrl-C stops it)")
            if store is not None and tokens.read is not None and tokens.write is None:
                say("Writes are refused, since NEXTLIKE_WRITE_TOKEN is not set.")

        config = _configure(live, tokens)
        if workers > 1:
            stop_signal = Supervisor(listener, live, workers, lambda channel: _work(config, channel)).run(announce)
        else:
            _tune_for_short_requests()
            # A full collection would walk all of torch's objects, and stop every request meanwhile.
            gc.collect()
            gc.freeze()
            announce()
            with live.watching():
                uvicorn.Server(config).run([listener])
    if stop_signal is not None:
        signal.raise_signal(stop_signal)  # as uvicorn does


def _configure(live: "LiveModel", tokens: Tokens) -> uvicorn.Config:
    from nextlike.server.app import build_app

    config = uvicorn.Config(
        build_app(live, tokens),
        log_level="warning",
        access_log=False,
        lifespan="off",
        http=Http1Protocol,
        ws="none",
        proxy_headers=False,
        server_header=False,
        workers=1,
        backlog=BACKLOG,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=SECONDS_TO_FINISH,
    )
    config.load()
    return config


def _work(config: uvicorn.Config, channel: socket.socket) -> None:
    from nextlike.server.worker import Worker

    _tune_for_short_requests()
    Worker(config, channel).run(sockets=[])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=BACKLOG)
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
