"""One user's raw history as the event store would hold it, in tensor operations."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from nextlike.data.events import LEVELS, UNKNOWN, Kind
from nextlike.export.inputs import Given, padded
from nextlike.ingest.labels.rules import COMPARISONS, RatingRule, WordRule
from nextlike.ingest.schema import Schema


class Past(NamedTuple):
    """As `Events`. At least one event has the unknown item, and such events count for nothing."""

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

    def at(self, places: Tensor) -> "Past":
        return Past(*(column.index_select(0, places) for column in self))

    def per_basket(self, values: Tensor) -> Tensor:
        return torch.zeros_like(values).index_add(0, self.basket, values)

    def baskets_before(self, counted: Tensor) -> tuple[Tensor, Tensor]:
        """Of the baskets that hold a `counted` event: how many come before each event's, and how many there are."""
        holds = (self.per_basket(counted.long()) > 0).long()
        return (holds.cumsum(0) - holds).index_select(0, self.basket), holds.sum()

    def in_canonical_order(self) -> "Past":
        """As `Cohort.in_canonical_order`."""
        scrambled = (self.item + 1) * 2654435761 % 2**31 * (self.item != UNKNOWN)
        key = self.per_basket(scrambled).index_select(0, self.basket) % 2**31
        shuffled = self.at((key * 2**31 + places(key)).argsort())
        return shuffled._replace(basket=_numbered(shuffled.basket))


class PastReader(nn.Module):
    """From the graph's inputs to a `Past`, by the model's like rule."""

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self.rule, self.has_like = schema.rule, schema.has_like
        if isinstance(self.rule, RatingRule):
            self.steps = nn.Buffer(torch.tensor(self.rule.steps, dtype=torch.float64))
            self.operands = nn.Buffer(torch.tensor(self.rule.operands, dtype=torch.float64))
        elif isinstance(self.rule, WordRule):
            likes = [value in self.rule.likes for value in self.rule.values]
            self.grades = nn.Buffer(torch.tensor([0, torch.nan, *likes]))  # from level -1

    def forward(self, given: Given) -> Past:
        item = padded(given["items"]).clamp(min=UNKNOWN)
        known = item != UNKNOWN

        def column(name: str, neutral: float, dtype: torch.dtype) -> Tensor:
            return padded(given[name], neutral) if name in given else torch.full_like(item, neutral, dtype=dtype)

        if isinstance(self.rule, WordRule):
            level = column("levels", 0, torch.int64)
            grade = liked = self.grades.index_select(0, level + 1)
        else:
            level, grade, liked = self._rated(column("ratings", torch.nan, torch.float64))
        strength = column("strengths", 1, torch.float32)
        kind = column("kinds", 0, torch.int64).masked_fill(strength < 0, int(Kind.RETURNED))
        blank = item[:, None]  # never read: a model without details has no embedding for them
        details = (padded(given[name]) if name in given else blank for name in ("details_tokens", "details_weights"))
        return Past(
            item,
            _numbered(padded(given["baskets"])),
            column("times", torch.nan, torch.float64),
            kind.masked_fill(~known, int(Kind.SHOWN)),
            level.clamp(0, LEVELS - 1),
            grade.masked_fill(~known, torch.nan),
            liked if self.has_like else torch.full_like(liked, -1),
            torch.where(strength.abs() > 0, strength.abs(), 1),
            *details,
        )

    def _rated(self, rating: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Level, grade and liking, as `RatingRule.read`."""
        if not isinstance(self.rule, RatingRule):
            return torch.zeros_like(rating, dtype=torch.int64), rating.float(), rating.float()
        level = (rating[:, None] >= self.steps).sum(1).clamp(min=1).masked_fill(rating.isnan(), 0)
        liked = COMPARISONS.get(self.rule.comparison, torch.eq)(rating[:, None], self.operands).sum(1) > 0
        return level, rating.float(), liked.float()


def places(values: Tensor) -> Tensor:
    return torch.arange(values.shape[0])  # `len` would fix the length in the graph


def _numbered(basket: Tensor) -> Tensor:
    return (basket != basket.index_select(0, (places(basket) - 1).clamp(min=0))).long().cumsum(0)
