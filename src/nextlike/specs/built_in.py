"""The spec of each model that comes with nextlike. Its class in `models.built_in` extends it with the network."""

from nextlike.specs.arfm import ArfmPaperSpec, ArfmSpec
from nextlike.specs.base import ModelSpec
from nextlike.specs.click import BstSpec, ClickSpec, DienSpec
from nextlike.specs.fatrec import FatRecPaperSpec, FatRecSpec
from nextlike.specs.fields import AfmSpec, DeepCrossingSpec, FieldSpec, WideDeepSpec
from nextlike.specs.next_item import (
    Cl4sRecSpec,
    DuoRecSpec,
    FmlpSpec,
    Gru4RecSpec,
    PopularSpec,
    SasRecSpec,
    SignalsOnlySpec,
)

SPECS: dict[str, type[ModelSpec]] = {
    "fatrec": FatRecSpec,
    "fatrec-paper": FatRecPaperSpec,
    "sasrec": SasRecSpec,
    "gru4rec": Gru4RecSpec,
    "cl4srec": Cl4sRecSpec,
    "duorec": DuoRecSpec,
    "fmlp": FmlpSpec,
    "bst": BstSpec,
    "din": ClickSpec,
    "dien": DienSpec,
    "signals": SignalsOnlySpec,
    "ease": PopularSpec,
    "item-knn": PopularSpec,
    "counter": PopularSpec,
    "popular": PopularSpec,
    "arfm": ArfmSpec,
    "arfm-paper": ArfmPaperSpec,
    "fm": FieldSpec,
    "nfm": FieldSpec,
    "afm": AfmSpec,
    "deepfm": FieldSpec,
    "wide-deep": WideDeepSpec,
    "deep-crossing": DeepCrossingSpec,
}
