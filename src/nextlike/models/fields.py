"""What all models of rows share: the user, the item, their features and the context as equal fields."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from nextlike.data.batch import Batch, Candidates
from nextlike.data.statistics import Statistics
from nextlike.layers.crossing import ITEM_SIDE, NO_SIDE, USER_SIDE, CrossProducts
from nextlike.layers.embeddings import IdEmbedding
from nextlike.models.base import LIKE, Model, Sizes, State
from nextlike.settings import setting

FIRST_ORDER_SCALE = 2.0  # under one prior, a field's own weight may be larger than an entry of its vector


def has_rare_values(sizes: Sizes) -> bool:
    """Whether there are so many ids and categories, for the rows, that a free embedding of each would memorise."""
    values = sizes.users + sizes.items + sizes.user_fields.tokens + sizes.item_fields.tokens + sizes.context.tokens
    return values > max(1_000, sizes.events / 20)


class FieldModel(Model):
    """Each embedding has one entry more than the width: the field's first-order weight."""

    tasks = frozenset({LIKE})
    reads_history = False

    @dataclass(frozen=True)
    class Settings(Model.Settings):
        hidden: int = setting(128, "Units in the first hidden layer; each next has half.", minimum=1, maximum=8192)
        layers: int = setting(1, "Hidden layers.", minimum=1, maximum=8)
        spread: float = setting(0.01, "Size of the embeddings' entries at the start.", minimum=1e-4)
        shrinkage: float = setting(0.0, "Precision of a normal prior on the weights, which holds rare ids' small.")
        crosses: bool = setting(False, "A wide part: a weight for each pair of values of two columns.")
        id_dropout: float = setting(0.02, "Share of users and items that a step sees as unknown.", maximum=0.95)

    @classmethod
    def suited_to(cls, sizes: Sizes) -> dict[str, Any]:
        defaults = {
            "width": 8,
            "batch": int(np.clip(sizes.events // 60, 32, 4096)),
            "epochs": int(np.clip(10_000_000 // sizes.events, 3, 30)),
            "patience": 2 if sizes.events > 10_000 else 4,
            "dropout": 0.1,
        }
        if has_rare_values(sizes):
            return defaults | {
                "width": 16,
                "rate": 0.01,
                "shrinkage": 20.0,
                "dropout": 0.5,
                "hidden": 32,
                "patience": 3,
            }
        return defaults | ({"width": 16, "rate": 0.01, "decay": 0.2} if sizes.events >= 200_000 else {})

    def __init__(self, settings: Any, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        width, spread = settings.width + 1, settings.spread
        self.users = IdEmbedding(sizes.users, width, spread, settings.id_dropout)
        self.items = IdEmbedding(sizes.items, width, spread, settings.id_dropout)
        self.user_features = self.field_embedding(sizes.user_fields, width, spread)
        self.item_features = self.field_embedding(sizes.item_fields, width, spread)
        self.context = self.field_embedding(sizes.context, width, spread)
        self.bias = torch.nn.Parameter(torch.zeros(()))
        self.sides = (
            [USER_SIDE] * ((sizes.users > 1) + self.user_features.columns)
            + [ITEM_SIDE] * ((sizes.items > 1) + self.item_features.columns)
            + [NO_SIDE] * self.context.columns
        )
        buckets = int(np.clip(sizes.events * 8, 2**10, 2**20)) | 1
        self.crosses = CrossProducts(len(self.sides), buckets) if settings.crosses else None
        self.size = len(self.sides) * settings.width  # of all fields side by side
        self.hidden_sizes = [max(1, settings.hidden >> layer) for layer in range(settings.layers)]

    @torch.no_grad()
    def observe(self, statistics: Statistics, neighbours: sparse.csr_array, rng: np.random.Generator) -> None:
        for ids, counts in ((self.users, statistics.user_counts), (self.items, statistics.item_counts)):
            ids.known.copy_(torch.from_numpy(counts > 0))
        if not self.bias:
            self.bias.fill_(statistics.typical[2]).logit_(1e-4)  # or a rare "yes" takes epochs to learn

    def item_vectors(self, items: Tensor) -> Tensor:
        """The id's and each feature's embedding, side by side."""
        if not self.item_features.columns:
            return self.items(items)
        features = self.item_features(self.item_tokens[items], self.item_weights[items])
        return torch.cat([self.items(items), features.flatten(1)], 1)

    def like(self, state: State | None, candidates: Candidates, vectors: Tensor) -> Tensor:
        parts = []
        if self.sizes.users > 1:
            parts.append(self.users(candidates.user)[:, None])
        if self.user_features.columns:
            parts.append(self.user_features(*candidates.user_fields))
        if self.sizes.items > 1:
            parts.append(vectors.index_select(0, candidates.vector).unflatten(1, (-1, self.settings.width + 1)))
        if self.context.columns:
            parts.append(self.context(*candidates.context))
        fields, weights = (torch.cat(parts, 1) if len(parts) > 1 else parts[0]).split(self.settings.width, 2)
        logit = self.bias + self.combine(fields.contiguous(), FIRST_ORDER_SCALE * weights.sum((1, 2)), candidates)
        return logit if self.crosses is None else logit + self.crosses(self._first_tokens(candidates))

    def _first_tokens(self, candidates: Candidates) -> Tensor:
        columns = [
            candidates.user[:, None][:, : self.sizes.users - 1],
            candidates.item[:, None][:, : self.sizes.items - 1],
            candidates.user_fields.tokens[:, self.user_features.offsets],
            self.item_tokens[candidates.item][:, self.item_features.offsets],
            candidates.context.tokens[:, self.context.offsets],
        ]
        return torch.cat(columns, 1)

    def extra_losses(self, batch: Batch, state: State | None, vectors: Tensor) -> dict[str, Tensor]:
        if not self.settings.shrinkage:
            return {}
        weights = torch.cat([parameter.flatten() for parameter in self.parameters() if parameter.ndim > 1])
        squares = weights @ weights + (0 if self.crosses is None else self.crosses.square_sum())
        return {"prior": squares * (self.settings.shrinkage / 2 / self.sizes.events)}

    def combine(self, fields: Tensor, first_order: Tensor, candidates: Candidates) -> Tensor:
        """The logit, from [rows, fields, width] and the sum of the first-order weights."""
        raise NotImplementedError
