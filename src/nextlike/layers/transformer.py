"""Transformer blocks. Padding is on the right, so causal attention needs no other mask."""

from collections.abc import Callable
from functools import partial

from torch import Tensor, nn

from nextlike.layers.dropout import Dropout


class Attention(nn.Module):
    """FAT-Rec's Eq. 4. The head width is its own setting, so any number of heads fits any width."""

    def __init__(self, width: int, heads: int, head_width: int) -> None:
        super().__init__()
        self.shape = (heads, head_width)
        self.query = nn.Linear(width, heads * head_width, bias=False)
        self.key = nn.Linear(width, heads * head_width, bias=False)
        self.value = nn.Linear(width, heads * head_width, bias=False)
        self.out = nn.Linear(heads * head_width, width, bias=False)

    def forward(self, steps: Tensor, source: Tensor, rows: int, visible: Tensor | None) -> Tensor:
        """Of [rows * steps, width]. Causal, or both ways over the `visible` [rows, steps]."""
        return self.out(self.gathered(steps, source, rows, visible))

    def gathered(self, steps: Tensor, source: Tensor, rows: int, visible: Tensor | None) -> Tensor:
        mask, parts = None if visible is None else visible[:, None, None], self.by_head(steps, source, rows)
        return self.joined(nn.functional.scaled_dot_product_attention(*parts, attn_mask=mask, is_causal=mask is None))

    def by_head(self, steps: Tensor, source: Tensor, rows: int) -> tuple[Tensor, Tensor, Tensor]:
        """Queries, keys and values, each [rows, heads, steps, head width]."""
        parts = (self.query(steps), self.key(source), self.value(source))
        query, key, value = (part.view(rows, -1, *self.shape).transpose(1, 2) for part in parts)
        return query, key, value

    def joined(self, heads: Tensor) -> Tensor:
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
        self.attention, self.cross_attention, self.feed_forward = attention, cross_attention, feed_forward
        self.dropout = Dropout(dropout)
        self.norm_first = norm_first

    def forward(self, steps: Tensor, encoded: Tensor | None = None, visible: Tensor | None = None) -> Tensor:
        rows = steps.shape[0]
        own_visible = visible if encoded is None else None  # a decoder's self-attention is causal
        flat = steps.flatten(0, 1)
        flat = self._apply_sublayer(lambda own: self.attention(own, own, rows, own_visible), self.norms[0], flat)
        if self.cross_attention is not None and encoded is not None:
            attend = partial(self.cross_attention, source=encoded.flatten(0, 1), rows=rows, visible=visible)
            flat = self._apply_sublayer(attend, self.norms[2], flat)
        flat = self._apply_sublayer(self.feed_forward, self.norms[1], flat)
        return flat.view(steps.shape)

    def _apply_sublayer(self, sublayer: Callable[[Tensor], Tensor], norm: nn.Module, flat: Tensor) -> Tensor:
        if self.norm_first:
            return self.dropout.residual(sublayer(norm(flat)), flat)
        return norm(self.dropout.residual(sublayer(flat), flat))
