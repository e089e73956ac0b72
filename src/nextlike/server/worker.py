"""A worker answers the connections that it is sent. When it retires, it sends each one back between two requests."""

import asyncio
import socket
from contextlib import suppress

import uvicorn

from nextlike.server.protocol import Http1Protocol

# The messages between a worker and its supervisor. A connection comes with its file descriptor.
CONNECTION, RETIRE, RETIRING = b"c", b"r", b"a"
SECONDS_TO_RETIRE = 60
SWEEP_SECONDS = 0.02


def send_connection(channel: socket.socket, descriptor: int) -> None:
    socket.send_fds(channel, [CONNECTION], [descriptor])


def receive(channel: socket.socket) -> tuple[bytes, socket.socket | None]:
    """One message, which is empty if the other side has ended."""
    try:
        message, descriptors, _, _ = socket.recv_fds(channel, 1, 1)
    except ConnectionError:
        return b"", None
    return message, socket.socket(fileno=descriptors[0]) if descriptors else None


class Worker(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, channel: socket.socket) -> None:
        super().__init__(config)
        self._channel = channel
        self._arriving: set[asyncio.Task[None]] = set()
        self._retirement: asyncio.Task[None] | None = None

    async def main_loop(self) -> None:
        asyncio.get_running_loop().add_reader(self._channel.fileno(), self._read_message)
        await super().main_loop()

    def _read_message(self) -> None:
        loop = asyncio.get_running_loop()
        message, connection = receive(self._channel)
        if connection is not None:
            arrival = loop.create_task(self._adopt(connection))
            self._arriving.add(arrival)
            arrival.add_done_callback(self._arriving.discard)
        elif message == RETIRE:
            self._retirement = loop.create_task(self._retire())
        elif not message:  # the supervisor was killed
            loop.remove_reader(self._channel.fileno())
            self.should_exit = True

    async def _adopt(self, connection: socket.socket) -> None:
        def make_protocol() -> Http1Protocol:
            protocol = Http1Protocol(config=self.config, server_state=self.server_state, app_state={})
            protocol.after_response = self._send_back if self._retirement else None
            return protocol

        try:
            await asyncio.get_running_loop().connect_accepted_socket(make_protocol, connection)
        except OSError:  # the client has gone already
            connection.close()

    async def _retire(self) -> None:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + SECONDS_TO_RETIRE
        self._sweep()
        with suppress(OSError):
            self._channel.send(RETIRING)
        while (self.server_state.connections or self._arriving) and loop.time() < deadline:
            await asyncio.sleep(SWEEP_SECONDS)
            self._sweep()
        self.should_exit = True

    def _sweep(self) -> None:
        for protocol in list(self.server_state.connections):
            assert isinstance(protocol, Http1Protocol)
            protocol.after_response = self._send_back
            self._send_back(protocol)

    def _send_back(self, protocol: Http1Protocol) -> None:
        if protocol.is_idle():
            with suppress(OSError):
                send_connection(self._channel, protocol.transport.get_extra_info("socket").fileno())
            protocol.transport.close()
