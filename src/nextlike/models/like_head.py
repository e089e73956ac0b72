"""From a history's state and a candidate to the logit of liking it."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from nextlike.data.batch import Candidates, History
from nextlike.data.statistics import ITEM_STATISTICS
from nextlike.data.timeline import USER_STATISTICS
from nextlike.layers.crossing import ITEM_SIDE, NO_SIDE, USER_SIDE, Arfm, build_mlp
from nextlike.layers.dropout import Dropout
from nextlike.layers.normalization import normalize
from nextlike.models.base import Model, Sizes, State
from nextlike.specs.arfm import WIDEST_GATE, ArfmSettings

FIELD_WIDTH = 12
HIDDEN = 48
TASTE_SHRINKAGE = 20  # events; a short history's taste stays near zero
AFFINITY_SCALE = 8
DROPOUT = 0.5  # on the learned inputs, which would overfit long before the next-item task does


def build_arfm(
    settings: ArfmSettings,
    sides: Sequence[int],
    width: int,
    hidden: Sequence[int],
    dropout: float,
    *,
    hidden_sigmoid: bool = False,
    scalar_parts: bool = False,
) -> Arfm:
    return Arfm(
        sides,
        width,
        hidden,
        dropout,
        fm=settings.fm,
        residual=settings.residual,
        gate=settings.gate,
        widest_gate=WIDEST_GATE,
        aging=settings.aging,
        hidden_sigmoid=hidden_sigmoid,
        scalar_parts=scalar_parts,
    )


class LikeHead(nn.Module):
    """ARFM, or with no ARFM settings a plain MLP, over the state, the candidate, their product and the statistics."""

    def __init__(self, width: int, sizes: Sizes, arfm: ArfmSettings | None, *, trains_items: bool) -> None:
        super().__init__()
        self.trains_items = trains_items
        inputs = (width, USER_STATISTICS, width, ITEM_STATISTICS, width, width)
        sides = [USER_SIDE, USER_SIDE, ITEM_SIDE, ITEM_SIDE, NO_SIDE, NO_SIDE] + [NO_SIDE] * len(sizes.context.slots)
        self.projections = nn.ModuleList(nn.Linear(size, FIELD_WIDTH, bias=False) for size in inputs)
        self.dropout = Dropout(DROPOUT)
        self.context = Model.field_embedding(sizes.context, FIELD_WIDTH)
        self.arfm = build_arfm(arfm, sides, FIELD_WIDTH, [HIDDEN], dropout=0) if arfm else None
        self.mlp = None if arfm else build_mlp([len(sides) * FIELD_WIDTH, HIDDEN, HIDDEN], out=1)
        self.linear = nn.Linear(ITEM_STATISTICS + USER_STATISTICS + 1, 1)  # Eq. 8's first-order term
        with torch.no_grad():  # start as a bias model: the item's bias plus the user's
            self.linear.weight.zero_()[0, [0, ITEM_STATISTICS]] = 1.5

    def forward(self, state: State, candidates: Candidates, vectors: Tensor) -> Tensor:
        user = state.outputs.flatten(0, 1).index_select(0, candidates.slot)
        # With a gradient into the candidate, the head memorises labels while the next-item task is still learning.
        item_vectors = vectors if self.trains_items else vectors.detach()
        item = item_vectors.index_select(0, candidates.vector)
        item = normalize(item, item.shape[1] ** 0.5)
        item_statistics, user_statistics = candidates.statistics.split_with_sizes([ITEM_STATISTICS, USER_STATISTICS], 1)
        taste = compute_taste(state.history, vectors.detach()) if state.taste is None else state.taste
        affinity = taste.index_select(0, candidates.slot).mul_(item)

        learned = [user, item, user * item, affinity]
        if self.training:
            learned = [self.dropout(values) for values in learned]
        user, item, product, dropped_affinity = learned
        inputs = (user, user_statistics, item, item_statistics, product, dropped_affinity)
        parts = [projection.forward(values) for projection, values in zip(self.projections, inputs, strict=True)]
        if self.context.columns:
            parts.append(self.context(*candidates.context).flatten(1))
        fields = torch.cat(parts, 1)

        linear_inputs = torch.cat([candidates.statistics, affinity.mean(1, keepdim=True) * AFFINITY_SCALE], dim=1)
        first_order = self.linear(linear_inputs).squeeze(1)
        if self.mlp is not None:
            return first_order + self.mlp(fields).squeeze(1)
        assert self.arfm is not None
        return first_order + self.arfm(fields, candidates.aging)


def compute_taste(history: History, vectors: Tensor) -> Tensor:
    """Return [rows * steps, width]: up to each step, the covariance of item vectors with their rating residuals."""
    width = vectors.shape[1]
    direction = normalize(vectors.index_select(0, history.vector), width**0.5)
    residual = history.values[:, :1]
    parts = torch.cat([direction * residual, direction, residual, torch.ones_like(residual)], dim=1)
    sums = parts.new_zeros(history.gap.numel(), parts.shape[1]).index_add_(0, history.slot, parts)
    sums = sums.unflatten(0, history.gap.shape).cumsum_(1).flatten(0, 1)
    product_sum, direction_sum, residual_sum, count = sums.split([width, width, 1, 1], dim=1)
    mean_residual = residual_sum / count.clamp(min=1)
    centred = torch.addcmul(product_sum, direction_sum, mean_residual, value=-1)
    return centred.div_(count + TASTE_SHRINKAGE)
