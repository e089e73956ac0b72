"""The filter stage: an item that a list may not hold gets a score of minus infinity."""

import math

import numpy as np
import torch
from torch import Tensor

from nextlike.data.events import Events
from nextlike.data.fields import Array
from nextlike.data.tensor_events import TensorEvents
from nextlike.ranking.selection import top_k
from nextlike.signals.query import Filters


def resolve_seen(seen: str, *, repeats: bool) -> str:
    """What "auto" means: a user's own items are listed only where the log has repeats."""
    if seen != "auto":
        return seen
    return "include" if repeats else "exclude"


def mask_seen(scores: Tensor, events: Events, seen: str) -> Tensor:
    """Apply "include", "exclude" or "only" to the users' own items. It may write over `scores`."""
    if seen == "include":
        return scores
    if seen == "only":
        kept = events.in_history
        return _keep_pairs(scores, events.user[kept], events.item[kept])
    masked = events.seen
    scores.numpy()[events.user[masked], events.item[masked]] = -np.inf
    return scores


def mask_seen_twin(scores: Tensor, events: TensorEvents, seen: str) -> Tensor:
    """`mask_seen` for one user, with "include" or "exclude", in operations that can be exported to ONNX."""
    if seen == "include":
        return scores
    times_seen = torch.zeros_like(scores).index_add(0, events.item, events.seen.float())
    return scores.masked_fill(times_seen > 0, -math.inf)


def apply_filters(scores: Tensor, filters: Filters) -> Tensor:
    """Apply every filter but `seen`. It may write over `scores`."""
    if filters.allowed is not None:
        scores.masked_fill_(torch.from_numpy(~filters.allowed), -torch.inf)
    if filters.allowed_pairs is not None:
        user, item = filters.allowed_pairs.nonzero()
        scores = _keep_pairs(scores, user, item)
    if filters.excluded_pairs is not None:
        scores.numpy()[filters.excluded_pairs.nonzero()] = -np.inf
    return scores


def keep_most_popular(scores: Tensor, item_counts: Array, count: int, also: Array | None) -> Tensor:
    """Mask all but each user's `count` most popular items, of those that are not masked yet, and those of `also`."""
    popularity = torch.from_numpy(item_counts).float().where(scores > -torch.inf, -torch.inf)
    user, _, item = top_k(popularity, count)
    kept = _keep_pairs(scores, user, item)
    return kept if also is None else scores.where(torch.from_numpy(also), kept)


def _keep_pairs(scores: Tensor, user: Array, item: Array) -> Tensor:
    kept = torch.full_like(scores, -torch.inf)
    kept.numpy()[user, item] = scores.numpy()[user, item]
    return kept
