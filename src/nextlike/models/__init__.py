"""The models, and all that it takes to write one in another package. See docs/own-models.md."""

from nextlike.data.batch import Batch, Candidates, History
from nextlike.models.base import LIKE, NEXT, Model, Sizes, State
from nextlike.models.built_in import MODELS
from nextlike.models.click import ClickModel
from nextlike.models.fields import FieldModel
from nextlike.models.next_item import NextItemModel
from nextlike.models.registry import get_model_class, register_model
from nextlike.settings import setting

__all__ = [
    "LIKE",
    "MODELS",
    "NEXT",
    "Batch",
    "Candidates",
    "ClickModel",
    "FieldModel",
    "History",
    "Model",
    "NextItemModel",
    "Sizes",
    "State",
    "get_model_class",
    "register_model",
    "setting",
]
