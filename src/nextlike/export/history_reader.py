"""From a graph's inputs to `TensorEvents`: the tensor twin of reading a request's history."""

import torch
from torch import Tensor, nn

from nextlike.data.events import LEVELS, UNKNOWN, Kind
from nextlike.data.tensor_events import TensorEvents, number_baskets
from nextlike.export.inputs import Given, pad_front
from nextlike.ingest.labels.rules import COMPARISONS, RatingRule, WordRule
from nextlike.ingest.schema import Schema


class HistoryReader(nn.Module):
    """Applies the model's like rule, and fills the columns that the graph has no input for."""

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self.rule, self.has_like = schema.rule, schema.has_like
        if isinstance(self.rule, RatingRule):
            self.steps = nn.Buffer(torch.tensor(self.rule.steps, dtype=torch.float64))
            self.operands = nn.Buffer(torch.tensor(self.rule.operands, dtype=torch.float64))
        elif isinstance(self.rule, WordRule):
            likes = [value in self.rule.likes for value in self.rule.values]
            self.grades = nn.Buffer(torch.tensor([0, torch.nan, *likes]))  # by level, from -1

    def forward(self, given: Given) -> TensorEvents:
        item = pad_front(given["items"]).clamp(min=UNKNOWN)
        known = item != UNKNOWN

        def read_column(name: str, neutral: float, dtype: torch.dtype) -> Tensor:
            return pad_front(given[name], neutral) if name in given else torch.full_like(item, neutral, dtype=dtype)

        if isinstance(self.rule, WordRule):
            level = read_column("levels", 0, torch.int64)
            grade = liked = self.grades.index_select(0, level + 1)
        else:
            level, grade, liked = self._read_ratings(read_column("ratings", torch.nan, torch.float64))
        strength = read_column("strengths", 1, torch.float32)
        kind = read_column("kinds", 0, torch.int64).masked_fill(strength < 0, int(Kind.RETURNED))
        if "details_tokens" in given:
            detail_tokens, detail_weights = pad_front(given["details_tokens"]), pad_front(given["details_weights"])
        else:
            detail_tokens = detail_weights = item[:, None]  # never read: such a model has no embedding for them
        return TensorEvents(
            item=item,
            basket=number_baskets(pad_front(given["baskets"])),
            time=read_column("times", torch.nan, torch.float64),
            kind=kind.masked_fill(~known, int(Kind.SHOWN)),
            level=level.clamp(0, LEVELS - 1),
            grade=grade.masked_fill(~known, torch.nan),
            liked=liked if self.has_like else torch.full_like(liked, -1),
            strength=torch.where(strength.abs() > 0, strength.abs(), 1),
            detail_tokens=detail_tokens,
            detail_weights=detail_weights,
            at=given["at"][None] if "at" in given else torch.full((1,), torch.nan, dtype=torch.float64),
        )

    def _read_ratings(self, rating: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each rating's level and grade, and whether it is a like, as `RatingRule.read`."""
        if not isinstance(self.rule, RatingRule):
            return torch.zeros_like(rating, dtype=torch.int64), rating.float(), rating.float()
        level = (rating[:, None] >= self.steps).sum(1).clamp(min=1).masked_fill(rating.isnan(), 0)
        compare = COMPARISONS.get(self.rule.comparison, torch.eq)
        liked = compare(rating[:, None], self.operands).sum(1) > 0
        return level, rating.float(), liked.float()
