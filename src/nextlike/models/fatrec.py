"""The default model: FAT-Rec's filter, encoder, decoder and joint loss, with ARFM as its like head."""

from collections.abc import Callable

import numpy as np
from torch import Tensor, nn

from nextlike.data.batch import History
from nextlike.data.fields import Array
from nextlike.layers.filter import CausalFilter
from nextlike.layers.gated import GatedAttention, GatedFeedForward
from nextlike.layers.normalization import EPSILON
from nextlike.layers.precision import full_precision
from nextlike.layers.transformer import Block
from nextlike.models.base import LIKE, NEXT, FrozenModel, Sizes, State
from nextlike.models.last_step import LastStepEncoder
from nextlike.models.next_item import NextItemModel
from nextlike.models.sequence import (
    build_blocks,
    build_final_norm,
)
from nextlike.models.small_batch_head import SmallBatchHead
from nextlike.specs.arfm import ArfmSettings
from nextlike.specs.fatrec import FatRecSpec


class FatRec(FatRecSpec, NextItemModel):
    def __init__(self, settings: FatRecSpec.Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        decoder_layers = settings.decoder_layers if NEXT in self.learns else 0
        self.filter = CausalFilter(settings.window, settings.width) if settings.filter else None
        self.filter_gate = _build_linear(settings.width, nn.init.zeros_) if settings.filter and settings.gated else None
        blocks = _build_gated_blocks(settings) if settings.gated else build_blocks(settings, settings.layers)
        self.encoder = nn.Sequential(*blocks, build_final_norm(settings))
        self.projection = _build_linear(settings.width, nn.init.eye_) if settings.projection else nn.Identity()
        self.decoder = nn.ModuleList(build_blocks(settings, decoder_layers, cross=True))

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
