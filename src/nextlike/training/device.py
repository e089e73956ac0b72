"""The device that training runs on. A run on the CPU starts no GPU."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from nextlike.errors import NextlikeError
from nextlike.runtime import launch
from nextlike.training.process_group import SINGLE_PROCESS, ProcessGroup

CPU = torch.device("cpu")
log = logging.getLogger("nextlike")


@contextmanager
def use_device(name: str, seed: int, processes: ProcessGroup = SINGLE_PROCESS) -> Iterator[torch.device]:
    """Choose the device, and seed PyTorch for it. The caller's random state comes back afterwards."""
    device = choose_device(name, processes)
    gpus = [torch.cuda.current_device()] if device.type == "cuda" else []
    # With no list, fork_rng would start every GPU. torch.manual_seed would likewise seed them all.
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.manual_seed(seed)
        try:
            yield device
        except RuntimeError as error:
            if not (gpus and _is_out_of_gpu_memory(error)):
                raise
            raise NextlikeError(
                "The GPU ran out of memory. Stop what else uses it, or fit with a smaller --set batch or with "
                "--set device=cpu. To run any command on the CPU, set CUDA_VISIBLE_DEVICES=-1 in the environment."
            ) from error


def choose_device(name: str, processes: ProcessGroup = SINGLE_PROCESS) -> torch.device:
    """The device for `cpu`, `cuda` or `auto`. A team uses GPUs only if all of its processes can."""
    if name == "cpu":
        return CPU
    has_gpu = torch.cuda.is_available()
    fault = _find_gpu_fault() if has_gpu else "PyTorch finds no GPU"
    any_fault = processes.reduce_max(fault is not None)
    if not any_fault:
        return torch.device("cuda")
    cause = fault or "another process of this job has no working GPU"
    if name == "cuda":
        raise NextlikeError(f"device=cuda was set, but {cause}. Leave the setting out to use the CPU.")
    if has_gpu:
        log.warning("note: training on the CPU, because %s", cause)
    return CPU


def _find_gpu_fault() -> str | None:
    """Run one kernel. `is_available` is true also of a card that is full, or that this PyTorch was not built for."""
    try:
        if launch.is_launched():
            torch.cuda.set_device(launch.local_rank() % torch.cuda.device_count())
        torch.ones(1, device="cuda").item()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        first_line = str(error).partition("\n")[0]
        return f"PyTorch cannot use the GPU ({first_line})"
    return None


def _is_out_of_gpu_memory(error: RuntimeError) -> bool:
    """Only PyTorch's allocator has an error class for it. The driver, cuBLAS, cuDNN and cuFFT say so in words."""
    is_said = "out of memory" in str(error) or "_ALLOC_FAILED" in str(error)
    return isinstance(error, torch.OutOfMemoryError) or is_said
