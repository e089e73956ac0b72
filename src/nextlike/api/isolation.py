"""Public calls run in the state that the library was written for, and give the caller's state back."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any, TypeVar, cast

import torch

from nextlike.runtime.threads import LIMITED_POOLS, ProcessState
from nextlike.runtime.torch_threads import limit_torch_threads

Function = TypeVar("Function", bound=Callable[..., Any])


def isolate(function: Function) -> Function:
    """Run `function` in `use_own_state`. A generator leaves that state whenever it yields."""
    if not inspect.isgeneratorfunction(function):
        return use_own_state()(function)

    @wraps(function)
    def stream(*args: Any, **kwargs: Any) -> Iterator[Any]:
        values = function(*args, **kwargs)
        while True:
            with use_own_state():
                try:
                    value = next(values)
                except StopIteration:
                    return
            yield value

    return cast(Function, stream)


@contextmanager
def use_own_state() -> Iterator[None]:
    """Gradients on, no autocast, new tensors in float32 on the CPU, and no more threads than there are CPUs."""
    with ExitStack() as stack:
        stack.enter_context(LIMITED_POOLS)
        stack.enter_context(_FLOAT32)
        limit_torch_threads(stack)
        if torch.is_inference_mode_enabled():
            stack.enter_context(torch.inference_mode(False))
        if not torch.is_grad_enabled():
            stack.enter_context(torch.enable_grad())
        for device_type in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device_type):
                stack.enter_context(torch.autocast(device_type, enabled=False))
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        yield


def _use_float32(undo: ExitStack) -> None:
    if torch.get_default_dtype() != torch.float32:
        undo.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)


_FLOAT32 = ProcessState(_use_float32)
