"""The default model: FAT-Rec's filter, encoder, decoder and joint loss, with ARFM as its like head."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from nextlike.data.batch import Candidates, History
from nextlike.layers.filter import CausalFilter
from nextlike.models.base import LIKE, NEXT, Sizes, State
from nextlike.models.like_head import ArfmSettings, LikeHead
from nextlike.models.sequence import LARGE_LOG, SequenceModel, TransformerSettings
from nextlike.settings import setting


class FatRec(SequenceModel):
    @dataclass(frozen=True)
    class Settings(ArfmSettings, TransformerSettings, SequenceModel.Settings):
        filter: bool = setting(True, "The learned frequency filter before the encoder.")
        decoder_layers: int = setting(0, "Decoder blocks; 0 switches the decoder off.", maximum=32)
        like_head: str = setting("arfm", "The kind of like head.", choices=("arfm", "mlp"))

    @classmethod
    def suited_to(cls, sizes: Sizes) -> dict[str, Any]:
        return super().suited_to(sizes) | {"memory": True, "layers": 1 if sizes.events < LARGE_LOG else 2}

    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        decoder_layers = settings.decoder_layers if NEXT in self.learns else 0
        self.filter = CausalFilter(settings.window, settings.width) if settings.filter else None
        self.encoder = nn.Sequential(*settings.blocks(settings.layers), nn.LayerNorm(settings.width))
        self.decoder = nn.ModuleList(settings.blocks(decoder_layers, cross=True))
        if LIKE in self.learns:
            arfm = settings if settings.like_head == "arfm" else None
            self.head = LikeHead(settings.width, sizes, arfm, trains_items=NEXT not in self.learns)

    def encode(self, history: History, vectors: Tensor) -> State:
        steps = self.embed(history, vectors)
        if self.filter is not None:
            steps = self.filter(steps)
        return State(steps, self.encoder(steps), history)

    def query(self, state: State) -> Tensor:
        decoded = state.inputs if self.decoder else state.outputs
        for block in self.decoder:
            decoded = block(decoded, state.outputs)
        return super().query(state._replace(outputs=decoded))

    def like(self, state: State | None, candidates: Candidates, vectors: Tensor) -> Tensor:
        return self.head(state, candidates, vectors)
