"""Wide & Deep (Cheng et al. 2016): a linear model of features and their cross products, beside hidden layers."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from nextlike.data.batch import Candidates
from nextlike.layers.crossing import hidden_layers
from nextlike.models.base import Sizes
from nextlike.models.fields import FieldModel
from nextlike.settings import setting


class WideDeep(FieldModel):
    """The paper picks its cross products by hand. Here they are all pairs of feature columns, hashed."""

    @dataclass(frozen=True)
    class Settings(FieldModel.Settings):
        buckets: int = setting(2**16, "Weights that the cross products are hashed into.", minimum=1, maximum=2**26)

    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.crosses = nn.Parameter(torch.zeros(settings.buckets, 1))
        self.deep = hidden_layers([self.size, *self.hidden_sizes], settings.dropout, out=1)

    def combine(self, fields: Tensor, first_order: Tensor, candidates: Candidates) -> Tensor:
        return first_order + self._crossed(candidates) + self.deep(fields.flatten(1)).squeeze(1)

    def _crossed(self, candidates: Candidates) -> Tensor:
        """A column takes part by its first token."""
        columns = [
            candidates.user_fields.tokens[:, self.user_features.offsets],
            self.item_tokens[candidates.item][:, self.item_features.offsets],
            candidates.context.tokens[:, self.context.offsets],
        ]
        tokens = torch.cat(columns, 1).long()
        left, right = torch.triu_indices(tokens.shape[1], tokens.shape[1], 1, device=tokens.device)
        hashed = (tokens[:, left] * 1_000_003 + tokens[:, right] * 7_919 + left * 31 + right) % len(self.crosses)
        # All the pairs move at once in a step, so their sum is scaled to move like one weight.
        return self.crosses.index_select(0, hashed.flatten()).view(hashed.shape).sum(1) / max(len(left), 1) ** 0.5
