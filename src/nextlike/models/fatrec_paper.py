"""FAT-Rec as its paper has it (doi:10.3233/JIFS-235318). Only the last step, which cannot see its answer, is scored."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from nextlike.data.batch import Candidates, History
from nextlike.layers.crossing import build_mlp
from nextlike.layers.filter import FrequencyFilter
from nextlike.layers.normalization import normalize
from nextlike.models.base import LIKE, NEXT, Sizes, State
from nextlike.models.sequence import SequenceModel, TransformerSettings
from nextlike.settings import setting

USERS_IN_A_BATCH = 128


class FatRecPaper(SequenceModel):
    causal = False
    chosen_on = frozenset({LIKE})  # the paper scores nothing else

    @dataclass(frozen=True)
    class Settings(TransformerSettings, SequenceModel.Settings):
        filter: bool = setting(True, "The learned frequency filter before the encoder.")
        decoder_layers: int = setting(5, "Decoder blocks; 0 switches the decoder off.", maximum=32)
        output_layers: int = setting(3, "Fully connected layers after the decoder; 0 switches them off.", maximum=8)

    @classmethod
    def choose_defaults(cls, sizes: Sizes) -> dict[str, Any]:
        network = {"width": 128, "layers": 5, "heads": 6, "norm_first": False, "scoring": "dot"}
        batch = min(USERS_IN_A_BATCH, sizes.users // 4 + 1)
        training = {"loss": "binary", "alpha": 0.5, "rate": 1e-3, "epochs": 200, "batch": batch}
        not_in_the_paper = {
            "reactions": False,
            "gaps": False,
            "spectral_start": False,
            "id_dropout": 0.0,
            "decay": 0.0,
            "averaging": 0.0,
        }
        unstated = {"head_width": 16, "window": 20, "patience": 10, "dropout": 0.1}
        return super().choose_defaults(sizes) | network | training | not_in_the_paper | unstated

    def __init__(self, settings: Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        width = settings.width
        self.positions = nn.Parameter(torch.randn(settings.window, width) * 0.1)
        self.filter = FrequencyFilter(settings.window, width) if settings.filter else None
        self.encoder = nn.ModuleList(settings.build_blocks(settings.layers))
        self.norm = settings.build_final_norm()
        decoder_layers = settings.decoder_layers if NEXT in self.learns else 0
        self.decoder = nn.ModuleList(settings.build_blocks(decoder_layers, cross=True))
        self.output: nn.Module = nn.Identity()
        if NEXT in self.learns and settings.output_layers:
            self.output = build_mlp([width] * settings.output_layers, out=width)  # the algorithm's step 4
        if LIKE in self.learns:
            self.context = self.field_embedding(sizes.context, width)
            self.head = build_mlp([2 * width, width, width // 2], out=1)

    def filter_kernel(self) -> Tensor | None:
        return None if self.filter is None else self.filter.kernel

    def encode(self, history: History, vectors: Tensor) -> State:
        visible = _find_visible(history)
        steps = (self.embed(history, vectors) + self.positions[: visible.shape[1]]) * visible[..., None]
        if self.filter is not None:
            steps = steps + self.filter(steps)  # Eq. 1 to 3, with W stored as W - 1 so that it starts near 1
        encoded = steps
        for block in self.encoder:
            encoded = block(encoded, visible=visible)
        return State(steps, self.norm(encoded), history)

    def query(self, state: State) -> Tensor:
        decoded = state.inputs if self.decoder else state.outputs
        for block in self.decoder:
            decoded = block(decoded, state.outputs, _find_visible(state.history))
        return super().query(state._replace(outputs=self.output(decoded)))

    def like(self, state: State | None, candidates: Candidates, vectors: Tensor) -> Tensor:
        assert state is not None
        item = normalize(vectors.index_select(0, candidates.vector), self.settings.width**0.5)
        if self.filter is not None:
            item = item + item * self.filter.kernel[0]  # the filter, on a sequence of one
        user = state.outputs.flatten(0, 1).index_select(0, candidates.slot)
        item = self.context.add_to(item, *candidates.context)
        return self.head(torch.cat([user, item], dim=1)).squeeze(1)


def _find_visible(history: History) -> Tensor:
    return torch.arange(history.gap.shape[1], device=history.gap.device) < history.length[:, None]
