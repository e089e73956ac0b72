"""From batches to changed weights. On a CPU two steps overlap, so each starts without the update before it."""

import copy
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cached_property

import torch
from torch import Tensor, nn

from nextlike.data.batch import Batch
from nextlike.data.samplers import BatchFactory
from nextlike.layers.dice import running_statistics
from nextlike.layers.embeddings import RowTable
from nextlike.models.base import Model
from nextlike.runtime import random_streams
from nextlike.runtime.thread_pool import Submit, at_once, workers
from nextlike.training.objective import Items, Objective, looked_up
from nextlike.training.optimizer import AdamW, RowRmsProp
from nextlike.training.process_group import ProcessGroup

SMALLEST_OVERLAPPED = 512  # events in a step; smaller ones would only wait for the interpreter's lock


class Worker:
    """Works out one step's gradients."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.objective: nn.Module = Objective(model)
        self.parameters = [each for each in model.parameters() if each.requires_grad and each.numel()]
        self.running = running_statistics(model)
        self.tables = [each for each in model.modules() if isinstance(each, RowTable) and each.by_rows]

    def twin(self) -> "Worker":
        """With layers of its own. The id tables are shared, since a step copies its rows before it starts."""
        shared = {id(each): each for each in (*self.model.parameters(), *self.model.buffers())}
        for each in (*self.parameters, *self.running):
            del shared[id(each)]
        return Worker(copy.deepcopy(self.model, shared))

    @torch.enable_grad()
    def work(self, batch: Batch, items: list[Items], seed: int) -> Tensor:
        random_streams.reseed(seed, self.model.device)
        loss = self.objective(batch, items)
        loss.backward()
        return loss.detach() / len(items)


class Stepper:
    """The order of reads and updates does not depend on the threads' timing or number, so neither does the model."""

    def __init__(self, model: Model, processes: ProcessGroup) -> None:
        self.processes, self._main = processes, Worker(model)
        self.loss = torch.zeros((), device=model.device)  # summed over the finished steps
        self._layers = AdamW(self._main.parameters, model.settings.decay)
        self._rows = [RowRmsProp(table, model.settings.decay) for table in self._main.tables]
        self._pending: deque[tuple[Future[Tensor], Worker, float, int]] = deque()
        self._submit: Submit = at_once

    @property
    def has_weights(self) -> bool:
        return bool(self._main.parameters)

    def state(self) -> list[Tensor]:
        return [self.loss, *self._layers.state(), *(tensor for rows in self._rows for tensor in rows.state())]

    @cached_property
    def _workers(self) -> list[Worker]:
        main, model = self._main, self._main.model
        if self.processes.size > 1:
            # It averages the layers' gradients. The id tables ask for none, so it leaves them to `_finish`.
            parallel = nn.parallel.DistributedDataParallel(main.objective, init_sync=False, static_graph=True)
            parallel.broadcast_buffers = False  # PyTorch's releases differ in their keyword for this
            main.objective = parallel
        elif model.device.type == "cpu" and model.reads_history and model.settings.batch >= SMALLEST_OVERLAPPED:
            return [main.twin(), main.twin()]
        return [main]

    @contextmanager
    def training(self) -> Iterator[None]:
        for worker in self._workers:
            worker.model.train()
        with workers(len(self._workers)) as (self._submit, _):
            yield
            self.finish_all()
        self._main.model.eval()

    @torch.enable_grad()
    def start(self, factory: BatchFactory, seed: int, rate: float, number: int) -> int:
        """Returns the count of this process's targets. Steps are numbered from 1."""
        worker, main = self._workers[number % len(self._workers)], self._main
        random_streams.reseed(seed, main.model.device)
        batch = factory()
        if len(self._pending) == len(self._workers):
            self._finish(*self._pending.popleft())
        _copy([*main.parameters, *main.running], [*worker.parameters, *worker.running])
        self._pending.append(
            (self._submit(worker.work, batch, looked_up(worker.model, batch), seed + 1), worker, rate, number)
        )
        return len(batch.label)

    def finish_all(self) -> None:
        while self._pending:
            self._finish(*self._pending.popleft())
        self.processes.broadcast_tensors(self._main.running)

    def _finish(self, work: Future[Tensor], worker: Worker, rate: float, number: int) -> None:
        self.loss += work.result()
        self._layers.step([each.grad for each in worker.parameters], rate)
        for each in worker.parameters:
            each.grad = None
        _copy(worker.running, self._main.running)
        for optimizer, table in zip(self._rows, worker.tables, strict=True):
            if touched := table.taken_gradients():
                optimizer.step(*self.processes.gather_rows(*touched), rate, number)


@torch.no_grad()
def _copy(sources: list[Tensor], targets: list[Tensor]) -> None:
    if sources and sources[0] is not targets[0]:
        torch._foreach_copy_(targets, sources)
