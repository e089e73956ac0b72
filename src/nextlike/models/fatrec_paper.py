"""FAT-Rec as its paper has it (doi:10.3233/JIFS-235318). Only the last step, which cannot see its answer, is scored."""

import torch
from torch import Tensor, nn

from nextlike.data.batch import Candidates, History
from nextlike.layers.crossing import build_mlp
from nextlike.layers.filter import FrequencyFilter
from nextlike.layers.normalization import normalize
from nextlike.models.base import LIKE, NEXT, Sizes, State
from nextlike.models.sequence import SequenceModel, build_blocks, build_final_norm
from nextlike.specs.fatrec import FatRecPaperSpec


class FatRecPaper(FatRecPaperSpec, SequenceModel):
    chosen_on = frozenset({LIKE})  # the paper scores nothing else

    def __init__(self, settings: FatRecPaperSpec.Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        width = settings.width
        self.positions = nn.Parameter(torch.randn(settings.window, width) * 0.1)
        self.filter = FrequencyFilter(settings.window, width) if settings.filter else None
        self.encoder = nn.ModuleList(build_blocks(settings, settings.layers))
        self.norm = build_final_norm(settings)
        decoder_layers = settings.decoder_layers if NEXT in self.learns else 0
        self.decoder = nn.ModuleList(build_blocks(settings, decoder_layers, cross=True))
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
