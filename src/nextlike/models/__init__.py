"""One short file a model, and one line here."""

from nextlike.errors import NextlikeError
from nextlike.models.afm import Afm
from nextlike.models.arfm import Arfm, ArfmPaper
from nextlike.models.base import Model
from nextlike.models.deep_crossing import DeepCrossing
from nextlike.models.deepfm import DeepFm
from nextlike.models.fatrec import FatRec
from nextlike.models.fm import Fm
from nextlike.models.nfm import Nfm
from nextlike.models.wide_deep import WideDeep

MODELS: dict[str, type[Model]] = {
    "fatrec": FatRec,
    "arfm": Arfm,
    "arfm-paper": ArfmPaper,
    "fm": Fm,
    "nfm": Nfm,
    "afm": Afm,
    "deepfm": DeepFm,
    "wide-deep": WideDeep,
    "deep-crossing": DeepCrossing,
}


def model_named(name: str) -> type[Model]:
    if name not in MODELS:
        raise NextlikeError(f"There is no model {name!r}. Choose one of: {', '.join(MODELS)}.")
    return MODELS[name]
