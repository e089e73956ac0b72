"""Run training steps. On a CPU two steps overlap, so each uses weights that lack the previous step's update."""

import copy
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor, nn

from nextlike.data.batch import Batch
from nextlike.data.samplers import BatchFactory
from nextlike.layers.embeddings import RowTable
from nextlike.models.base import Model
from nextlike.runtime import random_streams
from nextlike.runtime.ordered_map import Submit, at_once
from nextlike.runtime.thread_pool import workers
from nextlike.training.objective import Items, Objective, look_up_items
from nextlike.training.optimizer import AdamW, RowRmsProp
from nextlike.training.process_group import ProcessGroup
from nextlike.training.running_statistics import list_running_statistics

SMALLEST_OVERLAPPED = 512  # events in a step; smaller ones would only wait for the interpreter's lock


class Worker:
    """Computes one step's gradients."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.objective: nn.Module = Objective(model)
        self.parameters = [weight for weight in model.parameters() if weight.requires_grad and weight.numel()]
        self.running = list_running_statistics(model)
        self.tables = [table for table in model.modules() if isinstance(table, RowTable) and table.sparse_gradients]

    def replicate(self) -> "Worker":
        """Copy the layers. The id tables are shared, since a step copies its rows before it starts."""
        shared = {id(tensor): tensor for tensor in (*self.model.parameters(), *self.model.buffers())}
        for tensor in (*self.parameters, *self.running):
            del shared[id(tensor)]
        return Worker(copy.deepcopy(self.model, shared))

    @torch.enable_grad()
    def compute_gradients(self, batch: Batch, items: list[Items], seed: int) -> Tensor:
        random_streams.reseed(seed, self.model.device)
        loss = self.objective(batch, items)
        loss.backward()
        return loss.detach() / len(items)


class PendingStep(NamedTuple):
    loss: Future[Tensor]
    worker: Worker
    rate: float
    number: int


class Stepper:
    """Starts steps and applies their updates.

    The order of reads and updates does not depend on the threads' timing or number, so neither does the model.
    """

    def __init__(self, model: Model, processes: ProcessGroup) -> None:
        self.processes = processes
        self._main = Worker(model)
        self.loss = torch.zeros((), device=model.device)  # summed over the finished steps
        self._dense_optimizer = AdamW(self._main.parameters, model.settings.decay)
        self._sparse_optimizers = [RowRmsProp(table, model.settings.decay) for table in self._main.tables]
        self._pending: deque[PendingStep] = deque()
        self._submit: Submit = at_once

    @property
    def has_weights(self) -> bool:
        return bool(self._main.parameters)

    def state(self) -> list[Tensor]:
        sparse_state = [tensor for optimizer in self._sparse_optimizers for tensor in optimizer.state()]
        return [self.loss, *self._dense_optimizer.state(), *sparse_state]

    @cached_property
    def _workers(self) -> list[Worker]:
        main = self._main
        model = main.model
        if self.processes.size > 1:
            # DDP averages the layers' gradients. It skips the id tables, whose rows `_finish` gathers.
            parallel = nn.parallel.DistributedDataParallel(main.objective, init_sync=False, static_graph=True)
            parallel.broadcast_buffers = False  # PyTorch's releases differ in their keyword for this
            main.objective = parallel
        elif _can_overlap_steps(model):
            return [main.replicate(), main.replicate()]
        return [main]

    @contextmanager
    def training(self) -> Iterator[None]:
        for worker in self._workers:
            worker.model.train()
        with workers(len(self._workers)) as (submit, _):
            self._submit = submit
            yield
            self.finish_all()
        self._main.model.eval()

    @torch.enable_grad()
    def start(self, factory: BatchFactory, seed: int, rate: float, number: int) -> int:
        """Start the step `number`, counted from 1. Return how many targets this process has in it."""
        main = self._main
        worker = self._workers[number % len(self._workers)]
        random_streams.reseed(seed, main.model.device)
        batch = factory()
        if len(self._pending) == len(self._workers):
            self._finish(self._pending.popleft())
        _copy([*main.parameters, *main.running], [*worker.parameters, *worker.running])
        items = look_up_items(worker.model, batch)
        loss = self._submit(worker.compute_gradients, batch, items, seed + 1)
        self._pending.append(PendingStep(loss, worker, rate, number))
        return len(batch.label)

    def finish_all(self) -> None:
        while self._pending:
            self._finish(self._pending.popleft())
        self.processes.broadcast_tensors(self._main.running)

    def _finish(self, step: PendingStep) -> None:
        worker = step.worker
        self.loss += step.loss.result()
        self._dense_optimizer.step([parameter.grad for parameter in worker.parameters], step.rate)
        for parameter in worker.parameters:
            parameter.grad = None
        _copy(worker.running, self._main.running)
        for optimizer, table in zip(self._sparse_optimizers, worker.tables, strict=True):
            touched = table.pop_gradients()
            if touched:
                ids, gradients = self.processes.gather_rows(*touched)
                optimizer.step(ids, gradients, step.rate, step.number)


def _can_overlap_steps(model: Model) -> bool:
    if not model.members[0].is_built_in():  # two threads would draw from the global generator in any order
        return False
    return model.device.type == "cpu" and model.reads_history and model.settings.batch >= SMALLEST_OVERLAPPED


@torch.no_grad()
def _copy(sources: list[Tensor], targets: list[Tensor]) -> None:
    if sources and sources[0] is not targets[0]:
        torch._foreach_copy_(targets, sources)
