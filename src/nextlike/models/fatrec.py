"""The default model: FAT-Rec's filter, encoder, decoder and joint loss, with ARFM as its like head."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor, nn

from nextlike.data.batch import History
from nextlike.data.fields import Array
from nextlike.layers.filter import CausalFilter
from nextlike.layers.gated import GatedAttention, GatedFeedForward
from nextlike.layers.normalization import EPSILON
from nextlike.layers.precision import full_precision
from nextlike.layers.transformer import Block
from nextlike.models.base import LIKE, NEXT, FrozenModel, Sizes, State, list_ensemble_upgrades
from nextlike.models.last_step import LastStepEncoder
from nextlike.models.like_head import ArfmSettings
from nextlike.models.next_item import NextItemModel
from nextlike.models.sequence import (
    FEWEST_EPOCHS,
    LARGE_CATALOGUE,
    LARGE_LOG,
    LONG_HISTORY,
    SMALL_LOG,
    TransformerSettings,
    has_short_histories,
)
from nextlike.models.small_batch_head import SmallBatchHead
from nextlike.settings import setting


class FatRec(NextItemModel):
    @dataclass(frozen=True)
    class Settings(ArfmSettings, TransformerSettings, NextItemModel.Settings):
        filter: bool = setting(True, "The learned frequency filter before the encoder.")
        gated: bool = setting(True, "Gates on the filter and in the encoder, whose attention gets a bias for each lag.")
        projection: bool = setting(True, "A linear map after the encoder, so that a to b can differ from b to a.")
        decoder_layers: int = setting(0, "Decoder blocks; 0 switches the decoder off.", maximum=32)
        like_head: str = setting("arfm", "The kind of like head.", choices=("arfm", "mlp"))
        like_order: bool = setting(True, "By default, order lists by P(next) times P(like).", older=False)

    @classmethod
    def choose_defaults(cls, sizes: Sizes) -> dict[str, Any]:
        depth = 1 if sizes.events < LARGE_LOG or (sizes.repeats and has_short_histories(sizes)) else 2
        blocks = {"memory": True, "filter": sizes.ordered, "layers": depth, "heads": depth}
        defaults = super().choose_defaults(sizes) | blocks
        has_only_sets = not (sizes.ordered or sizes.has_like or sizes.item_fields.slots)
        if has_only_sets and SMALL_LOG <= sizes.events < LARGE_LOG:  # EASE then does most of the ranking
            defaults["epochs"] = max(defaults["epochs"] // 2, FEWEST_EPOCHS)
        return defaults

    @classmethod
    def upgrades(cls, sizes: Sizes) -> list[dict[str, Any]]:
        members = list_ensemble_upgrades(sizes.items)
        if sizes.events < SMALL_LOG:
            return members
        wider = {"width": 128} if sizes.items < LARGE_CATALOGUE else {}
        if sizes.events < LARGE_LOG:
            return [
                wider | {"dropout": 0.4},
                *members[:1],
                {"negatives": max(512, cls.choose_defaults(sizes)["negatives"])},
                *members[1:3],
                {"negatives": 1024},
                *members[3:],
            ]
        epochs = cls.choose_defaults(sizes)["epochs"]
        return [
            {"epochs": 2 * epochs},
            wider | {"layers": 3},
            {"epochs": 3 * epochs, "dropout": 0.2},
            {"layers": 4, "window": 100 if sizes.typical_steps > LONG_HISTORY else 50},
            {"epochs": 4 * epochs},
            {"epochs": 6 * epochs},
            *members,
        ]

    @classmethod
    def estimate_seconds_per_event(cls, settings: Settings, sizes: Sizes) -> float:
        layers = settings.layers + 2 * settings.decoder_layers
        products = settings.width / 64 * (3 + 4.7 * layers + min(settings.negatives, sizes.items) / 85)
        attention = layers * settings.heads * settings.window / 180
        return (5_000 / settings.batch + products + attention + 4 * sizes.has_like) * 1e-6

    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        decoder_layers = settings.decoder_layers if NEXT in self.learns else 0
        self.filter = CausalFilter(settings.window, settings.width) if settings.filter else None
        self.filter_gate = _build_linear(settings.width, nn.init.zeros_) if settings.filter and settings.gated else None
        blocks = _build_gated_blocks(settings) if settings.gated else settings.build_blocks(settings.layers)
        self.encoder = nn.Sequential(*blocks, settings.build_final_norm())
        self.projection = _build_linear(settings.width, nn.init.eye_) if settings.projection else nn.Identity()
        self.decoder = nn.ModuleList(settings.build_blocks(decoder_layers, cross=True))

    @property
    def orders_by_like(self) -> bool:
        return self.settings.like_order and self.learns == {NEXT, LIKE}

    def head_settings(self) -> ArfmSettings | None:
        return self.settings if self.settings.like_head == "arfm" else None

    def filter_kernel(self) -> Tensor | None:
        return None if self.filter is None else self.filter.kernel

    def encode(self, history: History, vectors: Tensor) -> State:
        steps = self.embed(history, vectors)
        if self.filter is not None:
            filtered = self.filter(steps)
            if self.filter_gate is None:
                steps = steps + filtered
            else:
                gate = self.filter_gate(steps).sigmoid()
                steps = steps.addcmul(gate, filtered, value=2)  # the gate starts at one half
        encoded = self.encoder(steps)
        with full_precision(encoded):
            return State(steps, self.projection(encoded.float()), history)

    def query(self, state: State) -> Tensor:
        decoded = state.inputs if self.decoder else state.outputs
        for block in self.decoder:
            decoded = block(decoded, state.outputs)
        return super().query(state._replace(outputs=decoded))

    def freeze(self, vectors: Tensor) -> FrozenModel | None:
        settings = self.settings
        if self.decoder or self.device.type != "cpu" or not self.is_built_in():  # a subclass may compute otherwise
            return None
        scales = (settings.width**0.5 / (vectors.norm(dim=1, keepdim=True) + EPSILON)).numpy()
        encode, like = None, None
        if settings.gated and settings.norm_first and settings.projection:
            encode = LastStepEncoder(self, vectors.numpy(), scales).encode
        if LIKE in self.learns and self.head.arfm is not None:
            like = SmallBatchHead(self.head, self.head.arfm, vectors.numpy(), scales)
        return FrozenModel(self._query_user_states, encode, like)

    def _query_user_states(self, user_states: Array) -> Array:
        outputs = user_states[:, : self.settings.width]
        if self.settings.scoring == "dot":
            return outputs
        lengths = np.sqrt(np.vecdot(outputs, outputs))[:, None]
        return outputs / ((lengths + EPSILON) * self.settings.temperature)

    def user_state(self, state: State, slot: Tensor, vectors: Tensor) -> Tensor | None:
        return None if self.decoder else super().user_state(state, slot, vectors)


def _build_gated_blocks(settings: FatRec.Settings) -> list[Block]:
    blocks = []
    for _ in range(settings.layers):
        attention = GatedAttention(settings.width, settings.heads, settings.head_width, settings.window)
        feed_forward = GatedFeedForward(settings.width)
        blocks.append(Block(attention, None, feed_forward, settings.dropout, norm_first=settings.norm_first))
    return blocks


def _build_linear(width: int, initialize: Callable[[Tensor], Tensor]) -> nn.Linear:
    layer = nn.Linear(width, width, bias=False)
    initialize(layer.weight)
    return layer
