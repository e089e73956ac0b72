"""A small network that predicts a row's label from the counts of its combinations of values."""

import torch
from torch import Tensor, nn

from nextlike.data.batch import Candidates
from nextlike.data.combinations import CombinationCounts
from nextlike.layers.crossing import build_mlp

HIDDEN = 64
DROPOUT = 0.2
PRIOR_ROWS = (1.0, 8.0)  # each rate is given twice: shrunk as if this many average rows had been seen too
FEATURES = len(PRIOR_ROWS) + 2  # for each combination
STEP_SCALE = 0.5  # scales the inputs and the output, and so the steps: it needs smaller ones than embeddings do


class CountNetwork(nn.Module):
    """It sees no ids, and learns by a loss of its own.

    In training a row's counts lack its own label. A network that also knew the ids could work the label out from that.

    Attributes:
        share: Its weight in the model's logit, chosen on validation rows.
    """

    share: Tensor
    like_rate: Tensor
    typical_counts: Tensor  # each combination's mean log count
    needs_context: Tensor  # whether it has a column besides the user and the item

    def __init__(self, combinations: int) -> None:
        super().__init__()
        self.layers = build_mlp([FEATURES * combinations, HIDDEN], DROPOUT, out=1)
        with torch.no_grad():
            for matrix in self.matrices:
                matrix.div_(STEP_SCALE)
        self.register_buffer("share", torch.tensor(0.5))
        self.register_buffer("like_rate", torch.tensor(0.0))
        self.register_buffer("typical_counts", torch.zeros(combinations))
        self.register_buffer("needs_context", torch.zeros(combinations, dtype=torch.bool))

    @property
    def matrices(self) -> list[nn.Parameter]:
        return [weight for weight in self.layers.parameters() if weight.ndim > 1]

    def prepare(self, counted: CombinationCounts, like_rate: float) -> None:
        """Note what is average. Only the first call does so, since the weights are learned relative to it."""
        if self.like_rate:
            return
        self.like_rate.fill_(like_rate).clamp_(1e-4, 1 - 1e-4)
        self.typical_counts.copy_(torch.from_numpy(counted.measure_typical_counts()))
        self.needs_context.copy_(torch.from_numpy(counted.needs_context))

    def forward(self, candidates: Candidates) -> Tensor:
        """Return a logit for each candidate, from its counts."""
        # A list is asked for with no context, and training hides that of some rows to prepare for it.
        has_context = candidates.context.weights.abs().sum(1, keepdim=True) > 0
        is_known = has_context | ~self.needs_context
        not_liked, liked = (candidates.statistics * is_known[:, None]).unbind(1)
        rows = not_liked + liked + 1
        # In units of the average row, so that the log odds are 0 at the overall rate.
        not_liked = not_liked / (1 - self.like_rate)
        liked = liked / self.like_rate
        log_odds = [((liked + prior) / (not_liked + prior)).log() for prior in PRIOR_ROWS]
        features = torch.cat([*log_odds, rows.log() - self.typical_counts, rows.reciprocal()], 1)
        return self.like_rate.logit() + STEP_SCALE * self.layers(STEP_SCALE * features).squeeze(1)
