"""Several workers with one copy of the model: this process loads it, and forks them.

For a new model it forks new workers. It also deals out the connections, so that each worker gets its share of the
long-lived ones, and so that a client keeps its connection when the workers change.
"""

import gc
import itertools
import multiprocessing
import selectors
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.process import BaseProcess

from nextlike.server import shared_metrics
from nextlike.server.live_model import POLL_SECONDS, LiveModel
from nextlike.server.worker import RETIRE, RETIRING, receive, send_connection
from nextlike.sources.console import say

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
SECONDS_TO_STOP = 15
SECONDS_TO_ANSWER = 5  # for a worker that is told to retire
PAUSE_SECONDS = 0.01  # when no worker can take a connection, or the process can open no more


@dataclass(eq=False)
class _Worker:
    process: BaseProcess
    channel: socket.socket
    slot: int  # for its metrics
    has_retired: threading.Event = field(default_factory=threading.Event)


class Supervisor:
    """The main thread loads models and forks. A second thread deals out connections meanwhile."""

    def __init__(self, listener: socket.socket, live: LiveModel, count: int, work: Callable[[socket.socket], None]):
        """`work` runs in each worker, and gets its end of the channel."""
        self._listener = listener
        self._live = live
        self._count = count
        self._work = work
        self._workers: list[_Worker] = []  # the retiring ones too
        self._current: list[_Worker] = []
        self._turns = itertools.count()
        self._selector = selectors.DefaultSelector()
        # Held while a client's connection is open in this process, since a fork would keep it open for good.
        self._lock = threading.Lock()
        self._stop_signal: int | None = None
        self._is_dealing = True

    def run(self, on_ready: Callable[[], None]) -> int | None:
        """Serve until a signal comes, and return it."""
        handlers = {number: signal.signal(number, self._request_stop) for number in STOP_SIGNALS}
        self._listener.setblocking(False)
        self._selector.register(self._listener, selectors.EVENT_READ)
        dealer = threading.Thread(target=self._deal, name="dealer")
        try:
            self._replace_workers()
            dealer.start()
            on_ready()
            while self._stop_signal is None:
                time.sleep(POLL_SECONDS)
                self._supervise()
        finally:
            self._is_dealing = False
            if dealer.is_alive():
                dealer.join()
            self._listener.close()
            self._stop_workers()
            self._live.stop()
            for number, handler in handlers.items():
                signal.signal(number, handler)
        return self._stop_signal

    def _request_stop(self, number: int, _: object) -> None:
        self._stop_signal = number

    def _supervise(self) -> None:
        if self._poll_model():
            self._replace_workers()
        self._live.publish()
        for worker in [each for each in self._workers if not each.process.is_alive()]:
            with self._lock:
                if worker.channel.fileno() in self._selector.get_map():  # it may still hold connections
                    continue
                self._workers.remove(worker)
                worker.channel.close()
            shared_metrics.free_slot(worker.slot)
            if worker in self._current and self._stop_signal is None:
                say(f"A worker ended with status {worker.process.exitcode}. Starting another.")
                self._current = [self._fork() if each is worker else each for each in self._current]

    def _poll_model(self) -> bool:
        before = self._live.served
        self._live.poll()
        return self._live.served is not before

    def _replace_workers(self) -> None:
        # The old model is freed. And a collection in a worker would write to every object's page, and so copy it.
        gc.unfreeze()
        gc.collect()
        gc.freeze()
        new = [self._fork() for _ in range(self._count)]
        with self._lock:
            old, self._current = self._current, new
        for worker in old:
            try:
                worker.channel.send(RETIRE)
            except OSError:
                worker.process.terminate()
        deadline = time.monotonic() + SECONDS_TO_ANSWER
        for worker in old:
            worker.has_retired.wait(max(deadline - time.monotonic(), 0))

    def _fork(self) -> _Worker:
        self._live.disconnect()
        slot = next(slot for slot in itertools.count(1) if all(each.slot != slot for each in self._workers))
        own_end, workers_end = socket.socketpair()
        own_end.setblocking(False)
        process = multiprocessing.get_context("fork").Process(target=self._start, args=[slot, own_end, workers_end])
        with self._lock, workers_end:
            process.start()
            worker = _Worker(process, own_end, slot)
            self._workers.append(worker)
            self._selector.register(own_end, selectors.EVENT_READ, worker)
        return worker

    def _start(self, slot: int, supervisors_end: socket.socket, channel: socket.socket) -> None:
        """In the new worker."""
        for inherited in (self._listener, supervisors_end, *(each.channel for each in self._workers)):
            inherited.close()
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        shared_metrics.take_slot(slot)
        self._work(channel)

    def _deal(self) -> None:
        while self._is_dealing:
            for key, _ in self._selector.select(POLL_SECONDS):
                try:
                    with self._lock:
                        self._accept() if key.data is None else self._hear_from(key.data)
                except OSError:
                    time.sleep(PAUSE_SECONDS)

    def _accept(self) -> None:
        with suppress(BlockingIOError, ConnectionError):
            self._pass_on(self._listener.accept()[0])

    def _hear_from(self, worker: _Worker) -> None:
        message, connection = receive(worker.channel)
        if connection is not None:
            self._pass_on(connection)
        if message in (RETIRING, b""):
            worker.has_retired.set()
        if not message:
            self._selector.unregister(worker.channel)

    def _pass_on(self, connection: socket.socket) -> None:
        """To each worker in turn, but for one that has died or is behind. If none takes it soon, it is closed."""
        deadline = time.monotonic() + 1
        with connection:
            while time.monotonic() < deadline:
                for _ in self._current:
                    worker = self._current[next(self._turns) % self._count]
                    with suppress(OSError):
                        send_connection(worker.channel, connection.fileno())
                        return
                time.sleep(PAUSE_SECONDS)

    def _stop_workers(self) -> None:
        for worker in self._workers:
            worker.process.terminate()
        deadline = time.monotonic() + SECONDS_TO_STOP
        for worker in self._workers:
            worker.process.join(max(deadline - time.monotonic(), 0))
            worker.process.kill()
