"""FM (Rendle 2010): a weight for each feature, and a dot product for each pair."""

from torch import Tensor

from nextlike.data.batch import Candidates
from nextlike.layers.crossing import pair_products
from nextlike.models.fields import FieldModel


class Fm(FieldModel):
    def combine(self, fields: Tensor, first_order: Tensor, candidates: Candidates) -> Tensor:
        return first_order + pair_products(fields).sum((1, 2))
