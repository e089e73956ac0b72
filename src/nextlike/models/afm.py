"""AFM (Xiao et al. 2017): FM's pairwise products, weighted by attention."""

import torch
from torch import Tensor, nn

from nextlike.data.batch import Candidates
from nextlike.errors import NextlikeError
from nextlike.layers.crossing import build_mlp
from nextlike.layers.dropout import Dropout
from nextlike.models.base import Sizes
from nextlike.models.fields import FieldModel
from nextlike.specs.fields import AfmSpec

MOST_COLUMNS = 100


class Afm(AfmSpec, FieldModel):
    def __init__(self, settings: FieldModel.Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        if len(self.sides) > MOST_COLUMNS:
            raise NextlikeError(
                f"afm weighs every pair of columns, and takes up to {MOST_COLUMNS}. Use arfm or --ignore."
            )
        self.attention = build_mlp([settings.width, *self.hidden_sizes], out=1)
        self.dropout = Dropout(settings.dropout)
        self.projection = nn.Parameter(torch.ones(settings.width))

    def combine(self, fields: Tensor, first_order: Tensor, candidates: Candidates) -> Tensor:
        left, right = torch.triu_indices(len(self.sides), len(self.sides), 1, device=fields.device)
        pairs = fields.index_select(1, left) * fields.index_select(1, right)  # [rows, pairs, width]
        pooled = (self.attention(pairs).softmax(1) * pairs).sum(1)
        # Scaled by the number of pairs, so that uniform attention gives FM.
        return first_order + self.dropout(pooled) @ self.projection * len(left)
