"""The device that training runs on. A run on the CPU starts no GPU."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch

from nextlike.errors import NextlikeError
from nextlike.models.base import Model
from nextlike.runtime import launch
from nextlike.runtime.notes import add_note
from nextlike.runtime.random_streams import seed_run
from nextlike.training.process_group import SINGLE_PROCESS, ProcessGroup

CPU = torch.device("cpu")
_global_generators_lock = threading.RLock()


@contextmanager
def use_device(
    name: str, seed: int, processes: ProcessGroup = SINGLE_PROCESS, *, model_class: type[Model] | None = None
) -> Iterator[torch.device]:
    """Choose the device, and seed this thread's random numbers. The caller's random state is left as it was."""
    device = choose_device(name, processes)
    gpus = [torch.cuda.current_device()] if device.type == "cuda" else []
    # Dropout on a GPU draws from a global generator, and so may a model from another package.
    is_outside_model = model_class is not None and not model_class.is_built_in()
    global_seed = _borrow_global_generators(seed, gpus) if gpus or is_outside_model else nullcontext()
    with seed_run(seed), global_seed:
        try:
            yield device
        except RuntimeError as error:
            if not (gpus and _is_out_of_gpu_memory(error)):
                raise
            raise NextlikeError(
                "The GPU ran out of memory. Stop what else uses it, or fit with a smaller --set batch or with "
                "--set device=cpu. To run any command on the CPU, set CUDA_VISIBLE_DEVICES=-1 in the environment."
            ) from error


@contextmanager
def _borrow_global_generators(seed: int, gpus: list[int]) -> Iterator[None]:
    """Seed PyTorch's global generators, and restore them afterwards. Threads that need them take turns."""
    # With no list, fork_rng would start every GPU. torch.manual_seed would likewise seed them all.
    with _global_generators_lock, torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.manual_seed(seed)
        yield


def choose_device(name: str, processes: ProcessGroup = SINGLE_PROCESS) -> torch.device:
    """Return the device for `cpu`, `cuda` or `auto`. A job uses GPUs only if all of its processes can."""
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
        add_note(f"training on the CPU, because {cause}")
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
    says_so = "out of memory" in str(error) or "_ALLOC_FAILED" in str(error)
    return isinstance(error, torch.OutOfMemoryError) or says_so
