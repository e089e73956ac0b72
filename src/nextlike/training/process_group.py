"""The processes that torchrun started on one job. Without torchrun, a group of one."""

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
    """All methods are collective: every process must call them, in the same order."""

    rank: int = 0
    size: int = 1

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def broadcast(self, value: T) -> T:
        """Return the leader's `value`."""
        box = [value]
        if self.size > 1:
            distributed.broadcast_object_list(box, device=torch.device("cpu"))
        return box[0]

    def require_same(self, value: object, what: str) -> None:
        differs = self.broadcast(value) != value
        if self.reduce_max(differs):
            raise NextlikeError(f"The processes of this job differ in their {what}. Give every machine the same.")

    def gather_interleaved(self, own: Iterator[T]) -> Iterator[T]:
        """Yield each process's first value, then each one's second, and so on. Only the leader gets any."""
        if self.size == 1:
            yield from own
            return
        while True:
            next_value = list(islice(own, 1))  # empty once this process has no more
            if not self.reduce_max(len(next_value)):
                return
            gathered: Any = [None] * self.size if self.is_leader else None
            distributed.gather_object(next_value, gathered)
            yield from chain.from_iterable(gathered or [])

    def reduce_max(self, number: float) -> float:
        """Return the largest `number` of any process."""
        if self.size == 1:
            return number
        tensor = torch.tensor(float(number))
        distributed.all_reduce(tensor, distributed.ReduceOp.MAX)
        return tensor.item()

    def broadcast_tensors(self, tensors: Iterable[Tensor]) -> None:
        """Overwrite the `tensors` with the leader's."""
        if self.size == 1:
            return
        for tensor in tensors:
            distributed.broadcast(tensor.detach(), 0)

    def gather_rows(self, ids: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Gather everyone's ids, and their float32 `rows` divided by the group's size. Padding is zeros for id 0."""
        if self.size == 1:
            return ids, rows
        id_bits = ids.int().view(torch.float32)  # so that one message carries both
        packed = torch.cat([id_bits[:, None], rows / self.size], dim=1)
        padding = int(self.reduce_max(len(ids))) - len(ids)
        packed = torch.nn.functional.pad(packed, (0, 0, 0, padding))
        joined = packed.new_empty(self.size, *packed.shape)
        distributed.all_gather(list(joined), packed)
        all_ids = joined[..., 0].flatten().view(torch.int32).long()
        return all_ids, joined[..., 1:].flatten(0, 1)


SINGLE_PROCESS = ProcessGroup()


@contextmanager
def join_processes() -> Iterator[ProcessGroup]:
    """Connect to the other processes of a torchrun job, and explain a lost connection."""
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
    store = distributed.PrefixStore(_agree_on_prefix(store, rank, size), store)
    distributed.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=LONGEST_WAIT)
    atexit.register(_leave)


def _leave() -> None:
    """A Gloo thread that outlives the interpreter aborts the process. They end when nothing holds their group."""
    gc.unfreeze()
    gc.collect()
    distributed.destroy_process_group()


def _agree_on_prefix(store: distributed.Store, rank: int, size: int) -> str:
    """Agree on a new key prefix, since after a restart torchrun's store still holds the dead processes' addresses."""
    own = secrets.token_hex(8)
    deadline = time.monotonic() + LONGEST_START.total_seconds()
    if rank:
        store.set(f"asks/{rank}", own)
        name = store.get(f"answer/{own}").decode()
        store.add(f"agreed/{name}", 1)
        return name
    while store.add(f"agreed/{own}", 0) < size - 1:
        if time.monotonic() > deadline:
            raise distributed.DistStoreError("not every process started")
        for other in range(1, size):
            asker = store.get(f"asks/{other}").decode()
            store.set(f"answer/{asker}", own)
        time.sleep(0.05)
    return own
