"""The two tasks' losses."""

from typing import Any

import torch
from torch import Tensor, nn


class _LogPartition(torch.autograd.Function):
    """Each query's logsumexp over the keys. The logits are a step's largest tensor, so all is done in place on one."""

    @staticmethod
    def forward(context: Any, queries: Tensor, keys: Tensor, bias: Tensor, excluded: Tensor) -> Tensor:
        logits = torch.addmm(bias, queries, keys.T)
        logits.view(-1).index_fill_(0, excluded, -1e4)
        peak = logits.amax(1, keepdim=True)
        total = logits.sub_(peak).exp_().sum(1, keepdim=True)
        context.save_for_backward(queries, keys, logits, total)
        return (peak + total.log()).squeeze(1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        queries, keys, mass, total = context.saved_tensors
        scale = gradient[:, None] / total
        return (mass @ keys).mul_(scale), mass.T @ (queries * scale), (scale.T @ mass).squeeze(0), None


def sampled_softmax(
    right: Tensor, slot: Tensor, queries: Tensor, negatives: Tensor, negative_bias: Tensor, excluded: Tensor
) -> Tensor:
    """Each target's loss, from its own logit `right` and the query at its `slot`. Basket-mates are not rivals."""
    wrong: Tensor = _LogPartition.apply(queries, negatives, negative_bias, excluded)
    return nn.functional.softplus(wrong.index_select(0, slot) - right)


def one_negative(right: Tensor, queries: Tensor, negatives: Tensor, negative_bias: Tensor) -> Tensor:
    """The sigmoid loss of SASRec and of FAT-Rec's Eq. 5: each target against one negative picked at random."""
    pick = torch.randint(len(negatives), right.shape, device=right.device)
    wrong = (queries * negatives.index_select(0, pick)).sum(1) + negative_bias.index_select(0, pick)
    return nn.functional.softplus(-right) + nn.functional.softplus(wrong)


def contrastive(first: Tensor, second: Tensor, group: Tensor) -> Tensor:
    """InfoNCE between two views of each row. Other rows of the same `group` are no negatives."""
    views, group = torch.cat([first, second]), group.repeat(2)
    rows = torch.arange(len(views), device=views.device)
    partner = rows.roll(len(first))
    barred = group[:, None] == group
    barred[rows, partner] = False
    return nn.functional.cross_entropy((views @ views.T).masked_fill(barred, -torch.inf), partner)


def masked_mean(losses: Tensor, counts: Tensor) -> Tensor:
    return (losses * counts).sum() / counts.sum().clamp(min=1)


def like_loss(logits: Tensor, label: Tensor) -> Tensor:
    losses = nn.functional.binary_cross_entropy_with_logits(logits, (label > 0).float(), reduction="none")
    return masked_mean(losses, label >= 0)
