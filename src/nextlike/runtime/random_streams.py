"""Random numbers that belong to one thread, so that a seed repeats however threads take turns.

A thread has two generators. The step generator is seeded again for each training step, and serves dropout and
sampling. The run generator is seeded once for a whole fit, and serves the initial weights and calibration.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

# The functions with which layers draw their initial weights. Each takes a `generator`.
RANDOM_FUNCTIONS = frozenset(
    {"rand", "randn", "randint", "randperm", "rand_like", "randn_like", "normal", "bernoulli", "multinomial"}
    | {"uniform_", "normal_", "bernoulli_", "random_", "kaiming_uniform_", "kaiming_normal_"}
)

_thread = threading.local()
_run_generator: ContextVar[torch.Generator | None] = ContextVar("run_generator", default=None)
_loading: ContextVar[bool] = ContextVar("loading", default=False)


def reseed(seed: int, device: torch.device) -> None:
    """Seed this thread's step generator."""
    _thread.generator = torch.Generator().manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


def uniform(shape: tuple[int, ...], device: torch.device, dtype: torch.dtype = torch.float32) -> Tensor:
    """Numbers from 0 to 1, from the step generator."""
    generator = getattr(_thread, "generator", None) if device.type == "cpu" else None
    return torch.rand(shape, generator=generator, device=device, dtype=dtype)


def below(limit: int | Tensor, shape: tuple[int, ...], device: torch.device) -> Tensor:
    """Whole numbers from 0 to `limit` - 1, from the step generator."""
    return (uniform(shape, device, torch.float64) * limit).long()


@contextmanager
def seed_run(seed: int) -> Iterator[None]:
    """Give this thread a seeded run generator for the block."""
    token = _run_generator.set(torch.Generator().manual_seed(seed))
    try:
        yield
    finally:
        _run_generator.reset(token)


def get_run_generator() -> torch.Generator:
    """The run generator. Outside a run it is a new generator with PyTorch's default seed."""
    return _run_generator.get() or torch.Generator()


@contextmanager
def draw_from_run_generator() -> Iterator[None]:
    """In this block, new layers draw their weights from the run generator and not from PyTorch's global one."""
    with _PassGenerator(get_run_generator()):
        yield


@contextmanager
def expect_saved_weights() -> Iterator[None]:
    """Tell the layers built in this block that saved weights will replace theirs."""
    token = _loading.set(True)
    try:
        yield
    finally:
        _loading.reset(token)


def draw_table(rows: int, width: int, spread: float) -> Tensor:
    """Normal initial weights for a large table; zeros, which cost far less, if saved ones will replace them."""
    return torch.zeros(rows, width) if _loading.get() else torch.empty(rows, width).normal_(std=spread)


class _PassGenerator(TorchFunctionMode):
    """Constructors such as `nn.Linear` take no generator. A function mode applies only to the thread that enters it."""

    def __init__(self, generator: torch.Generator) -> None:
        super().__init__()
        self._generator = generator

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if getattr(func, "__name__", "") in RANDOM_FUNCTIONS and kwargs.get("generator") is None:
            kwargs = kwargs | {"generator": self._generator}
        return func(*args, **kwargs)
