"""The default model, and FAT-Rec as its paper has it."""

from dataclasses import dataclass
from typing import Any

from nextlike.settings import setting
from nextlike.specs.arfm import ArfmSettings
from nextlike.specs.base import Sizes, list_ensemble_upgrades
from nextlike.specs.sequence import (
    FEWEST_EPOCHS,
    LARGE_CATALOGUE,
    LARGE_LOG,
    LONG_HISTORY,
    SMALL_LOG,
    SequenceSpec,
    TransformerSettings,
    has_short_histories,
)

USERS_IN_A_BATCH = 128


class FatRecSpec(SequenceSpec):
    @dataclass(frozen=True)
    class Settings(ArfmSettings, TransformerSettings, SequenceSpec.Settings):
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


class FatRecPaperSpec(SequenceSpec):
    causal = False

    @dataclass(frozen=True)
    class Settings(TransformerSettings, SequenceSpec.Settings):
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
