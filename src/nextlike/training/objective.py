"""Every loss of a step, in one `forward`: DistributedDataParallel synchronises nothing else."""

from contextlib import nullcontext
from typing import NamedTuple

import torch
from torch import Tensor, nn

from nextlike.data.batch import Batch, Negatives
from nextlike.layers.losses import Targets, binary_loss, like_loss, masked_mean, sampled_softmax
from nextlike.models.base import LIKE, NEXT, Model
from nextlike.training.machine import mixes_precision


class Items(NamedTuple):
    """What a step reads of the item tables, a row for each of `Batch.items`."""

    vectors: Tensor
    keys: tuple[Tensor, Tensor] | None  # with their biases


def look_up_items(model: Model, batch: Batch) -> list[Items]:
    """Look up the batch's items in the tables of each member."""
    items = []
    for member in model.members:
        vectors = member.item_vectors(batch.items)
        keys = member.keys(batch.items, vectors) if NEXT in model.learns else None
        items.append(Items(vectors, keys))
    return items


class Objective(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model
        self.is_mixed = mixes_precision(model.settings.precision, model.device)

    def forward(self, batch: Batch, items: list[Items]) -> Tensor:
        """The members' losses, summed so that each gets the gradient that it would get alone."""
        members = zip(self.model.members, items, strict=True)
        losses = [self._compute_loss(member, batch, member_items) for member, member_items in members]
        return sum(losses[1:], losses[0])

    def _compute_loss(self, model: Model, batch: Batch, items: Items) -> Tensor:
        """FAT-Rec's Eq. 7: the like loss plus alpha times the next-item loss, and whatever the model adds."""
        queries = None
        # Autograd orders nodes by a counter that each thread keeps. This view makes it sum this thread's gradients
        # first, so that the result does not depend on the thread that looked the items up.
        vectors = items.vectors.view_as(items.vectors)
        with torch.autocast(model.device.type, torch.bfloat16) if self.is_mixed else nullcontext():
            state = model.encode(batch.history, vectors) if batch.history else None
            losses = list(model.extra_losses(batch, state, vectors).values())
            if LIKE in model.learns:
                logits = model.like(state, batch.candidates, vectors).float()
                losses.append(model.loss_weight(model.settings, LIKE) * like_loss(logits, batch.label))
            if NEXT in model.learns and state:
                queries = model.query(state).flatten(0, 1).float()
        if queries is not None and batch.negatives and items.keys:
            # In full precision, since the temperature magnifies rounding errors.
            loss = self._compute_next_item_loss(batch, batch.negatives, queries, *items.keys)
            losses.append(model.loss_weight(model.settings, NEXT) * loss)
        return sum(losses[1:], losses[0])

    def _compute_next_item_loss(
        self, batch: Batch, negatives: Negatives, queries: Tensor, keys: Tensor, bias: Tensor
    ) -> Tensor:
        slot, target = batch.candidates.slot, batch.target
        if self.model.settings.loss == "softmax":
            weight = batch.taken / batch.taken.sum().clamp(min=1)
            targets = Targets(slot, target, weight, negatives.vector, negatives.log_weight, negatives.clash)
            return sampled_softmax(queries, keys, bias, targets)
        target_queries = queries.index_select(0, slot)
        target_logits = (target_queries * keys.index_select(0, target)).sum(1) + bias.index_select(0, target)
        negative_keys = keys.index_select(0, negatives.vector.flatten())
        negative_bias = bias.index_select(0, negatives.vector.flatten())
        losses = binary_loss(target_logits, target_queries, negative_keys, negative_bias)
        return masked_mean(losses, batch.taken)
