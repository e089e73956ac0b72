"""Leaving mixed precision."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch


def full_precision(values: torch.Tensor) -> AbstractContextManager[Any]:
    kind = values.device.type
    return torch.autocast(kind, enabled=False) if torch.amp.is_autocast_available(kind) else nullcontext()
