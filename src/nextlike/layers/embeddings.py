"""Vectors for ids and for feature columns."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn

from nextlike.runtime.random_streams import uniform

COARSE_SCALES = ((3, 1.5), (9, 0.5))  # the points on each, and its weight
FINE_WEIGHT = 0.2


class Smoothing(nn.Module):
    """Makes a quantile's embedding mostly a blend of a few coarse points', so that neighbours learn together."""

    rows: Tensor
    owner: Tensor
    blends: Tensor

    def __init__(self, scales: Sequence[tuple[int, int]], width: int, spread: float) -> None:
        super().__init__()
        self.points = nn.Parameter(torch.randn(len(scales), sum(size for size, _ in COARSE_SCALES), width) * spread)
        place = torch.cat([torch.linspace(0, 1, count) for _, count in scales])[:, None]
        blends = [
            (1 - (place * (size - 1) - torch.arange(size)).abs()).relu() * weight for size, weight in COARSE_SCALES
        ]
        rows = [torch.arange(first, first + count) for first, count in scales]
        owner = torch.repeat_interleave(torch.tensor([count for _, count in scales]))
        self.register_buffer("rows", torch.cat(rows), persistent=False)
        self.register_buffer("owner", owner, persistent=False)
        self.register_buffer("blends", torch.cat(blends, 1)[..., None], persistent=False)

    def forward(self, table: Tensor) -> Tensor:
        coarse = (self.blends * self.points.index_select(0, self.owner)).sum(1)
        return table.index_copy(0, self.rows, coarse + FINE_WEIGHT * table.index_select(0, self.rows))


class FieldEmbedding(nn.Module):
    """A vector a column: the weighted sum of the embeddings of its tokens."""

    offsets: Tensor
    column: Tensor

    def __init__(
        self, slots: Sequence[int], tokens: int, scales: Sequence[tuple[int, int]], width: int, spread: float
    ) -> None:
        super().__init__()
        self.columns = len(slots)
        self.weight = nn.Parameter(torch.randn(tokens, width) * spread)
        self.smoothing = Smoothing(scales, width, spread) if scales else None
        column = torch.arange(self.columns).repeat_interleave(torch.tensor(slots, dtype=torch.int64))
        self.register_buffer("offsets", torch.tensor([0, *accumulate(slots)][:-1], dtype=torch.int64), persistent=False)
        self.register_buffer("column", column, persistent=False)

    def forward(self, tokens: Tensor, weights: Tensor) -> Tensor:
        """[rows, slots] to [rows, columns, width]."""
        rows, slots = tokens.shape
        if not slots:
            return weights.new_zeros(rows, 0, self.weight.shape[1])
        table = self.weight if self.smoothing is None else self.smoothing(self.weight)
        if torch.compiler.is_exporting():  # ONNX has no bag but a loop
            member = (torch.arange(self.columns)[:, None] == self.column).to(weights)
            return member @ (nn.functional.embedding(tokens, table) * weights[..., None])
        offsets = (torch.arange(rows, device=tokens.device)[:, None] * slots + self.offsets).flatten()
        column = (torch.arange(rows, device=tokens.device)[:, None] * self.columns + self.column).flatten()
        sums = _WeightedBags.apply(table, tokens.flatten().long(), weights.flatten(), offsets, column)
        return sums.view(rows, self.columns, self.weight.shape[1])

    def added_to(self, vectors: Tensor, tokens: Tensor, weights: Tensor) -> Tensor:
        return vectors + self(tokens, weights).sum(1) if self.columns else vectors


class _WeightedBags(torch.autograd.Function):
    """`embedding_bag`, with a backward pass that skips the unused slots."""

    @staticmethod
    def forward(context: Any, table: Tensor, tokens: Tensor, weights: Tensor, offsets: Tensor, bag: Tensor) -> Tensor:
        context.save_for_backward(tokens, weights, bag)
        context.shape = table.shape
        return nn.functional.embedding_bag(tokens, table.detach(), offsets, mode="sum", per_sample_weights=weights)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None, None, None]:
        tokens, weights, bag = context.saved_tensors
        if weights.is_cpu:  # on a GPU, finding them would make the host wait
            used = weights.nonzero().squeeze(1)
            tokens, weights, bag = tokens[used], weights[used], bag[used]
        parts = gradient.index_select(0, bag).mul_(weights[:, None])
        return gradient.new_zeros(context.shape).index_add_(0, tokens, parts), None, None, None, None


class RowTable(nn.Module):
    """A row of weights an id. Trained `by_rows`, only the rows that a step looked up get a gradient."""

    def __init__(self, weight: Tensor, *, by_rows: bool) -> None:
        super().__init__()
        self.weight, self.by_rows = nn.Parameter(weight, requires_grad=not by_rows), by_rows
        self.prior = 0.0  # by rows: the precision, for each step, of a normal prior that the optimizer applies
        self._looked_up: tuple[Tensor, Tensor] | None = None

    def rows(self, ids: Tensor) -> Tensor:
        rows = self.weight.index_select(0, ids)
        if self.by_rows and self.training and torch.is_grad_enabled():
            self._looked_up = ids, rows.requires_grad_()
        return rows

    def taken_gradients(self) -> tuple[Tensor, Tensor] | None:
        """The ids and gradients of the look-up since the last call. A step makes one at most."""
        looked_up, self._looked_up = self._looked_up, None
        return None if looked_up is None or looked_up[1].grad is None else (looked_up[0], looked_up[1].grad)


class IdEmbedding(RowTable):
    """Row 0 is "unknown". It stands in for ids without events, and for a random few in training so that it learns."""

    known: Tensor

    def __init__(self, count: int, width: int, spread: float, dropout: float, *, by_rows: bool) -> None:
        super().__init__(torch.empty(count, width).normal_(std=spread), by_rows=by_rows)
        self.dropout = dropout
        self.register_buffer("known", torch.zeros(count, dtype=torch.bool))

    def forward(self, codes: Tensor) -> Tensor:
        own = self.known[codes]
        if self.training and self.dropout:
            own = own & (uniform(codes.shape, codes.device) >= self.dropout)
        return self.rows(codes * own)
