"""What all models of rows share: the user, the item, their features and the context as equal fields."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from nextlike.data.batch import Batch, Candidates
from nextlike.data.statistics import Statistics
from nextlike.layers.crossing import ITEM_SIDE, NO_SIDE, USER_SIDE, CrossProducts
from nextlike.layers.embeddings import IdEmbedding
from nextlike.models.base import Model, Sizes, State
from nextlike.specs.fields import FieldSpec, count_buckets

MOST_PAIRS = 300  # of columns in the cross products; pairs with the user or the item come first
MOST_DENSE_IDS = 100_000  # a longer embedding table gets sparse gradients
FIRST_ORDER_SCALE = 2.0  # under one prior, a field's own weight may be larger than an entry of its vector


class FieldModel(FieldSpec, Model):
    """The base of models that predict likes from a row's fields, in logs and tables. A subclass implements `combine`.

    Each embedding has one entry more than the width: the field's first-order weight. `size` is the width of all
    fields side by side, and `hidden_sizes` follows from the settings `hidden` and `layers`.

    Args:
        settings: An instance of the class's own `Settings`.
        sizes: The shape of the data.

    Example:
        >>> class LogisticRegression(FieldModel):
        ...     def combine(self, fields, first_order, candidates):
        ...         return first_order
    """

    def __init__(self, settings: Any, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        width, spread = settings.width + 1, settings.spread
        self.users = self._build_id_embedding(sizes.users)
        self.items = self._build_id_embedding(sizes.items)
        self.user_features = self.field_embedding(sizes.user_fields, width, spread)
        self.item_features = self.field_embedding(sizes.item_fields, width, spread)
        self.context = self.field_embedding(sizes.context, width, spread)
        self.bias = torch.nn.Parameter(torch.zeros(()))
        user_fields = (sizes.users > 1) + self.user_features.columns
        item_fields = (sizes.items > 1) + self.item_features.columns
        self.sides = [USER_SIDE] * user_fields + [ITEM_SIDE] * item_fields + [NO_SIDE] * self.context.columns
        self.crosses = self._build_cross_products() if settings.crosses else []
        self.size = len(self.sides) * settings.width  # of all fields side by side
        self.hidden_sizes = [max(1, settings.hidden >> layer) for layer in range(settings.layers)]

    def _build_id_embedding(self, count: int) -> IdEmbedding:
        settings = self.settings
        is_long = count > MOST_DENSE_IDS
        ids = IdEmbedding(count, settings.width + 1, settings.spread, settings.id_dropout, sparse_gradients=is_long)
        ids.prior = settings.shrinkage / self.sizes.events
        return ids

    def _build_cross_products(self) -> list[CrossProducts]:
        """The pairs with the user, if there is one, are kept in `users`, where `forget` finds them."""
        sizes = self.sizes
        pairs = torch.triu_indices(len(self.sides), len(self.sides), 1)[:, :MOST_PAIRS]
        scale = max(pairs.shape[1], 1) ** -0.5  # all pairs move at once, and should move like one weight
        has_user = (pairs[0] == 0) & (sizes.users > 1)
        self.shared_crosses = CrossProducts(pairs[:, ~has_user], 1, count_buckets(sizes) | 1, scale)
        if not has_user.any():
            return [self.shared_crosses]
        user_crosses = CrossProducts(
            pairs[:, has_user],
            sizes.users,
            self.settings.user_buckets,
            scale,
            sparse_gradients=self.users.sparse_gradients,
        )
        user_crosses.prior = self.users.prior * scale**2
        self.users.crosses = user_crosses
        return [self.shared_crosses, user_crosses]

    @torch.no_grad()
    def observe(self, statistics: Statistics, neighbours: sparse.csr_array, rng: np.random.Generator) -> None:
        for ids, counts in ((self.users, statistics.user_counts), (self.items, statistics.item_counts)):
            ids.known.copy_(torch.from_numpy(counts > 0))
        if not self.bias:
            self.bias.fill_(statistics.like_rate).logit_(1e-4)  # or a rare "yes" takes epochs to learn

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
        embeddings = torch.cat(parts, 1) if len(parts) > 1 else parts[0]
        fields, weights = embeddings.split(self.settings.width, 2)
        fields = fields.contiguous()
        first_order = FIRST_ORDER_SCALE * weights.sum((1, 2))
        logit = self.bias + self.combine(fields, first_order, candidates)
        if self.crosses:
            tokens, given = self._get_first_tokens(candidates)
            tables = (torch.zeros_like(candidates.user), candidates.user)  # the shared table, then each user's
            for crosses, table in zip(self.crosses, tables, strict=False):
                logit = logit + crosses(tokens, given, table)
        return logit

    def _get_first_tokens(self, candidates: Candidates) -> tuple[Tensor, Tensor]:
        """Return each column's first token, by which it enters the cross products, and whether it has a value."""
        user = candidates.user[:, None][:, : self.sizes.users - 1]  # no column if the data has no users
        item = candidates.item[:, None][:, : self.sizes.items - 1]
        columns = [  # tokens and weights
            (user * 0, user),  # the user chooses the hash table instead
            (item, item),
            [part[:, self.user_features.offsets] for part in candidates.user_fields],
            [part[candidates.item][:, self.item_features.offsets] for part in (self.item_tokens, self.item_weights)],
            [part[:, self.context.offsets] for part in candidates.context],
        ]
        first_tokens = torch.cat([tokens for tokens, _ in columns], 1)
        given = torch.cat([weights != 0 for _, weights in columns], 1)
        return first_tokens, given

    def extra_losses(self, batch: Batch, state: State | None, vectors: Tensor) -> dict[str, Tensor]:
        if not self.settings.shrinkage:
            return {}
        scales = self._get_weight_scales()
        matrices = [weight for weight in self.parameters() if weight.ndim > 1 and weight.requires_grad]
        squares = [matrix.flatten() @ matrix.flatten() * scales.get(id(matrix), 1) ** 2 for matrix in matrices]
        return {"prior": torch.stack(squares).sum() * (self.settings.shrinkage / 2 / self.sizes.events)}

    def _get_weight_scales(self) -> dict[int, float]:
        """By a parameter's `id`, what it is multiplied by when it is used. The prior is on that product."""
        return {id(crosses.weight): crosses.scale for crosses in self.crosses}

    def combine(self, fields: Tensor, first_order: Tensor, candidates: Candidates) -> Tensor:
        """Return a like logit for each row.

        Args:
            fields: [rows, fields, width], the embeddings of the user, the item, their features and the context.
            first_order: [rows], the sum of the fields' first-order weights.
            candidates: The rows themselves.
        """
        raise NotImplementedError
