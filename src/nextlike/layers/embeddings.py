"""Vectors for ids and for feature columns."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from scipy import sparse
from torch import Tensor, nn

from nextlike.runtime.random_streams import draw_table, uniform

COARSE_SCALES = ((3, 1.5), (9, 0.5))  # each scale's number of points, and its weight
FINE_WEIGHT = 0.2


class Smoothing(nn.Module):
    """Interpolates most of a quantile's embedding from a few coarse points, so that close quantiles learn together."""

    rows: Tensor  # the quantiles' rows in the embedding table
    owner: Tensor  # each one's column
    blends: Tensor  # each one's interpolation weights

    def __init__(self, scales: Sequence[tuple[int, int]], width: int, spread: float) -> None:
        super().__init__()
        points = sum(size for size, _ in COARSE_SCALES)
        self.points = nn.Parameter(torch.randn(len(scales), points, width) * spread)
        quantile = torch.cat([torch.linspace(0, 1, count) for _, count in scales])[:, None]
        blends = []
        for size, weight in COARSE_SCALES:
            distance = (quantile * (size - 1) - torch.arange(size)).abs()
            blends.append((1 - distance).relu() * weight)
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

    offsets: Tensor  # each column's first slot
    column: Tensor  # each slot's column

    def __init__(
        self, slots: Sequence[int], tokens: int, scales: Sequence[tuple[int, int]], width: int, spread: float
    ) -> None:
        super().__init__()
        self.columns = len(slots)
        self.weight = nn.Parameter(torch.randn(tokens, width) * spread)
        self.smoothing = Smoothing(scales, width, spread) if scales else None
        column = torch.arange(self.columns).repeat_interleave(torch.tensor(slots, dtype=torch.int64))
        offsets = torch.tensor([0, *accumulate(slots)][:-1], dtype=torch.int64)
        self.register_buffer("offsets", offsets, persistent=False)
        self.register_buffer("column", column, persistent=False)

    def forward(self, tokens: Tensor, weights: Tensor) -> Tensor:
        """[rows, slots] to [rows, columns, width]."""
        rows, slots = tokens.shape
        if not slots:
            return weights.new_zeros(rows, 0, self.weight.shape[1])
        table = self._compute_table()
        if torch.compiler.is_exporting():  # in ONNX, `embedding_bag` becomes a loop
            in_column = (torch.arange(self.columns)[:, None] == self.column).to(weights)
            return in_column @ (nn.functional.embedding(tokens, table) * weights[..., None])
        sums = _sum_bags(table, tokens, weights, first_slots=self.offsets)
        return sums.view(rows, self.columns, self.weight.shape[1])

    def add_to(self, vectors: Tensor, tokens: Tensor, weights: Tensor) -> Tensor:
        """Add the sum of each row's column vectors to `vectors`."""
        if not self.columns:
            return vectors
        if torch.compiler.is_exporting():
            return vectors + self(tokens, weights).sum(1)
        return vectors + _sum_bags(self._compute_table(), tokens, weights, first_slots=self.offsets[:1])

    def _compute_table(self) -> Tensor:
        return self.weight if self.smoothing is None else self.smoothing(self.weight)


def _sum_bags(table: Tensor, tokens: Tensor, weights: Tensor, *, first_slots: Tensor) -> Tensor:
    """Return [rows * bags, width]: the weighted sums of the embeddings of [rows, slots], cut into bags."""
    rows, slots = tokens.shape
    row = torch.arange(rows, device=tokens.device)[:, None]
    starts = (row * slots + first_slots).flatten()
    offsets = nn.functional.pad(starts, (0, 1), value=rows * slots)
    return _WeightedBags.apply(table, tokens.flatten().long(), weights.flatten(), offsets)


class _WeightedBags(torch.autograd.Function):
    """`embedding_bag`. On a CPU its backward pass is a sparse product, which needs no vector for each slot."""

    @staticmethod
    def forward(context: Any, table: Tensor, tokens: Tensor, weights: Tensor, offsets: Tensor) -> Tensor:
        context.save_for_backward(tokens, weights, offsets)
        context.shape = table.shape
        return nn.functional.embedding_bag(
            tokens, table.detach(), offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
        )

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        tokens, weights, offsets = context.saved_tensors
        if gradient.is_cpu:
            shape = context.shape[0], len(gradient)
            bags = sparse.csc_array((weights.numpy(), tokens.numpy(), offsets.numpy()), shape)
            return torch.from_numpy(bags @ gradient.numpy()), None, None, None
        parts = gradient.repeat_interleave(offsets.diff(), dim=0, output_size=len(tokens)).mul_(weights[:, None])
        return gradient.new_zeros(context.shape).index_add_(0, tokens, parts), None, None, None


class RowTable(nn.Module):
    """An embedding table. With `sparse_gradients`, only the rows that a step looked up get a gradient."""

    def __init__(self, weight: Tensor, *, sparse_gradients: bool) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight, requires_grad=not sparse_gradients)
        self.sparse_gradients = sparse_gradients
        self.prior = 0.0  # with sparse gradients, the L2 penalty that the optimizer applies for each step
        self._looked_up: tuple[Tensor, Tensor] | None = None

    def look_up(self, ids: Tensor) -> Tensor:
        rows = self.weight.index_select(0, ids)
        if self.sparse_gradients and self.training and torch.is_grad_enabled():
            self._looked_up = ids, rows.requires_grad_()
        return rows

    def pop_gradients(self) -> tuple[Tensor, Tensor] | None:
        """Return the ids and gradients of the latest look-up, and forget them. A step makes one look-up at most."""
        if self._looked_up is None:
            return None
        ids, rows = self._looked_up
        self._looked_up = None
        return None if rows.grad is None else (ids, rows.grad)


class IdEmbedding(RowTable):
    """Row 0 is "unknown". It stands in for ids without events, and for a random few in training so that it learns."""

    known: Tensor

    def __init__(self, count: int, width: int, spread: float, dropout: float, *, sparse_gradients: bool) -> None:
        super().__init__(draw_table(count, width, spread), sparse_gradients=sparse_gradients)
        self.dropout = dropout
        self.register_buffer("known", torch.zeros(count, dtype=torch.bool))

    def forward(self, codes: Tensor) -> Tensor:
        is_known = self.known[codes]
        if self.training and self.dropout:
            is_known = is_known & (uniform(codes.shape, codes.device) >= self.dropout)
        return self.look_up(codes * is_known)
