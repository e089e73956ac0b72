"""Save, load and export a model's parts."""

from typing import Any

from nextlike.api.business_rules import resolve_rules
from nextlike.api.forgetting import honour_forgotten
from nextlike.api.isolation import isolate
from nextlike.api.parts import Parts
from nextlike.api.rebuilding import anonymise_record
from nextlike.api.reserving import reserving
from nextlike.api.summary import Evaluation
from nextlike.data.fields import Array
from nextlike.models.base import NEXT
from nextlike.options import FilePath
from nextlike.storage import contents
from nextlike.storage.contents import FittedModel


@isolate
def save_model(
    path: FilePath,
    parts: Parts,
    evaluation: Evaluation,
    record: dict[str, Any],
    user_states: Array | None,
    *,
    with_users: bool,
) -> None:
    with reserving(path):
        preprocessor, histories, ranker = honour_forgotten(parts, path) if with_users else parts
        if not with_users or ranker is not parts.ranker:  # some users are left out
            record = anonymise_record(record)
            user_states = None
        if not with_users and NEXT in ranker.model.learns:
            ranker = parts.count_carts()  # the file will have no events to count them from
        fitted = FittedModel(
            preprocessor=preprocessor,
            histories=histories,
            ranker=ranker,
            evaluation=evaluation,
            record=record,
            user_states=user_states,
        )
        contents.save_model(path, fitted, with_users=with_users)


@isolate
def load_model(path: FilePath) -> FittedModel:
    return contents.load_model(path)


@isolate
def export_model(folder: FilePath, parts: Parts, name: str, *, with_users: bool, with_at: bool) -> None:
    from nextlike.export import bundle

    allowed = resolve_rules(parts.preprocessor).allowed
    bundle.export(name, parts.preprocessor, parts.histories, parts.ranker, folder, with_users, with_at, allowed)
