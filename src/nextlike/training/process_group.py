"""The processes that torchrun started on one job. Without torchrun, a team of one."""

import atexit
import gc
import os
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from itertools import chain, islice
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from nextlike.errors import NextlikeError
from nextlike.runtime import launch

T = TypeVar("T")
LONGEST_START = timedelta(minutes=10)
LONGEST_WAIT = timedelta(hours=2)  # for a slower machine to read and count; a process that dies is noticed at once


@dataclass(frozen=True)
class ProcessGroup:
    """All but `leads` are collective: every process must call them, in the same order."""

    rank: int = 0
    size: int = 1

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def broadcast(self, value: T) -> T:
        """The leader's value."""
        box = [value]
        if self.size > 1:
            distributed.broadcast_object_list(box, device=torch.device("cpu"))
        return box[0]

    def require_same(self, value: object, what: str) -> None:
        if self.reduce_max(self.broadcast(value) != value):
            raise NextlikeError(f"The processes of this job differ in their {what}. Give every machine the same.")

    def gather_interleaved(self, own: Iterator[T]) -> Iterator[T]:
        """For the leader, each process's first value, then each one's second, and so on. For the others, nothing."""
        if self.size == 1:
            yield from own
            return
        while self.reduce_max(len(turn := list(islice(own, 1)))):
            turns: Any = [None] * self.size if self.is_leader else None
            distributed.gather_object(turn, turns)
            yield from chain.from_iterable(turns or [])

    def reduce_max(self, number: float) -> float:
        if self.size == 1:
            return number
        distributed.all_reduce(agreed := torch.tensor(float(number)), distributed.ReduceOp.MAX)
        return agreed.item()

    def broadcast_tensors(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors if self.size > 1 else ():
            distributed.broadcast(tensor.detach(), 0)

    def gather_rows(self, ids: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Everybody's ids, and their rows of float32 over the team's size. Padding is zeros for id 0."""
        if self.size == 1:
            return ids, rows
        packed = torch.cat([ids.int().view(torch.float32)[:, None], rows / self.size], dim=1)
        packed = torch.nn.functional.pad(packed, (0, 0, 0, int(self.reduce_max(len(ids))) - len(ids)))
        joined = packed.new_empty(self.size, *packed.shape)
        distributed.all_gather(list(joined), packed)
        return joined[..., 0].flatten().view(torch.int32).long(), joined[..., 1:].flatten(0, 1)


SINGLE_PROCESS = ProcessGroup()


@contextmanager
def join_processes() -> Iterator[ProcessGroup]:
    if not launch.is_launched():
        yield SINGLE_PROCESS
        return
    try:
        if not distributed.is_initialized():
            _join()
        yield ProcessGroup(distributed.get_rank(), distributed.get_world_size())
    except RuntimeError as error:
        if not (isinstance(error, distributed.DistError) or "gloo" in str(error).lower()):
            raise
        raise NextlikeError(
            "This process cannot reach the others of its job. If one has stopped, see its message; a fit goes on "
            f"from its checkpoint with --resume. PyTorch says: {str(error).splitlines()[0]}"
        ) from error


def _join() -> None:
    import torch.distributed.nn  # DDP would import it later, and its default arguments would then hold the group

    backend = "gloo"
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if int(os.environ["LOCAL_WORLD_SIZE"]) <= gpus:  # NCCL lets no two share a GPU, and starts at its first use
        backend = "cpu:gloo,cuda:nccl"
    store, rank, size = next(distributed.rendezvous("env://", timeout=LONGEST_START))
    store = distributed.PrefixStore(_fresh_name(store, rank, size), store)
    distributed.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=LONGEST_WAIT)
    atexit.register(_leave)


def _leave() -> None:
    """A Gloo thread that outlives the interpreter aborts the process. They end when nothing holds their group."""
    gc.unfreeze()
    gc.collect()
    distributed.destroy_process_group()


def _fresh_name(store: distributed.Store, rank: int, size: int) -> str:
    """One that all agree on. After a restart, torchrun's store still holds the addresses of the dead processes."""
    own, deadline = secrets.token_hex(8), time.monotonic() + LONGEST_START.total_seconds()
    if rank:
        store.set(f"asks/{rank}", own)
        name = store.get(f"answer/{own}").decode()
        store.add(f"agreed/{name}", 1)
        return name
    while store.add(f"agreed/{own}", 0) < size - 1:
        if time.monotonic() > deadline:
            raise distributed.DistStoreError("not every process started")
        for other in range(1, size):
            store.set(f"answer/{store.get(f'asks/{other}').decode()}", own)
        time.sleep(0.05)
    return own
