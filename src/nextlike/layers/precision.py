"""Switch mixed precision off for a block of code."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch


def full_precision(values: torch.Tensor) -> AbstractContextManager[Any]:
    """Return a context in which autocast is off on the device of `values`."""
    device_type = values.device.type
    is_mixed = torch.amp.is_autocast_available(device_type) and torch.is_autocast_enabled(device_type)
    return torch.autocast(device_type, enabled=False) if is_mixed else nullcontext()
