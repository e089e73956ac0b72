"""Leaving mixed precision."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch


def full_precision(values: torch.Tensor) -> AbstractContextManager[Any]:
    kind = values.device.type
    is_mixed = torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)
    return torch.autocast(kind, enabled=False) if is_mixed else nullcontext()
