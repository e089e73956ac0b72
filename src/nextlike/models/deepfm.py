"""DeepFM (Guo et al. 2017): an FM and hidden layers on the same embeddings."""

from torch import Tensor

from nextlike.data.batch import Candidates
from nextlike.layers.crossing import build_mlp
from nextlike.models.base import Sizes
from nextlike.models.fields import FieldModel
from nextlike.models.fm import Fm


class DeepFm(Fm):
    def __init__(self, settings: FieldModel.Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.deep = build_mlp([self.size, *self.hidden_sizes], settings.dropout, out=1)

    def combine(self, fields: Tensor, first_order: Tensor, candidates: Candidates) -> Tensor:
        return super().combine(fields, first_order, candidates) + self.deep(fields.flatten(1)).squeeze(1)
