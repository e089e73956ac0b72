"""All that a trainer needs to go on from a pause as if it had never stopped."""

from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from nextlike.data.fields import Array
from nextlike.training.loop import Curve, Trainer

Snapshot = tuple[dict[str, Any], dict[str, Array]]


def _tensors(trainer: Trainer) -> dict[str, Tensor]:
    models = {"model": trainer.model, "average": trainer.average, "best": trainer.best}
    tensors = {f"{role}.{name}": each for role, model in models.items() for name, each in model.state_dict().items()}
    return tensors | {f"stepper.{place}": each for place, each in enumerate(trainer.stepper.state())}


def snapshot(trainer: Trainer) -> Snapshot:
    return {"curve": asdict(trainer.curve)}, {name: tensor.cpu().numpy() for name, tensor in _tensors(trainer).items()}


def restore(trainer: Trainer, saved: Snapshot | None) -> None:
    """From the leader's snapshot, if it has one: the other processes may be on machines that cannot see its file."""
    tensors = _tensors(trainer)
    if saved:
        for name, tensor in tensors.items():
            tensor.copy_(torch.from_numpy(saved[1][name]).view_as(tensor))
    if curve := trainer.processes.broadcast(saved[0]["curve"] if saved else None):
        trainer.curve = Curve(**curve)
        trainer.processes.broadcast_tensors(tensors.values())
