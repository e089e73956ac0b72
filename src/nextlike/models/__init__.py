"""One short file a model, and one line here."""

from nextlike.errors import NextlikeError
from nextlike.models.base import Model
from nextlike.models.fatrec import FatRec

MODELS: dict[str, type[Model]] = {
    "fatrec": FatRec,
}


def model_named(name: str) -> type[Model]:
    if name not in MODELS:
        raise NextlikeError(f"There is no model {name!r}. Choose one of: {', '.join(MODELS)}.")
    return MODELS[name]
