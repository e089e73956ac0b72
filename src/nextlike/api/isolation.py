"""Public calls run in the state that the library was written for, and give the caller's state back."""

import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any, TypeVar, cast

import torch

from nextlike.runtime.threads import limit_shared_pools, limit_torch_threads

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
        stack.enter_context(_PROCESS_STATE)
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


class _ProcessState:
    """What all threads share. Calls may overlap, so the first one in sets it and the last one out restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._calls = 0
        self._undo = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._calls == 0:
                limit_shared_pools(self._undo)
                if torch.get_default_dtype() != torch.float32:
                    self._undo.callback(torch.set_default_dtype, torch.get_default_dtype())
                    torch.set_default_dtype(torch.float32)
            self._calls += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._calls -= 1
            if self._calls == 0:
                self._undo.close()


_PROCESS_STATE = _ProcessState()
