"""The last stage: each user's top k, and the totals that turn scores into log probabilities."""

import math

import numpy as np
import torch
from torch import Tensor

from nextlike.data.fields import Array
from nextlike.ranking.chunking import split_into_tiles

GROUPS = 512  # of items, whose best scores bound the top k from below
MANY_TIES = 200  # in a row; more take longer to sort than to drop
LOWEST = np.finfo(np.float32).min


def top_k(scores: Tensor, k: int) -> tuple[Array, Array, Array]:
    """The row, rank from 1 and item of each row's k best, leaving out what is masked. Ties go to the lower code."""
    if scores.shape[0] == 1:  # the usual request, in half the operations
        values = scores.numpy()[0]
        item = (values >= _find_threshold(values, k)).nonzero()[0]
        item = item[(-values[item]).argsort(kind="stable")[:k]]
        return np.zeros(len(item), np.int64), np.arange(1, len(item) + 1), item
    parts, first_row = [], 0
    for tile in map(Tensor.numpy, split_into_tiles(scores)):
        pairs = _find_contenders(tile, k)
        row, item = np.divmod(pairs, tile.shape[1])
        item = item[np.lexsort((-tile.take(pairs), row))]
        rank = np.arange(1, len(row) + 1) - row.searchsorted(row)
        listed = rank <= k
        parts.append((first_row + row[listed], rank[listed], item[listed]))
        first_row += len(tile)
    row, rank, item = map(np.concatenate, zip(*parts, strict=True))
    return row, rank, item


def _find_contenders(scores: Array, k: int) -> Array:
    """The flat indices of each row's k best, and of few others."""
    threshold = _find_threshold(scores, k)
    is_contender = scores >= threshold
    if np.count_nonzero(is_contender) > len(scores) * (k + MANY_TIES):
        # A baseline gives a whole long tail one score, and only the first k of those can be listed.
        for row, row_scores in enumerate(scores):
            is_tied = row_scores == threshold[row]
            is_tied[is_tied.nonzero()[0][:k]] = False
            is_contender[row] ^= is_tied
    return np.flatnonzero(is_contender)


def top_k_twin(scores: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
    """`top_k` for one user, in operations that can be exported to ONNX.

    Returns at least one item, best first, so that no later operator meets an empty tensor; and the positions among
    them of those to list.
    """
    count = k.clamp(1, len(scores)).item()
    torch._check(count >= 1)
    torch._check(count <= len(scores))
    best_scores, items = scores.topk(count)  # type: ignore[arg-type]
    listed = ((best_scores > -math.inf) & (k > 0)).nonzero()[:, 0]
    return items, listed


def _find_threshold(scores: Array, k: int) -> Array:
    """[..., 1]: a finite score that each row's k best reach, and few others: the k-th best of the groups' best."""
    *rows, items = scores.shape
    groups = max(GROUPS, 4 * k)
    in_group = items // groups
    best = scores[..., : in_group * groups].reshape(*rows, in_group, groups).max(-2) if in_group > 1 else scores.copy()
    kth = max(best.shape[-1] - k, 0)
    best.partition(kth)
    return np.maximum(best[..., kth : kth + 1], LOWEST)


def exp_(values: Tensor) -> Tensor:
    """In place, in little over half the time of torch's own."""
    return values.mul_(1 / math.log(2)).exp2_()


def logsumexp_rows(scores: Tensor) -> Array:
    """Each row's logsumexp. torch's own copies all the scores, and wakes its threads for one short row."""
    if scores.shape[0] == 1:
        values = scores.numpy()[0]
        highest = max(float(values.max()), -1e30)
        return np.array([highest + math.log(float(np.exp(values - highest).sum()) + 1e-30)], np.float32)
    totals = []
    for tile in split_into_tiles(scores):
        peak = np.maximum(tile.numpy().max(1), np.float32(-1e30))
        powers = exp_(tile - torch.from_numpy(peak[:, None]))
        totals.append(peak + np.log(powers.sum(1).numpy() + np.float32(1e-30)))
    return np.concatenate(totals)


def log_softmax_twin(scores: Tensor) -> Tensor:
    """One user's scores less their `logsumexp_rows`, for ONNX. Masked items stay masked, even if all are."""
    return (scores - scores.logsumexp(0)).masked_fill(scores == -math.inf, -math.inf)
