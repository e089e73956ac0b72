"""Pre-norm Transformer blocks. Padding is on the right, so causal attention needs no other mask."""

from torch import Tensor, nn

from nextlike.layers.crossing import hidden_layers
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
        mask = None if visible is None else visible[:, None, None]
        parts = (self.query(steps), self.key(source), self.value(source))
        query, key, value = (part.view(rows, -1, *self.shape).transpose(1, 2) for part in parts)
        mixed = nn.functional.scaled_dot_product_attention(query, key, value, mask, is_causal=mask is None)
        return self.out(mixed.transpose(1, 2).reshape(parts[0].shape))


class Block(nn.Module):
    """An encoder block, or with `cross` a decoder block that also attends to the encoder's output."""

    def __init__(self, width: int, heads: int, head_width: int, dropout: float, *, cross: bool = False) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2 + cross))
        self.attention = Attention(width, heads, head_width)
        self.cross_attention = Attention(width, heads, head_width) if cross else None
        self.feed_forward = hidden_layers([width, 2 * width], out=width)
        self.dropout = Dropout(dropout)

    def forward(self, steps: Tensor, encoded: Tensor | None = None, visible: Tensor | None = None) -> Tensor:
        rows, flat, residual = steps.shape[0], steps.flatten(0, 1), self.dropout.residual
        normed = self.norms[0](flat)
        flat = residual(self.attention(normed, normed, rows, visible if encoded is None else None), flat)
        if self.cross_attention is not None and encoded is not None:
            flat = residual(self.cross_attention(self.norms[2](flat), encoded.flatten(0, 1), rows, visible), flat)
        return residual(self.feed_forward(self.norms[1](flat)), flat).view(steps.shape)
