"""A Transformer block with gates, and with a relative position bias in its attention."""

import torch
from torch import Tensor, nn

from nextlike.layers.transformer import Attention

LAG_SCALE = 5.0  # raises the biases' effective learning rate, since they must grow larger than weights do
# A CPU's fused attention gives the biases no gradient, so it trains only on windows too long for a full matrix.
LONGEST_UNFUSED = 256
FUTURE_BIAS = -1e4  # hides the later steps


class GatedAttention(Attention):
    """Causal, with HSTU's two additions (Zhai et al. 2024): a bias for each lag, and a gate on the output."""

    def __init__(self, width: int, heads: int, head_width: int, window: int) -> None:
        super().__init__(width, heads, head_width)
        self.gate = nn.Linear(width, heads * head_width)
        steepness = torch.linspace(1, 0.2, heads)[:, None]
        self.lag_bias = nn.Parameter(-steepness * torch.arange(window).log1p() / LAG_SCALE)

    def attend(self, steps: Tensor, source: Tensor, rows: int, visible: Tensor | None) -> Tensor:
        query, key, value = self.split_heads(steps, source, rows)
        position = torch.arange(query.shape[2], device=steps.device)
        lag = position[:, None] - position
        bias = (self.lag_bias * LAG_SCALE).index_select(1, lag.clamp(min=0).flatten()).view(-1, *lag.shape)
        bias = bias.masked_fill(lag < 0, FUTURE_BIAS)
        if self.training and len(lag) <= LONGEST_UNFUSED:
            scores = (query * self.head_width**-0.5) @ key.mT
            mixed = scores.add_(bias).softmax(-1) @ value
        else:
            mixed = nn.functional.scaled_dot_product_attention(query, key, value, bias.detach()[None].to(query.dtype))
        return self.merge_heads(mixed) * nn.functional.silu(self.gate(steps))


class GatedFeedForward(nn.Module):
    """SwiGLU (Shazeer 2020)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.out = nn.Linear(width, width)

    def forward(self, steps: Tensor) -> Tensor:
        return self.out(nn.functional.silu(self.gate(steps)) * self.value(steps))
