"""The tensors that a model gets as input."""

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
    """Windows of baskets, one a row, padded on the right. A user's first step holds no basket.

    The events of all rows are listed end to end. Each names its step by a slot: row * steps + step.
    """

    gap: Tensor  # [rows, steps]: a bucket of the time since the basket before
    length: Tensor  # [rows]
    user_fields: Tokens  # [rows]
    slot: Tensor  # [events]
    vector: Tensor  # [events]: the item's row in the item vectors
    level: Tensor  # [events]: which rating or event type, from 1; 0 for none
    values: Tensor  # [events, 2]: the rating less the item's bias, and log strength
    share: Tensor  # [events]: its weight in its basket
    details: Tokens  # [events]


_NOTHING = torch.empty(0, dtype=torch.int64)
_NO_TOKENS = Tokens(_NOTHING, _NOTHING)
NO_HISTORY = History(_NOTHING, _NOTHING, _NO_TOKENS, _NOTHING, _NOTHING, _NOTHING, _NOTHING, _NOTHING, _NO_TOKENS)


class Candidates(NamedTuple):
    """Items to score, each after one step of a history. Every tensor has a row a candidate."""

    slot: Tensor  # the last step that the candidate may see
    item: Tensor  # the item's code
    vector: Tensor  # its row in the item vectors
    user: Tensor  # the user's code
    user_fields: Tokens
    context: Tokens
    # [candidates, ITEM_STATISTICS + USER_STATISTICS] for a model that reads histories; for another, any counts of
    # combinations, as [candidates, 2, combinations]
    statistics: Tensor
    aging: Tensor  # [candidates, 2]: user activity and item popularity, from 0 to 1


class Negatives(NamedTuple):
    """Sampled negatives. The slots are cut into equal groups, and each group has its own."""

    vector: Tensor  # [groups, negatives]: rows in the item vectors
    log_weight: Tensor  # how many items of the catalogue each stands for
    clash: Tensor  # for each candidate that is a target, its index among its group's negatives; otherwise -1


class Batch(NamedTuple):
    """One training step's data. A table's batch has no history."""

    items: Tensor  # the codes of the items whose vectors it needs; a negated one asks for its features alone
    history: History | None
    candidates: Candidates
    label: Tensor  # 1, 0, or -1 for none
    target: Tensor  # each candidate's row in the item vectors, as a next item
    taken: Tensor  # which candidates are next-item targets
    negatives: Negatives | None


def map_tensors(function: Callable[..., Tensor], *trees: T) -> T:
    """Apply `function` to the corresponding tensors of nested named tuples, and keep their structure."""
    nested: Any = trees
    if isinstance(nested[0], Tensor):
        return function(*nested)  # type: ignore[return-value]
    return type(nested[0])(*(map_tensors(function, *parts) for parts in zip(*nested, strict=True)))


def to_device(parts: T, device: torch.device) -> T:
    """Return nested named tuples of CPU tensors on `device`."""

    def send(tensor: Tensor) -> Tensor:
        # A copy from memory that is not pinned waits for the GPU.
        if device.type == "cuda":
            tensor = tensor.pin_memory()
        return tensor.to(device, non_blocking=True)

    return parts if device.type == "cpu" else map_tensors(send, parts)
