"""Deep Crossing (Shan et al. 2016): residual units on the stacked embeddings."""

from torch import Tensor, nn

from nextlike.data.batch import Candidates
from nextlike.layers.crossing import build_mlp
from nextlike.models.base import Sizes
from nextlike.models.fields import FieldModel
from nextlike.specs.fields import DeepCrossingSpec


class DeepCrossing(DeepCrossingSpec, FieldModel):
    def __init__(self, settings: FieldModel.Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        units = (build_mlp([self.size, hidden], settings.dropout, out=self.size) for hidden in self.hidden_sizes)
        self.units = nn.ModuleList(units)
        self.scoring = nn.Linear(self.size, 1, bias=False)

    def combine(self, fields: Tensor, first_order: Tensor, candidates: Candidates) -> Tensor:
        stacked = fields.flatten(1)
        for unit in self.units:
            stacked = (stacked + unit(stacked)).relu()
        return self.scoring(stacked).squeeze(1)
