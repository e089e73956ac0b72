"""What all models of histories share: item vectors, the embedding of baskets, and next-item scoring."""

from dataclasses import dataclass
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
from nextlike.models.base import LIKE, NEXT, Model, Sizes, State
from nextlike.settings import setting

SMALL_LOG = 75_000  # events; below this there is time for a nearly full softmax, and a wider network gains nothing
LARGE_LOG = 500_000  # events; below this a deeper network only costs time
FEWEST_EPOCHS = 4  # unless the log is very large
LONG_HISTORY = 100  # baskets
SHORT_HISTORY = 10  # baskets; for fewer, a second layer gains nothing
MANY_ITEMS = 10_000  # with more, further negatives do
LARGE_CATALOGUE = 500_000  # items; above this, the time to read every item's vector for one request sets the width


def has_short_histories(sizes: Sizes) -> bool:
    """As sessions have."""
    return sizes.ordered and sizes.typical_steps < SHORT_HISTORY


@dataclass(frozen=True)
class TransformerSettings(Model.Settings):
    layers: int = setting(2, "Encoder blocks; 0 switches the encoder off.", maximum=32)
    heads: int = setting(2, "Attention heads.", minimum=1, maximum=64)
    head_width: int = setting(32, "Size of each attention head.", minimum=1, maximum=512)
    norm_first: bool = setting(True, "Normalise a sublayer's input; false normalises its sum with the residual.")

    def build_blocks(self, count: int, *, cross: bool = False, activation: Activation = relu) -> list[Block]:
        """Build `count` encoder blocks, or with `cross` decoder blocks."""
        make_attention = partial(Attention, self.width, self.heads, self.head_width)
        blocks = []
        for _ in range(count):
            attention = make_attention()
            cross_attention = make_attention() if cross else None
            feed_forward = build_mlp([self.width, 2 * self.width], out=self.width, activation=activation)
            blocks.append(Block(attention, cross_attention, feed_forward, self.dropout, norm_first=self.norm_first))
        return blocks

    def build_final_norm(self) -> nn.Module:
        """Build the norm after the last block. Post-norm blocks need none."""
        return nn.LayerNorm(self.width) if self.norm_first else nn.Identity()


class SequenceModel(Model):
    tasks = frozenset({NEXT, LIKE})
    reads_history = True
    embeds_user_features = True  # in every step
    prior: Tensor  # each item's log popularity, added to its bias

    @dataclass(frozen=True)
    class Settings(Model.Settings):
        window: int = setting(50, "Baskets of history that the network reads.", minimum=2, maximum=4096)
        negatives: int = setting(256, "Items drawn against each target in the softmax.", minimum=1, maximum=100_000)
        temperature: float = setting(0.1, "Divides the cosine of query and item.", minimum=0.001)
        alpha: float = setting(5.0, "Weight of the next-item loss; 0 switches that task off.")
        like_weight: float = setting(1.0, "Weight of the like loss; 0 switches that task off.")
        loss: str = setting("softmax", "The next-item loss.", choices=("softmax", "binary"))
        scoring: str = setting("cosine", "Cosine plus an item bias, or a plain dot product.", choices=("cosine", "dot"))
        spectral_start: bool = setting(True, "Start item vectors from an SVD of the co-occurrence counts.")
        memory: bool = setting(False, "Add counts of what follows what to the score, and rates of likes to the like.")
        ranker: bool = setting(True, "With the memory, a learned ranker re-scores the best items.", older=False)
        spread: float = setting(0.05, "Size of the item vectors' entries at the start.", minimum=1e-4)
        id_dropout: float = setting(0.01, "Share of items that a step knows by their features alone.", maximum=0.95)
        reactions: bool = setting(True, "Embed each event's rating, type, quantity and details with its item.")
        gaps: bool = setting(True, "Embed the time since the basket before.")

    @classmethod
    def choose_defaults(cls, sizes: Sizes) -> dict[str, Any]:
        is_wide = sizes.events >= SMALL_LOG and sizes.items < LARGE_CATALOGUE
        is_dense = sizes.events >= LARGE_LOG and sizes.ordered and sizes.typical_steps > LONG_HISTORY  # hardly overfits
        targets = 1_600_000 if sizes.has_like else 2_000_000  # over all epochs
        if sizes.events < SMALL_LOG:
            targets = 600_000
        passes = np.clip(targets // sizes.events, FEWEST_EPOCHS, 30)
        defaults: dict[str, Any] = {
            "width": 64,
            "dropout": 0.2,
            "temperature": 0.1,
            "batch": int(np.clip(sizes.events // 40, 64, 2048 if sizes.repeats else 4096)),
            "negatives": 1024 if sizes.events < SMALL_LOG else 256,
            "epochs": int(np.clip(40_000_000 // sizes.events, 1, passes)),
            "patience": 5 if sizes.users < 1_000 else 3,  # few users give a noisy validation figure
            "id_dropout": 0.15 if sizes.item_fields.slots else 0.01,
        }
        if sizes.events < 10_000:
            defaults["width"] = 32
        elif is_wide:
            defaults["width"] = 96
        if is_dense:
            defaults |= {"dropout": 0.1, "temperature": 0.07}
        elif SMALL_LOG <= sizes.events < LARGE_LOG:
            defaults["dropout"] = 0.3
        if sizes.repeats and has_short_histories(sizes) and sizes.items > MANY_ITEMS:
            defaults["negatives"] = 1024
        if sizes.repeats and sizes.events < LARGE_LOG:
            # A shop's baskets make few steps, and its latest weeks, held out until the refit, matter most.
            defaults["refit"] = 1.0
        return defaults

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

    @classmethod
    def loss_weight(cls, settings: Any, task: str) -> float:
        return settings.alpha if task == NEXT else settings.like_weight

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
