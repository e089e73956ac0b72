"""Every loss of a step, in one `forward`: DistributedDataParallel synchronises nothing else."""

from contextlib import nullcontext
from typing import NamedTuple

import torch
from torch import Tensor, nn

from nextlike.data.batch import Batch, Negatives
from nextlike.layers.losses import Targets, like_loss, masked_mean, one_negative, sampled_softmax
from nextlike.models.base import LIKE, NEXT, Model
from nextlike.training.machine import mixes_precision


class Items(NamedTuple):
    """What a step reads of the item tables, a row for each of `Batch.items`."""

    vectors: Tensor
    keys: tuple[Tensor, Tensor] | None  # with their biases


def looked_up(model: Model, batch: Batch) -> list[Items]:
    """For each member."""
    vectors = ((member, member.item_vectors(batch.items)) for member in model.members)
    return [Items(own, member.keys(batch.items, own) if NEXT in model.learns else None) for member, own in vectors]


class Objective(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model, self.is_mixed = model, mixes_precision(model.settings.precision, model.device)

    def forward(self, batch: Batch, items: list[Items]) -> Tensor:
        """The members' losses, summed so that each gets the gradient that it would get alone."""
        first, *others = (self._loss(member, batch, own) for member, own in zip(self.model.members, items, strict=True))
        return sum(others, first)

    def _loss(self, model: Model, batch: Batch, items: Items) -> Tensor:
        """FAT-Rec's Eq. 7: the like loss plus alpha times the next-item loss, and whatever the model adds."""
        queries = None
        # Autograd orders nodes by a count that each thread keeps, so this thread's gradients are summed apart.
        vectors = items.vectors.view_as(items.vectors)
        with torch.autocast(model.device.type, torch.bfloat16) if self.is_mixed else nullcontext():
            state = model.encode(batch.history, vectors) if batch.history else None
            losses = list(model.extra_losses(batch, state, vectors).values())
            if LIKE in model.learns:
                logits = model.like(state, batch.candidates, vectors).float()
                losses.append(model.loss_weight(model.settings, LIKE) * like_loss(logits, batch.label))
            if NEXT in model.learns and state:
                queries = model.query(state).flatten(0, 1).float()
        if queries is not None and batch.negatives and items.keys:  # in full precision: the temperature magnifies
            loss = self._next_item_loss(batch, batch.negatives, queries, *items.keys)
            losses.append(model.loss_weight(model.settings, NEXT) * loss)
        return sum(losses[1:], losses[0])

    def _next_item_loss(
        self, batch: Batch, negatives: Negatives, queries: Tensor, keys: Tensor, bias: Tensor
    ) -> Tensor:
        slot, target = batch.candidates.slot, batch.target
        if self.model.settings.loss == "softmax":
            weight = batch.taken / batch.taken.sum().clamp(min=1)
            return sampled_softmax(queries, keys, bias, Targets(slot, target, weight, *negatives))
        own = queries.index_select(0, slot)
        right = (own * keys.index_select(0, target)).sum(1) + bias.index_select(0, target)
        drawn, drawn_bias = (each.index_select(0, negatives.vector.flatten()) for each in (keys, bias))
        return masked_mean(one_negative(right, own, drawn, drawn_bias), batch.taken)
