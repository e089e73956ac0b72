"""The next-item baselines."""

from dataclasses import dataclass

from nextlike.settings import setting
from nextlike.specs.base import LIKE, NEXT, ModelSpec
from nextlike.specs.sequence import (
    SequenceSpec,
    TransformerSettings,
)


class SasRecSpec(SequenceSpec):
    @dataclass(frozen=True)
    class Settings(TransformerSettings, SequenceSpec.Settings):
        pass


class Gru4RecSpec(SequenceSpec):
    @dataclass(frozen=True)
    class Settings(SequenceSpec.Settings):
        layers: int = setting(1, "Stacked GRU layers.", minimum=1, maximum=8)


class Cl4sRecSpec(SasRecSpec):
    @dataclass(frozen=True)
    class Settings(SasRecSpec.Settings):
        contrast: float = setting(0.1, "Weight of the contrastive loss, against the next-item loss.")
        crop: float = setting(0.6, "Share of a history that a crop keeps.", maximum=1)
        mask: float = setting(0.3, "Share of a history that is masked.", maximum=1)
        reorder: float = setting(0.6, "Share of a history that is shuffled.", maximum=1)


class DuoRecSpec(SasRecSpec):
    @dataclass(frozen=True)
    class Settings(SasRecSpec.Settings):
        contrast: float = setting(0.1, "Weight of the contrastive loss, against the next-item loss.")


class FmlpSpec(SequenceSpec):
    @dataclass(frozen=True)
    class Settings(SequenceSpec.Settings):
        layers: int = setting(2, "Filter blocks.", minimum=1, maximum=32)


class PopularSpec(ModelSpec):
    tasks = frozenset({NEXT})
    reads_history = True

    @dataclass(frozen=True)
    class Settings(ModelSpec.Settings):
        window: int = setting(1, "Unused: no network reads the history.", minimum=1, maximum=4096)


class SignalsOnlySpec(PopularSpec):
    tasks = frozenset({NEXT, LIKE})
