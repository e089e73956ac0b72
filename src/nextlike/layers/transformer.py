"""Pre-norm Transformer blocks. Padding is on the right, so causal attention needs no other mask."""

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
        self, attention: Attention, cross_attention: Attention | None, feed_forward: nn.Module, dropout: float
    ) -> None:
        super().__init__()
        width = attention.out.out_features
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3 if cross_attention else 2))
        self.attention, self.cross_attention, self.feed_forward = attention, cross_attention, feed_forward
        self.dropout = Dropout(dropout)

    def forward(self, steps: Tensor, encoded: Tensor | None = None, visible: Tensor | None = None) -> Tensor:
        rows, flat, residual = steps.shape[0], steps.flatten(0, 1), self.dropout.residual
        normed = self.norms[0](flat)
        flat = residual(self.attention(normed, normed, rows, visible if encoded is None else None), flat)
        if self.cross_attention is not None and encoded is not None:
            flat = residual(self.cross_attention(self.norms[2](flat), encoded.flatten(0, 1), rows, visible), flat)
        return residual(self.feed_forward(self.norms[1](flat)), flat).view(steps.shape)
