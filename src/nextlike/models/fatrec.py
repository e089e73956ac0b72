"""The default model: FAT-Rec's filter, encoder, decoder and joint loss, with ARFM as its like head."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from nextlike.data.batch import History
from nextlike.layers.filter import CausalFilter
from nextlike.models.base import NEXT, Sizes, State
from nextlike.models.like_head import ArfmSettings
from nextlike.models.next_item import NextItemModel
from nextlike.models.sequence import LARGE_LOG, TransformerSettings
from nextlike.settings import setting


class FatRec(NextItemModel):
    @dataclass(frozen=True)
    class Settings(ArfmSettings, TransformerSettings, NextItemModel.Settings):
        filter: bool = setting(True, "The learned frequency filter before the encoder.")
        decoder_layers: int = setting(0, "Decoder blocks; 0 switches the decoder off.", maximum=32)
        like_head: str = setting("arfm", "The kind of like head.", choices=("arfm", "mlp"))

    @classmethod
    def suited_to(cls, sizes: Sizes) -> dict[str, Any]:
        size = 1 if sizes.events < LARGE_LOG else 2
        blocks = {"memory": True, "filter": sizes.ordered, "layers": size, "heads": size}
        return super().suited_to(sizes) | blocks

    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        decoder_layers = settings.decoder_layers if NEXT in self.learns else 0
        self.filter = CausalFilter(settings.window, settings.width) if settings.filter else None
        self.encoder = nn.Sequential(*settings.blocks(settings.layers), nn.LayerNorm(settings.width))
        self.decoder = nn.ModuleList(settings.blocks(decoder_layers, cross=True))

    def head_settings(self) -> ArfmSettings | None:
        return self.settings if self.settings.like_head == "arfm" else None

    def filter_kernel(self) -> Tensor | None:
        return None if self.filter is None else self.filter.kernel

    def encode(self, history: History, vectors: Tensor) -> State:
        steps = self.embed(history, vectors)
        if self.filter is not None:
            steps = steps + self.filter(steps)
        return State(steps, self.encoder(steps), history)

    def query(self, state: State) -> Tensor:
        decoded = state.inputs if self.decoder else state.outputs
        for block in self.decoder:
            decoded = block(decoded, state.outputs)
        return super().query(state._replace(outputs=decoded))

    def digest(self, state: State, slot: Tensor, vectors: Tensor) -> Tensor | None:
        return None if self.decoder else super().digest(state, slot, vectors)
