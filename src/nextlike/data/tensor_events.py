"""The tensor twin of `Events`: one user's history, in operations that can be exported to ONNX."""

from typing import NamedTuple

import torch
from torch import Tensor

from nextlike.data.events import LATEST, NO_TIME, SECOND, UNKNOWN, Kind


class TensorEvents(NamedTuple):
    """The columns of `Events`. At least one event has the unknown item, and such events count for nothing."""

    item: Tensor
    basket: Tensor  # numbered in order, each below the count of events
    time: Tensor  # float64 seconds, or NaN
    kind: Tensor
    level: Tensor
    grade: Tensor
    liked: Tensor
    strength: Tensor
    detail_tokens: Tensor
    detail_weights: Tensor
    at: Tensor  # [1], and no column: the time that the request named, in float64 seconds, or NaN

    @property
    def taken(self) -> Tensor:
        return self.kind == int(Kind.TAKEN)

    @property
    def in_history(self) -> Tensor:
        return self.kind <= int(Kind.FOLLOW_UP)

    @property
    def seen(self) -> Tensor:
        return self.in_history | (self.kind == int(Kind.UNDONE))

    @property
    def now(self) -> Tensor:
        """[1]: as `Query.now`. With no time named, the user is asked as a stored one is."""
        return torch.where(self.at.isnan(), LATEST, to_microseconds(self.at))

    def select(self, rows: Tensor) -> "TensorEvents":
        return TensorEvents._make([*(column.index_select(0, rows) for column in self[:-1]), self.at])

    def sum_by_basket(self, values: Tensor) -> Tensor:
        return torch.zeros_like(values).index_add(0, self.basket, values)

    def count_baskets(self, counted: Tensor) -> tuple[Tensor, Tensor]:
        """Of the baskets that hold a `counted` event: how many come before each event's, and how many there are."""
        is_counted = (self.sum_by_basket(counted.long()) > 0).long()
        earlier = is_counted.cumsum(0) - is_counted
        return earlier.index_select(0, self.basket), is_counted.sum()

    def ages(self, *, ordered: bool) -> tuple[Tensor, Tensor]:
        """How many baskets of interactions came after each event, or 0 with no order; and how many there are."""
        earlier, baskets = self.count_baskets(self.taken)
        later = (baskets - 1 - earlier).clamp(min=0)
        return (later * int(ordered)).float(), baskets

    def in_canonical_order(self) -> "TensorEvents":
        """As `Histories.in_canonical_order`."""
        item_hash = (self.item + 1) * 2654435761 % 2**31 * (self.item != UNKNOWN)
        basket_hash = self.sum_by_basket(item_hash).index_select(0, self.basket) % 2**31
        order = (basket_hash * 2**31 + positions(basket_hash)).argsort()  # the positions make the sort stable
        events = self.select(order)
        return events._replace(basket=number_baskets(events.basket))


def positions(values: Tensor) -> Tensor:
    """0, 1, 2 and so on, one for each value."""
    return torch.arange(values.shape[0])  # `len` would fix the length in the graph


def to_microseconds(seconds: Tensor) -> Tensor:
    """As `Events.time`."""
    known = ~seconds.isnan()
    return torch.where(known, (seconds.where(known, 0) * SECOND).round().long(), NO_TIME)


def number_baskets(basket: Tensor) -> Tensor:
    """Number each run of equal values, from 0."""
    previous = basket.index_select(0, (positions(basket) - 1).clamp(min=0))
    return (basket != previous).long().cumsum(0)
