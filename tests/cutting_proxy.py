"""A connection that is lost, between a client and a server of the tests."""

import select
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def cutting_proxy(port: int, after_bytes: int) -> Iterator[int]:
    """Pass requests on to a loopback port, until this many bytes have come back in all."""
    left = after_bytes

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            nonlocal left
            with socket.create_connection(("127.0.0.1", port)) as server:
                while left > 0:
                    [ready, *_], _, _ = select.select([server, self.request], [], [])
                    data = ready.recv(left if ready is server else 2**16)
                    if not data:
                        return
                    left -= len(data) if ready is server else 0
                    (self.request if ready is server else server).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        try:
            yield proxy.server_address[1]
        finally:
            proxy.shutdown()
