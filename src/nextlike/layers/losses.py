"""The two tasks' losses."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from nextlike.runtime.random_streams import below

BITS = 1 / math.log(2)  # logits are in base 2, since a CPU's exp2 takes half the time of its exp
LOGITS_AT_ONCE = 2**20  # on a CPU, so that they stay in its cache


class Targets(NamedTuple):
    """Of a softmax. Items are given by their rows in the keys."""

    slot: Tensor  # the query of each; these ascend
    item: Tensor
    weight: Tensor  # of its loss in the sum
    negatives: Tensor  # [groups, negatives]: the queries are cut into as many equal runs
    log_weight: Tensor  # of each negative: the log-Q correction
    clash: Tensor  # each target's place among its negatives, or -1. It is no rival to itself or its basket-mates.


class _SampledSoftmax(torch.autograd.Function):
    """The logits are a step's largest tensor, so they are worked on in place and give their gradients at once."""

    @staticmethod
    def forward(context: Any, queries: Tensor, all_keys: Tensor, all_bias: Tensor, targets: Targets) -> Tensor:
        slot, item, weight, negatives, log_weight, clash = targets
        asking, wanted = queries.index_select(0, slot), all_keys.index_select(0, item)
        gap = torch.linalg.vecdot(asking, wanted).add_(all_bias.index_select(0, item)).neg_()
        (groups, count), negatives, steps = negatives.shape, negatives.flatten(), len(queries)
        keys = all_keys.index_select(0, negatives).view(groups, count, -1)
        bias = all_bias.index_select(0, negatives).view_as(log_weight).add_(log_weight)[:, None]
        queries = nn.functional.pad(queries, (0, 0, 0, -steps % groups)).view(groups, -1, queries.shape[1])
        pull, to_queries = torch.empty_like(gap), torch.empty_like(queries)
        to_keys, to_bias = torch.zeros_like(keys), torch.zeros_like(bias)
        barred, clash, in_bits = (clash >= 0) * -1e4, clash.clamp(min=0), (keys * BITS).mT
        for rows, own in _chunks(slot, groups, queries.shape[1], count):
            mass, row = torch.bmm(queries[:, rows], in_bits).add_(bias, alpha=BITS), slot[own] - rows.start
            mass.view(-1).index_add_(0, torch.add(clash[own], row, alpha=count), barred[own])
            peak = mass.amax(2, keepdim=True)
            total = mass.sub_(peak).exp2_().sum(2, keepdim=True)
            gap[own].add_(total.log().add_(peak, alpha=1 / BITS).take(row))
            torch.mul(gap[own].sigmoid(), weight[own], out=pull[own])
            scale = total.new_zeros(total.numel()).index_add_(0, row, pull[own]).view_as(total).div_(total)
            torch.bmm(mass, keys, out=to_queries[:, rows]).mul_(scale)
            to_keys.baddbmm_(mass.mT, queries[:, rows] * scale)
            to_bias.baddbmm_(scale.mT, mass)
        to_queries, to_keys, to_bias = to_queries.flatten(0, 1)[:steps], to_keys.flatten(0, 1), to_bias.flatten()
        pull = pull.neg_()[:, None]
        context.save_for_backward(
            to_queries.index_add_(0, slot, wanted.mul_(pull)),
            torch.zeros_like(all_keys).index_add_(0, item, asking.mul_(pull)).index_add_(0, negatives, to_keys),
            torch.zeros_like(all_bias).index_add_(0, item, pull[:, 0]).index_add_(0, negatives, to_bias),
        )
        return nn.functional.softplus(gap) @ weight

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return *(each.mul_(gradient) for each in context.saved_tensors), None


def _chunks(slot: Tensor, groups: int, queries: int, keys: int) -> list[tuple[slice, slice]]:
    """Runs of each group's queries, with their runs of targets. Only a lone group can have very many keys."""
    if groups > 1 or not slot.is_cpu or queries * keys <= LOGITS_AT_ONCE:
        return [(slice(0, queries), slice(None))]
    count = -(-queries // max(256, LOGITS_AT_ONCE // keys))
    edges = [*range(0, queries, -(-queries // count)), queries]
    firsts = torch.searchsorted(slot, torch.tensor(edges)).tolist()
    return [(slice(*rows), slice(*own)) for rows, own in zip(pairwise(edges), pairwise(firsts), strict=True)]


def sampled_softmax(queries: Tensor, keys: Tensor, bias: Tensor, targets: Targets) -> Tensor:
    return _SampledSoftmax.apply(queries, keys, bias, targets)


def one_negative(right: Tensor, queries: Tensor, negatives: Tensor, negative_bias: Tensor) -> Tensor:
    """The sigmoid loss of SASRec and of FAT-Rec's Eq. 5: each target against one negative picked at random."""
    pick = below(len(negatives), right.shape, right.device)
    wrong = (queries * negatives.index_select(0, pick)).sum(1) + negative_bias.index_select(0, pick)
    return nn.functional.softplus(-right) + nn.functional.softplus(wrong)


def contrastive(first: Tensor, second: Tensor, group: Tensor) -> Tensor:
    """Each row's InfoNCE between its two views. Other rows of the same `group` are no negatives."""
    views, group = torch.cat([first, second]), group.repeat(2)
    rows = torch.arange(len(views), device=views.device)
    partner = rows.roll(len(first))
    logits = (views @ views.T).masked_fill((group[:, None] == group) & (partner[:, None] != rows), -torch.inf)
    return nn.functional.cross_entropy(logits, partner, reduction="none").view(2, -1).mean(0)


def masked_mean(losses: Tensor, counts: Tensor) -> Tensor:
    return (losses * counts).sum() / counts.sum().clamp(min=1)


def like_loss(logits: Tensor, label: Tensor) -> Tensor:
    losses = nn.functional.binary_cross_entropy_with_logits(logits, (label > 0).float(), reduction="none")
    return masked_mean(losses, label >= 0)
