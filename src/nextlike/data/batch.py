"""What a model is handed."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from nextlike.data.fields import Fields

T = TypeVar("T")


class Tokens(NamedTuple):
    """`Fields` as tensors."""

    tokens: Tensor
    weights: Tensor

    @classmethod
    def of(cls, fields: Fields) -> "Tokens":
        return cls(torch.from_numpy(fields.tokens), torch.from_numpy(fields.weights))


class History(NamedTuple):
    """Windows of baskets, a row each, padded on the right. A user's first step holds no basket."""

    gap: Tensor  # [rows, steps]: a bucket of the time since the basket before
    length: Tensor  # [rows]
    user_fields: Tokens  # [rows]
    slot: Tensor  # [events]: row * steps + step
    vector: Tensor  # [events]: the item's row in the item vectors
    level: Tensor  # [events]
    values: Tensor  # [events, 2]: the grade against the item's mean, and log strength
    share: Tensor  # [events]: its weight in its basket
    details: Tokens  # [events]


_NOTHING = torch.empty(0, dtype=torch.int64)
_NO_TOKENS = Tokens(_NOTHING, _NOTHING)
NO_HISTORY = History(_NOTHING, _NOTHING, _NO_TOKENS, _NOTHING, _NOTHING, _NOTHING, _NOTHING, _NOTHING, _NO_TOKENS)


class Candidates(NamedTuple):
    """Items to predict or to judge, each after one step of the history."""

    slot: Tensor
    item: Tensor
    vector: Tensor
    user: Tensor
    user_fields: Tokens
    context: Tokens
    statistics: Tensor  # [candidates, ITEM_STATISTICS + USER_STATISTICS], for a model that reads histories
    aging: Tensor  # [candidates, 2]: user activity and item popularity, from 0 to 1


class Negatives(NamedTuple):
    """Items drawn for each of a few equal runs of the slots: [groups, negatives]."""

    vector: Tensor
    log_weight: Tensor  # how many items of the catalogue each stands for
    clash: Tensor  # for each candidate that is a target, its own place among its group's; otherwise -1


class Batch(NamedTuple):
    """For training. A table is a batch with no history."""

    items: Tensor  # the codes of the items whose vectors it needs; a negated one asks for its features alone
    history: History | None
    candidates: Candidates
    label: Tensor  # 1, 0, or -1 for none
    target: Tensor  # each candidate's row in the item vectors, as a next item
    taken: Tensor  # which candidates are next-item targets
    negatives: Negatives | None


def each_tensor(change: Callable[..., Tensor], *wholes: T) -> T:
    """`change` applied to the tensors at each place in nested tuples of one type."""
    nested: Any = wholes
    if isinstance(nested[0], Tensor):
        return change(*nested)  # type: ignore[return-value]
    return type(nested[0])(*(each_tensor(change, *parts) for parts in zip(*nested, strict=True)))


def moved(parts: T, device: torch.device) -> T:
    def send(tensor: Tensor) -> Tensor:
        # A copy from memory that is not pinned waits for the GPU.
        return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)

    return parts if device.type == "cpu" else each_tensor(send, parts)
