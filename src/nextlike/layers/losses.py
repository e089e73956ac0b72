"""The losses: sampled softmax and binary for the next item, contrastive, and binary cross-entropy for likes."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from nextlike.runtime.random_streams import below

LOG2_E = 1 / math.log(2)  # logits are in base 2, since a CPU's exp2 takes half the time of its exp
LOGITS_AT_ONCE = 2**20  # on a CPU, so that they stay in its cache
FEWEST_QUERIES_AT_ONCE = 256
MASKED_LOGIT = -1e4


class Targets(NamedTuple):
    """The targets and negatives of a sampled softmax. Items are given by their rows in the keys."""

    slot: Tensor  # each target's query, ascending
    item: Tensor
    weight: Tensor  # of each target's loss in the sum
    negatives: Tensor  # [groups, negatives]; the queries are cut into as many equal groups
    log_weight: Tensor  # of each negative: the log-Q correction
    clash: Tensor  # each target's index among its group's negatives, or -1; it is masked there for its whole basket


def sampled_softmax(queries: Tensor, keys: Tensor, bias: Tensor, targets: Targets) -> Tensor:
    """Return the weighted sum of the targets' cross-entropies, where a logit is `query @ key + bias`."""
    return _SampledSoftmax.apply(queries, keys, bias, targets)


class _SampledSoftmax(torch.autograd.Function):
    """The logits are a step's largest tensor, so `forward` computes the gradients too, in place and in chunks.

    A target's loss is softplus(margin), where margin = logsumexp(the negatives' logits) - the target's logit.
    """

    @staticmethod
    def forward(context: Any, queries: Tensor, all_keys: Tensor, all_bias: Tensor, targets: Targets) -> Tensor:
        slot, item, weight, negatives, log_weight, clash = targets
        target_queries = queries.index_select(0, slot)
        target_keys = all_keys.index_select(0, item)
        margin = torch.linalg.vecdot(target_queries, target_keys).add_(all_bias.index_select(0, item)).neg_()

        groups, count = negatives.shape
        negatives = negatives.flatten()
        keys = all_keys.index_select(0, negatives).view(groups, count, -1)
        bias = all_bias.index_select(0, negatives).view_as(log_weight).add_(log_weight)[:, None]
        clash_penalty = (clash >= 0) * MASKED_LOGIT
        clash = clash.clamp(min=0)

        steps, width = queries.shape
        queries = nn.functional.pad(queries, (0, 0, 0, -steps % groups)).view(groups, -1, width)
        grad_margin = torch.empty_like(margin)
        grad_queries = torch.empty_like(queries)
        grad_keys = torch.zeros_like(keys)
        grad_bias = torch.zeros_like(bias)
        for query_rows, target_rows in _make_chunks(slot, groups, queries.shape[1], count):
            row = slot[target_rows] - query_rows.start  # each target's query within the chunk
            logits = torch.baddbmm(bias, queries[:, query_rows], keys.mT, beta=LOG2_E, alpha=LOG2_E)
            clash_index = torch.add(clash[target_rows], row, alpha=count)
            logits.view(-1).index_add_(0, clash_index, clash_penalty[target_rows])
            peak = logits.amax(2, keepdim=True)
            exponentials = logits.sub_(peak).exp2_()
            total = exponentials.sum(2, keepdim=True)
            log_sum_exp = total.log().add_(peak, alpha=1 / LOG2_E)
            margin[target_rows].add_(log_sum_exp.take(row))

            # The gradient of the logits is `exponentials * scale`, which is never formed.
            torch.mul(margin[target_rows].sigmoid(), weight[target_rows], out=grad_margin[target_rows])
            grad_log_sum_exp = total.new_zeros(total.numel()).index_add_(0, row, grad_margin[target_rows])
            scale = grad_log_sum_exp.view_as(total).div_(total)
            torch.bmm(exponentials, keys, out=grad_queries[:, query_rows]).mul_(scale)
            grad_keys.baddbmm_(exponentials.mT, queries[:, query_rows] * scale)
            grad_bias.baddbmm_(scale.mT, exponentials)

        grad_target = grad_margin.neg_()[:, None]
        grad_queries = grad_queries.flatten(0, 1)[:steps]
        grad_queries.index_add_(0, slot, target_keys.mul_(grad_target))
        grad_all_keys = torch.zeros_like(all_keys).index_add_(0, item, target_queries.mul_(grad_target))
        grad_all_keys.index_add_(0, negatives, grad_keys.flatten(0, 1))
        grad_all_bias = torch.zeros_like(all_bias).index_add_(0, item, grad_target[:, 0])
        grad_all_bias.index_add_(0, negatives, grad_bias.flatten())
        context.save_for_backward(grad_queries, grad_all_keys, grad_all_bias)
        return nn.functional.softplus(margin) @ weight

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        grad_queries, grad_keys, grad_bias = context.saved_tensors
        return grad_queries.mul_(gradient), grad_keys.mul_(gradient), grad_bias.mul_(gradient), None


def _make_chunks(slot: Tensor, groups: int, queries: int, keys: int) -> list[tuple[slice, slice]]:
    """Return slices of a group's queries, each with the slice of its targets. Only a single group is ever large."""
    if groups > 1 or not slot.is_cpu or queries * keys <= LOGITS_AT_ONCE:
        return [(slice(0, queries), slice(None))]
    chunks = math.ceil(queries / max(FEWEST_QUERIES_AT_ONCE, LOGITS_AT_ONCE // keys))
    query_edges = [*range(0, queries, math.ceil(queries / chunks)), queries]
    target_edges = torch.searchsorted(slot, torch.tensor(query_edges)).tolist()
    bounds = zip(pairwise(query_edges), pairwise(target_edges), strict=True)
    return [(slice(*query_bounds), slice(*target_bounds)) for query_bounds, target_bounds in bounds]


def binary_loss(target_logits: Tensor, queries: Tensor, negatives: Tensor, negative_bias: Tensor) -> Tensor:
    """Return each target's sigmoid loss against one random negative, as in SASRec and FAT-Rec's Eq. 5."""
    drawn = below(len(negatives), target_logits.shape, target_logits.device)
    negative_logits = (queries * negatives.index_select(0, drawn)).sum(1) + negative_bias.index_select(0, drawn)
    return nn.functional.softplus(-target_logits) + nn.functional.softplus(negative_logits)


def contrastive_loss(first: Tensor, second: Tensor, group: Tensor) -> Tensor:
    """Return each row's InfoNCE loss between its two views. Other rows of the same `group` are no negatives."""
    views = torch.cat([first, second])
    group = group.repeat(2)
    rows = torch.arange(len(views), device=views.device)
    partner = rows.roll(len(first))
    is_excluded = (group[:, None] == group) & (partner[:, None] != rows)
    logits = (views @ views.T).masked_fill(is_excluded, -torch.inf)
    losses = nn.functional.cross_entropy(logits, partner, reduction="none")
    return losses.view(2, -1).mean(0)


def masked_mean(losses: Tensor, mask: Tensor) -> Tensor:
    return (losses * mask).sum() / mask.sum().clamp(min=1)


def like_loss(logits: Tensor, label: Tensor) -> Tensor:
    """Return the mean binary cross-entropy over the rows whose label is not -1."""
    losses = nn.functional.binary_cross_entropy_with_logits(logits, (label > 0).float(), reduction="none")
    return masked_mean(losses, label >= 0)
