"""From a request to a library call, and from its frame to JSON."""

from collections.abc import Callable, Collection
from typing import Any

import pandas as pd
from pydantic_core import to_json

from nextlike.api import serving
from nextlike.api.query_users import QueryUsers
from nextlike.api.recommender import Recommender
from nextlike.errors import NextlikeError
from nextlike.runtime.notes import without_logging_notes
from nextlike.server.messages import Audience, Explain, Predict, Recommend, Similar

Records = list[dict[str, Any]]


def recommend(model: Recommender, request: Recommend) -> bytes:
    options = request.model_dump(exclude={"user"}, exclude_none=True)  # entries without empty keys are read sooner
    if request.carts is None:
        return list_items(*_call(model.recommend, users=request.user, **options))
    options["carts"] = pd.DataFrame(options["carts"], columns=["cart", "item", "user"], dtype=object)
    if all(line.user is None for line in request.carts):
        del options["carts"]["user"]  # so that the request's own user may personalise them
    frame, notes = _call(model.recommend, users=request.user, **options)
    return _to_json(items=_to_records(frame, id_columns=["cart", "item"]), notes=notes)


def recommend_batch(model: Recommender, requests: list[Recommend]) -> list[bytes | NextlikeError]:
    """Answer requests that differ only in their user and history. Each gets its own notes, or its own refusal."""
    if len(requests) == 1:
        return [_recommend_or_refuse(model, requests[0])]
    found = [_find_person(model, request) for request in requests]
    people = [each[0] for each in found if not isinstance(each, NextlikeError)]
    lists: list[Records] = [[] for _ in people]
    notes: list[str] = []
    if people:
        options = requests[0].model_dump(exclude={"user", "history"})
        frame, notes = _call(serving.recommend_together, model=model, people=people, options=options)
        for place, record in zip(frame["user"].tolist(), _to_item_records(frame), strict=True):
            lists[place].append(record)
    answers = iter(lists)
    return [
        each if isinstance(each, NextlikeError) else _to_json(items=next(answers), notes=each[1] + notes)
        for each in found
    ]


def _find_person(model: Recommender, request: Recommend) -> tuple[QueryUsers, list[str]] | NextlikeError:
    history = None if request.history is None else request.model_dump(include={"history"}, exclude_none=True)["history"]
    try:
        with without_logging_notes():
            return serving.find_person(model, request.user, history)
    except NextlikeError as error:
        return error


def predict(model: Recommender, request: Predict) -> bytes:
    rows = pd.DataFrame(request.rows, dtype=object)  # or one empty cell would round a column of long ids
    options = request.model_dump(exclude={"rows"})
    frame, notes = _call(model.predict, rows=rows, **options)
    return _to_json(rows=_to_records(frame, model.id_columns(frame)), notes=notes)


def similar(model: Recommender, request: Similar) -> bytes:
    options = request.model_dump(exclude={"item"})
    frame, notes = _call(model.similar, items=[request.item], **options)
    return list_items(frame, notes)


def explain(model: Recommender, request: Explain) -> bytes:
    frame, notes = _call(model.explain, **request.model_dump())
    return list_items(frame, notes)


def audience(model: Recommender, request: Audience) -> bytes:
    frame, notes = _call(model.audience, items=request.item, **request.model_dump(exclude={"item"}))
    return _to_json(users=_to_records(frame, id_columns=["user"], leave_out=["item"]), notes=notes)


def list_items(frame: pd.DataFrame, notes: Collection[str] = ()) -> bytes:
    return _to_json(items=_to_item_records(frame), notes=notes)


def _call(method: Callable[..., pd.DataFrame], **arguments: Any) -> tuple[pd.DataFrame, list[str]]:
    """A request's notes go to its client, and not to the server's log."""
    with without_logging_notes():
        frame = method(**arguments)
    notes = frame.attrs.pop("notes")  # or pandas would copy them for each column that is read
    return frame, notes


def _recommend_or_refuse(model: Recommender, request: Recommend) -> bytes | NextlikeError:
    try:
        return recommend(model, request)
    except NextlikeError as error:
        return error


def _to_item_records(frame: pd.DataFrame) -> Records:
    return _to_records(frame, id_columns=["item"], leave_out=["user", "query", "cart"])


def _to_records(frame: pd.DataFrame, id_columns: Collection[str], leave_out: Collection[str] = ()) -> Records:
    """Convert column by column, which takes a fraction of the time of `to_dict`."""
    columns = {name: frame[name].tolist() for name in frame.columns.tolist() if name not in leave_out}
    for name in columns.keys() & id_columns:
        columns[name] = [each if type(each) is str else _spell_id(each) for each in columns[name]]
    rows = zip(*columns.values(), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _spell_id(value: Any) -> str | None:
    return None if pd.isna(value) is True else str(value)


def _to_json(**fields: object) -> bytes:
    return to_json(fields, inf_nan_mode="null")
