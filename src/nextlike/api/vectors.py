"""A model's item and user vectors as arrays."""

from nextlike.api.isolation import isolate
from nextlike.api.parts import Parts
from nextlike.errors import NextlikeError
from nextlike.export.vectors import Vectors, compute_item_vectors, compute_user_vectors
from nextlike.models.base import NEXT


@isolate
def get_item_vectors(parts: Parts) -> Vectors:
    if not parts.preprocessor.has_items:
        raise NextlikeError("This model's data had no item column, so it has no item vectors. Fit it with --item-col.")
    return compute_item_vectors(parts.preprocessor, parts.ranker)


@isolate
def get_user_vectors(parts: Parts) -> Vectors:
    if NEXT not in parts.ranker.model.learns:
        raise NextlikeError("Only a model that predicts the next item has user vectors. Fit fatrec on a log.")
    if len(parts.preprocessor.users) == 1:
        raise NextlikeError("This model holds no users. Load a copy that was saved with its histories.")
    return compute_user_vectors(parts.preprocessor, parts.histories, parts.ranker)
