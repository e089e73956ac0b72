"""From scores over the whole catalogue to lists. Every mask is applied here, before top-k."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from nextlike.data.cohort import Cohort
from nextlike.data.events import Events
from nextlike.data.fields import Array

SCORES_AT_ONCE = 3_000_000
MOST_USERS_AT_ONCE = 256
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
        if len(parts) == 1 and not parts[0].user.any():
            return parts[0]
        columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
        order = np.argsort(columns[0], kind="stable")
        return cls(*(column[order] for column in columns))


def chunks(cohort: Cohort, items: int) -> Iterator[tuple[Array, Cohort]]:
    """The users, a few of like history length at a time, with their places in the cohort."""
    size = min(max(SCORES_AT_ONCE // items, 1), MOST_USERS_AT_ONCE)
    if len(cohort) <= 1:
        yield np.arange(len(cohort)), cohort
        return
    order = np.argsort(np.diff(cohort.events.offsets), kind="stable")
    for start in range(0, len(order), size):
        users = order[start : start + size]
        yield users, cohort.select(users)


def mask_seen(scores: Tensor, events: Events, seen: str) -> Tensor:
    if seen == "include":
        return scores
    read = events.in_history
    if seen == "only":
        return keep_pairs(scores, events.user[read], events.item[read])
    scores.numpy()[events.user[read], events.item[read]] = -np.inf
    return scores


def keep_pairs(scores: Tensor, row: Array, item: Array) -> Tensor:
    kept = torch.full_like(scores, -torch.inf)
    kept.numpy()[row, item] = scores.numpy()[row, item]
    return kept


def apply_filters(scores: Tensor, request: Request) -> Tensor:
    if request.allowed is not None:
        scores = scores.masked_fill(torch.from_numpy(~request.allowed), -torch.inf)
    if request.allowed_pairs is not None:
        scores = keep_pairs(scores, *request.allowed_pairs.nonzero())
    if request.excluded_pairs is not None:
        scores.numpy()[request.excluded_pairs.nonzero()] = -np.inf
    return scores


def most_popular(scores: Tensor, item_counts: Array, count: int) -> Tensor:
    row, _, item = top(torch.from_numpy(item_counts).float().where(scores.isfinite(), -torch.inf), count)
    return keep_pairs(scores, row, item)


def favour_tail(scores: Tensor, events: Events, item_counts: Array, tail: float) -> Tensor:
    """ARFM's aging at recommend time: popular items lose score, the more so the more active the user."""
    history = np.bincount(events.user[events.taken], minlength=events.users)
    strength = STRONGEST_TAIL * tail * (history + 3) / (history + 10)
    return scores.addr(torch.from_numpy(strength).float(), torch.from_numpy(np.log1p(item_counts)).float(), alpha=-1)


def log_total(scores: Tensor) -> Array:
    """Each row's logsumexp. torch's own wakes its threads, which for one row takes longer than the sum."""
    peak = np.maximum(scores.numpy().max(1, keepdims=True), np.float32(-1e30))
    return peak[:, 0] + np.log(np.exp(scores.numpy() - peak).sum(1) + np.float32(1e-30))


def top(scores: Tensor, k: int) -> tuple[Array, Array, Array]:
    """The row, rank from 1 and item of each row's k best, leaving out what is masked."""
    best = scores.topk(min(k, scores.shape[1]))
    row, place = np.nonzero(best.values.numpy() > -np.inf)
    return row, place + 1, best.indices.numpy()[row, place]
