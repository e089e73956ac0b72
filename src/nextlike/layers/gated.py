"""A Transformer block with gates, and with attention that knows how far back it looks."""

import torch
from torch import Tensor, nn

from nextlike.layers.transformer import Attention

LAG_SCALE = 5.0  # Adam's steps have one size, and these biases have further to go than a weight
LONGEST_UNFUSED = 256  # steps. A CPU's fused kernel gives the biases no gradient, but keeps no [steps, steps] a row.


class GatedAttention(Attention):
    """Causal, with HSTU's two additions (Zhai et al. 2024): a bias for each lag, and a gate on what was gathered."""

    def __init__(self, width: int, heads: int, head_width: int, window: int) -> None:
        super().__init__(width, heads, head_width)
        self.gate = nn.Linear(width, heads * head_width)
        steepness = torch.linspace(1, 0.2, heads)[:, None]
        self.lag_bias = nn.Parameter(-steepness * torch.arange(window).log1p() / LAG_SCALE)

    def gathered(self, steps: Tensor, source: Tensor, rows: int, visible: Tensor | None) -> Tensor:
        query, key, value = self.by_head(steps, source, rows)
        place = torch.arange(query.shape[2], device=steps.device)
        lag = place[:, None] - place
        bias = (self.lag_bias * LAG_SCALE).index_select(1, lag.clamp(min=0).flatten()).view(-1, *lag.shape)
        bias = bias.masked_fill(lag < 0, -1e4)
        if self.training and len(lag) <= LONGEST_UNFUSED:
            mixed = ((query * self.shape[1] ** -0.5) @ key.mT).add_(bias).softmax(-1) @ value
        else:
            mixed = nn.functional.scaled_dot_product_attention(query, key, value, bias.detach()[None].to(query.dtype))
        return self.joined(mixed) * nn.functional.silu(self.gate(steps))


class GatedFeedForward(nn.Module):
    """SwiGLU (Shazeer 2020)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate, self.value, self.out = (nn.Linear(width, width) for _ in range(3))

    def forward(self, steps: Tensor) -> Tensor:
        return self.out(nn.functional.silu(self.gate(steps)) * self.value(steps))
