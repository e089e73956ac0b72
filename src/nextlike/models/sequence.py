"""What all models of histories share: item vectors, the embedding of baskets, and next-item scoring."""

from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from nextlike.data.batch import History
from nextlike.data.events import LEVELS, UNKNOWN
from nextlike.data.spectral import spectral_vectors
from nextlike.data.statistics import Statistics
from nextlike.data.timeline import GAPS
from nextlike.layers.crossing import Activation, build_mlp, relu
from nextlike.layers.dropout import Dropout
from nextlike.layers.embeddings import IdEmbedding, RowTable
from nextlike.layers.normalization import normalize
from nextlike.layers.transformer import Attention, Block
from nextlike.models.base import Model, Sizes, State
from nextlike.specs.sequence import SequenceSpec, TransformerSettings


def build_blocks(
    settings: TransformerSettings, count: int, *, cross: bool = False, activation: Activation = relu
) -> list[Block]:
    """Build `count` encoder blocks, or with `cross` decoder blocks."""
    make_attention = partial(Attention, settings.width, settings.heads, settings.head_width)
    blocks = []
    for _ in range(count):
        attention = make_attention()
        cross_attention = make_attention() if cross else None
        feed_forward = build_mlp([settings.width, 2 * settings.width], out=settings.width, activation=activation)
        blocks.append(Block(attention, cross_attention, feed_forward, settings.dropout, norm_first=settings.norm_first))
    return blocks


def build_final_norm(settings: TransformerSettings) -> nn.Module:
    """Build the norm after the last block. Post-norm blocks need none."""
    return nn.LayerNorm(settings.width) if settings.norm_first else nn.Identity()


class SequenceModel(SequenceSpec, Model):
    embeds_user_features = True  # in every step
    prior: Tensor  # each item's log popularity, added to its bias

    def __init__(self, settings: Any, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        width = settings.width
        small = settings.spread * 0.1  # all else starts small beside the item vectors
        self.items = IdEmbedding(sizes.items, width, settings.spread, settings.id_dropout, sparse_gradients=True)
        self.item_features = self.field_embedding(sizes.item_fields, width, small)
        self.user_features = self.field_embedding(sizes.user_fields, width, small)
        if settings.reactions:
            self.details = self.field_embedding(sizes.details, width, small)
            self.levels = nn.Parameter(torch.randn(LEVELS, width) * small)
        if settings.gaps:
            self.gaps = nn.Parameter(torch.randn(GAPS, width) * small)
        if settings.reactions:  # drawn last, since the order of the draws is part of what a seed gives
            self.values = nn.Parameter(torch.randn(2, width) * small)
        self.input_norm = nn.LayerNorm(width)
        self.input_dropout = Dropout(settings.dropout)
        self.item_bias = RowTable(torch.zeros(sizes.items, 1), sparse_gradients=True)
        self.register_buffer("prior", torch.zeros(sizes.items))

    @classmethod
    def has_memory(cls, settings: Any) -> bool:
        return settings.memory

    @torch.no_grad()
    def observe(self, statistics: Statistics, neighbours: sparse.csr_array, rng: np.random.Generator) -> None:
        """Initialise the vectors of the items that are not known yet, and set the popularity prior."""
        counts = torch.from_numpy(statistics.item_counts).to(self.device)
        table, known = self.items.weight, self.items.known
        length = self.settings.spread * self.settings.width**0.5
        if known.any():
            # An item that arrives later starts among its neighbours.
            is_known = known.cpu().numpy()
            similarities = neighbours[np.flatnonzero(~is_known)]
            similarities.data *= is_known[similarities.indices]
            start = similarities @ table.cpu().numpy()
            length = float(table.norm(dim=1)[known].median())
        elif self.settings.spectral_start:
            start = spectral_vectors(neighbours, self.settings.width, rng)
        else:
            start = np.zeros((len(table), 1), np.float32)
        vectors = torch.from_numpy(start).to(table)
        norms = vectors.norm(dim=1, keepdim=True)
        vectors.mul_(length / norms)
        table[~known] = vectors.where(norms > 1e-12, table[~known])
        known.copy_(counts > 0)
        self.prior.copy_(0.7 * torch.log(counts + 0.5))

    def item_vectors(self, items: Tensor) -> Tensor:
        id_vectors = self.items(items.clamp(min=UNKNOWN))
        items = items.abs()
        return self.item_features.add_to(id_vectors, self.item_tokens[items], self.item_weights[items])

    def embed(self, history: History, vectors: Tensor) -> Tensor:
        """Embed the baskets as [rows, steps, width]. A basket is the sum of its events, so it has no inner order."""
        events = vectors.index_select(0, history.vector)
        if self.settings.reactions:
            events.add_(self.levels.index_select(0, history.level))
            events.addmm_(history.values, self.values)
            events = self.details.add_to(events, *history.details)
        if self.settings.gaps:
            steps = self.gaps.index_select(0, history.gap.flatten())
        else:
            steps = events.new_zeros(history.gap.numel(), self.settings.width)
        events.mul_(history.share[:, None])
        steps = steps.index_add_(0, history.slot, events).unflatten(0, history.gap.shape)
        if self.embeds_user_features and self.user_features.columns:
            steps = steps + self.user_features(*history.user_fields).sum(1, keepdim=True)
        return self.input_dropout(self.input_norm(steps))

    def query(self, state: State) -> Tensor:
        if self.settings.scoring == "dot":
            return state.outputs
        return normalize(state.outputs, 1 / self.settings.temperature)

    def keys(self, items: Tensor, vectors: Tensor) -> tuple[Tensor, Tensor]:
        if self.settings.scoring == "dot":
            return vectors, vectors.new_zeros(len(vectors))
        items = items.abs()
        return normalize(vectors), self.item_bias.look_up(items)[:, 0] + self.prior.index_select(0, items)
