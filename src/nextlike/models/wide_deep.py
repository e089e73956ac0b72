"""Wide & Deep (Cheng et al. 2016): a linear model of features and their cross products, beside hidden layers."""

from torch import Tensor

from nextlike.data.batch import Candidates
from nextlike.layers.crossing import build_mlp
from nextlike.models.base import Sizes
from nextlike.models.fields import FieldModel
from nextlike.specs.fields import WideDeepSpec


class WideDeep(WideDeepSpec, FieldModel):
    """The paper picks its cross products by hand. Here they are all pairs of columns."""

    def __init__(self, settings: FieldModel.Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.deep = build_mlp([self.size, *self.hidden_sizes], settings.dropout, out=1)

    def combine(self, fields: Tensor, first_order: Tensor, candidates: Candidates) -> Tensor:
        return first_order + self.deep(fields.flatten(1)).squeeze(1)
