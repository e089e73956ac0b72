"""All that a trainer needs to go on from the end of an epoch as if it had never stopped."""

from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from nextlike.data.fields import Array
from nextlike.training.loop import Curve, Trainer


def _tensors(trainer: Trainer) -> dict[str, Tensor]:
    models = {"model": trainer.model, "average": trainer.average, "best": trainer.best}
    tensors = {f"{role}.{name}": each for role, model in models.items() for name, each in model.state_dict().items()}
    for place, moments in enumerate(trainer.optimizer.moments):
        tensors |= {f"moments.{place}.{order}": each for order, each in enumerate(moments)}
    return tensors


def snapshot(trainer: Trainer) -> tuple[dict[str, Any], dict[str, Array]]:
    tensors = _tensors(trainer) | {"random": torch.get_rng_state()}
    if trainer.model.device.type == "cuda":
        tensors["random.cuda"] = torch.cuda.get_rng_state()
    description = {"curve": asdict(trainer.curve), "random": trainer.rng.bit_generator.state}
    return description, {name: tensor.cpu().numpy() for name, tensor in tensors.items()}


def restore(trainer: Trainer, description: dict[str, Any], arrays: dict[str, Array]) -> None:
    for name, tensor in _tensors(trainer).items():
        tensor.copy_(torch.from_numpy(arrays[name]).view_as(tensor))
    torch.set_rng_state(torch.from_numpy(arrays["random"]))
    if trainer.model.device.type == "cuda" and "random.cuda" in arrays:
        torch.cuda.set_rng_state(torch.from_numpy(arrays["random.cuda"]))
    trainer.curve = Curve(**description["curve"])
    trainer.rng.bit_generator.state = description["random"]
