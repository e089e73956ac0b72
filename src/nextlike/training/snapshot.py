"""All that a trainer needs to resume as if it had never stopped."""

from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from nextlike.data.fields import Array
from nextlike.training.loop import Curve, Trainer

Snapshot = tuple[dict[str, Any], dict[str, Array]]


def snapshot(trainer: Trainer) -> Snapshot:
    """Return the trainer's progress, and its weights and optimizer state as arrays."""
    arrays = {name: tensor.cpu().numpy() for name, tensor in _collect_tensors(trainer).items()}
    return {"curve": asdict(trainer.curve)}, arrays


def restore(trainer: Trainer, saved: Snapshot | None) -> None:
    """Restore the leader's snapshot, if it has one. The other processes may be on machines that cannot see its file."""
    tensors = _collect_tensors(trainer)
    curve = None
    if saved:
        description, arrays = saved
        curve = description["curve"]
        for name, tensor in tensors.items():
            tensor.copy_(torch.from_numpy(arrays[name]).view_as(tensor))
    curve = trainer.processes.broadcast(curve)
    if curve:
        trainer.curve = Curve(**curve)
        trainer.processes.broadcast_tensors(tensors.values())


def _collect_tensors(trainer: Trainer) -> dict[str, Tensor]:
    models = {"model": trainer.model, "average": trainer.average, "best": trainer.best}
    tensors: dict[str, Tensor] = {}
    for role, model in models.items():
        tensors |= model.state_dict(prefix=f"{role}.")
    for index, tensor in enumerate(trainer.stepper.state()):
        tensors[f"stepper.{index}"] = tensor
    return tensors
