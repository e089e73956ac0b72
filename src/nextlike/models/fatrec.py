"""The default model: FAT-Rec's filter, encoder, decoder and joint loss, with ARFM as its like head."""

from dataclasses import dataclass

from torch import Tensor, nn

from nextlike.data.batch import Candidates, History
from nextlike.layers.filter import CausalFilter
from nextlike.layers.transformer import Block
from nextlike.models.base import LIKE, NEXT, Sizes, State
from nextlike.models.like_head import ArfmSettings, LikeHead
from nextlike.models.sequence import SequenceModel
from nextlike.settings import setting


class FatRec(SequenceModel):
    @dataclass(frozen=True)
    class Settings(ArfmSettings, SequenceModel.Settings):
        filter: bool = setting(True, "The learned frequency filter before the encoder.")
        layers: int = setting(2, "Encoder blocks; 0 switches the encoder off.", maximum=32)
        decoder_layers: int = setting(0, "Decoder blocks; 0 switches the decoder off.", maximum=32)
        heads: int = setting(2, "Attention heads.", minimum=1, maximum=64)
        head_width: int = setting(32, "Size of each attention head.", minimum=1, maximum=512)
        like_head: str = setting("arfm", "The kind of like head.", choices=("arfm", "mlp"))

    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        block = (settings.width, settings.heads, settings.head_width, settings.dropout)
        decoder_layers = settings.decoder_layers if NEXT in self.learns else 0
        self.filter = CausalFilter(settings.window, settings.width) if settings.filter else None
        self.encoder = nn.Sequential(*(Block(*block) for _ in range(settings.layers)), nn.LayerNorm(settings.width))
        self.decoder = nn.ModuleList(Block(*block, cross=True) for _ in range(decoder_layers))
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
