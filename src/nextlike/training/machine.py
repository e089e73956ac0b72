"""The precision that training runs on."""

import torch


def mixes_precision(precision: str, device: torch.device) -> bool:
    """Whether the setting `precision` means bfloat16 autocast on this device."""
    if precision == "auto":
        return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return precision == "mixed"
