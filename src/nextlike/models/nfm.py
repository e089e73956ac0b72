"""NFM (He and Chua 2017): hidden layers on FM's pairwise products, pooled to one vector."""

from torch import Tensor, nn

from nextlike.data.batch import Candidates
from nextlike.layers.crossing import build_mlp, pair_products
from nextlike.layers.dropout import Dropout
from nextlike.models.base import Sizes
from nextlike.models.fields import FieldModel


class Nfm(FieldModel):
    def __init__(self, settings: FieldModel.Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.deep = nn.Sequential(
            Dropout(settings.dropout), build_mlp([settings.width, *self.hidden_sizes], settings.dropout, out=1)
        )

    def combine(self, fields: Tensor, first_order: Tensor, candidates: Candidates) -> Tensor:
        return first_order + self.deep(pair_products(fields).sum(1)).squeeze(1)
