"""Transformer blocks. Padding is on the right, so causal attention needs no other mask."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from nextlike.layers.dropout import Dropout

LONGEST_UNFUSED = 32  # steps; up to here, a CPU's fused attention trains slower than plain products


class Attention(nn.Module):
    """FAT-Rec's Eq. 4. The head width is its own setting, so any number of heads fits any width."""

    def __init__(self, width: int, heads: int, head_width: int) -> None:
        super().__init__()
        self.heads = heads
        self.head_width = head_width
        self.query = nn.Linear(width, heads * head_width, bias=False)
        self.key = nn.Linear(width, heads * head_width, bias=False)
        self.value = nn.Linear(width, heads * head_width, bias=False)
        self.out = nn.Linear(heads * head_width, width, bias=False)

    def forward(self, steps: Tensor, source: Tensor, rows: int, visible: Tensor | None) -> Tensor:
        """Attend from `steps` to `source`, both [rows * steps, width].

        Attention is causal, unless `visible` [rows, steps] says which steps all others may see.
        """
        return self.out(self.attend(steps, source, rows, visible))

    def attend(self, steps: Tensor, source: Tensor, rows: int, visible: Tensor | None) -> Tensor:
        mask = None if visible is None else visible[:, None, None]
        query, key, value = self.split_heads(steps, source, rows)
        if mask is not None and self.training and steps.is_cpu and key.shape[2] <= LONGEST_UNFUSED:
            scores = query @ key.contiguous().mT  # or the product would transpose the keys as it copies them
            hidden = torch.where(mask, 0.0, -torch.inf).to(scores)
            return self.merge_heads(hidden.add(scores, alpha=self.head_width**-0.5).softmax(-1) @ value)
        mixed = nn.functional.scaled_dot_product_attention(query, key, value, attn_mask=mask, is_causal=mask is None)
        return self.merge_heads(mixed)

    def attend_from_one(self, step: Tensor, source: Tensor, visible: Tensor) -> Tensor:
        """`forward` for one `step` a row, [rows, width], with `source` as [rows, steps, width].

        The keys' weights are applied to the query, and the values' to the mixture, so the source is never projected.
        """
        by_head = (self.heads, self.head_width)
        query = self.query(step).unflatten(1, by_head) * self.head_width**-0.5
        probes = (query.transpose(0, 1) @ self.key.weight.unflatten(0, by_head)).transpose(0, 1)
        scores = (probes @ source.mT).masked_fill(~visible[:, None], -torch.inf)
        mixed = scores.softmax(-1) @ source  # [rows, heads, width]
        values = mixed.transpose(0, 1) @ self.value.weight.unflatten(0, by_head).mT
        return self.out(values.transpose(0, 1).flatten(1))

    def split_heads(self, steps: Tensor, source: Tensor, rows: int) -> tuple[Tensor, Tensor, Tensor]:
        """Queries, keys and values, each [rows, heads, steps, head width]."""
        parts = (self.query(steps), self.key(source), self.value(source))
        query, key, value = (part.view(rows, -1, self.heads, self.head_width).transpose(1, 2) for part in parts)
        return query, key, value

    def merge_heads(self, heads: Tensor) -> Tensor:
        return heads.transpose(1, 2).reshape(-1, self.out.in_features)


class Block(nn.Module):
    """An encoder block, or with `cross_attention` a decoder block that also attends to the encoder's output."""

    def __init__(
        self,
        attention: Attention,
        cross_attention: Attention | None,
        feed_forward: nn.Module,
        dropout: float,
        *,
        norm_first: bool,
    ) -> None:
        super().__init__()
        width = attention.out.out_features
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3 if cross_attention else 2))
        self.attention = attention
        self.cross_attention = cross_attention
        self.feed_forward = feed_forward
        self.dropout = Dropout(dropout)
        self.norm_first = norm_first

    def forward(self, steps: Tensor, encoded: Tensor | None = None, visible: Tensor | None = None) -> Tensor:
        rows = steps.shape[0]
        self_visible = visible if encoded is None else None  # a decoder's self-attention is causal
        flat = steps.flatten(0, 1)
        flat = self._apply_sublayer(lambda x: self.attention(x, x, rows, self_visible), self.norms[0], flat)
        if self.cross_attention is not None and encoded is not None:
            attend = partial(self.cross_attention, source=encoded.flatten(0, 1), rows=rows, visible=visible)
            flat = self._apply_sublayer(attend, self.norms[2], flat)
        flat = self._apply_sublayer(self.feed_forward, self.norms[1], flat)
        return flat.view(steps.shape)

    def forward_last(self, steps: Tensor, visible: Tensor) -> Tensor:
        """Return [rows, width]: what an encoder block's `forward` gives at the last step, with no work for others."""
        source = self.norms[0](steps) if self.norm_first else steps
        attend = partial(self.attention.attend_from_one, source=source, visible=visible)
        last = self._apply_sublayer(attend, self.norms[0], steps[:, -1])
        return self._apply_sublayer(self.feed_forward, self.norms[1], last)

    def _apply_sublayer(self, sublayer: Callable[[Tensor], Tensor], norm: nn.Module, flat: Tensor) -> Tensor:
        if self.norm_first:
            return self.dropout.add_residual(sublayer(norm(flat)), flat)
        return norm(self.dropout.add_residual(sublayer(flat), flat))
