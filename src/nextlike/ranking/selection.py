"""From scores over the whole catalogue to lists. Every mask is applied here, before top-k."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from nextlike.data.events import Events
from nextlike.data.fields import Array
from nextlike.ranking.chunking import tiles

GROUPS = 512  # of items, whose best scores bound the top k from below
LOWEST = np.finfo(np.float32).min
STRONGEST_TAIL = 1.5


@dataclass(frozen=True)
class Request:
    k: int = 10
    seen: str = "auto"  # or exclude, include, only
    rank_by: str = "next"  # or like, both
    tail: float = 0.0
    allowed: Array | None = None  # bool [items]
    allowed_pairs: sparse.csr_array | None = None  # [users, items]
    excluded_pairs: sparse.csr_array | None = None
    shortlist: int | None = None  # rank only so many, the most popular that the rest allows

    def for_users(self, users: Array) -> "Request":
        if self.allowed_pairs is None and self.excluded_pairs is None:
            return self
        allowed, excluded = (
            None if each is None else each[users] for each in (self.allowed_pairs, self.excluded_pairs)
        )
        return replace(self, allowed_pairs=allowed, excluded_pairs=excluded)


class Lists(NamedTuple):
    """Sorted by user, then rank."""

    user: Array
    rank: Array
    item: Array
    score: Array
    like: Array

    @classmethod
    def joined(cls, parts: "list[Lists]") -> "Lists":
        if not parts:
            return cls(*[np.zeros(0, np.int64)] * 3, *[np.zeros(0, np.float32)] * 2)
        if len(parts) == 1 and not parts[0].user.any():
            return parts[0]
        columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
        order = np.argsort(columns[0], kind="stable")
        return cls(*(column[order] for column in columns))


def mask_seen(scores: Tensor, events: Events, seen: str) -> Tensor:
    if seen == "include":
        return scores
    if seen == "only":
        kept = events.in_history
        return keep_pairs(scores, events.user[kept], events.item[kept])
    masked = events.seen
    scores.numpy()[events.user[masked], events.item[masked]] = -np.inf
    return scores


def keep_pairs(scores: Tensor, row: Array, item: Array) -> Tensor:
    kept = torch.full_like(scores, -torch.inf)
    kept.numpy()[row, item] = scores.numpy()[row, item]
    return kept


def apply_filters(scores: Tensor, request: Request) -> Tensor:
    if request.allowed is not None:
        scores.masked_fill_(torch.from_numpy(~request.allowed), -torch.inf)
    if request.allowed_pairs is not None:
        scores = keep_pairs(scores, *request.allowed_pairs.nonzero())
    if request.excluded_pairs is not None:
        scores.numpy()[request.excluded_pairs.nonzero()] = -np.inf
    return scores


def most_popular(scores: Tensor, item_counts: Array, count: int) -> Tensor:
    row, _, item = top(torch.from_numpy(item_counts).float().where(scores > -torch.inf, -torch.inf), count)
    return keep_pairs(scores, row, item)


def favour_tail(scores: Tensor, events: Events, item_counts: Array, tail: float) -> Tensor:
    """ARFM's aging at recommend time: popular items lose score, the more so the more active the user."""
    history = np.bincount(events.user[events.taken], minlength=events.users)
    strength = STRONGEST_TAIL * tail * (history + 3) / (history + 10)
    return scores.addr(torch.from_numpy(strength).float(), torch.from_numpy(np.log1p(item_counts)).float(), alpha=-1)


def exp_(values: Tensor) -> Tensor:
    """In place, in little over half the time of torch's own."""
    return values.mul_(1 / math.log(2)).exp2_()


def log_total(scores: Tensor) -> Array:
    """Each row's logsumexp. torch's own copies all the scores, and wakes its threads for one short row."""
    totals = []
    for tile in tiles(scores):
        peak = np.maximum(tile.numpy().max(1), np.float32(-1e30))
        powers = exp_(tile - torch.from_numpy(peak[:, None]))
        totals.append(peak + np.log(powers.sum(1).numpy() + np.float32(1e-30)))
    return np.concatenate(totals)


def top(scores: Tensor, k: int) -> tuple[Array, Array, Array]:
    """The row, rank from 1 and item of each row's k best, leaving out what is masked. Ties go to the lower code."""
    parts, first = [], 0
    for tile in map(Tensor.numpy, tiles(scores)):
        pair = np.flatnonzero(tile >= _bound(tile, k))
        row, item = np.divmod(pair, tile.shape[1])
        item = item[np.lexsort((-tile.take(pair), row))]
        rank = np.arange(1, len(row) + 1) - row.searchsorted(row)
        listed = rank <= k
        parts.append((first + row[listed], rank[listed], item[listed]))
        first += len(tile)
    row, rank, item = map(np.concatenate, zip(*parts, strict=True))
    return row, rank, item


def _bound(scores: Array, k: int) -> Array:
    """[rows, 1]: a finite score that each row's k best reach, and few others: the k-th best of the groups' best."""
    (rows, items), groups = scores.shape, max(GROUPS, 4 * k)
    if items >= 2 * groups:
        scores = scores[:, : items - items % groups].reshape(rows, items // groups, groups).max(1)
    place = max(scores.shape[1] - k, 0)
    return np.maximum(np.partition(scores, place, axis=1)[:, place, None], LOWEST)
