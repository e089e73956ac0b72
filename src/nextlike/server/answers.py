"""From a request to a library call, and from its frame and notes to JSON."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection
from contextvars import ContextVar
from typing import Any, TypeVar

import pandas as pd
from pydantic_core import to_json

from nextlike.api.recommender import Recommender
from nextlike.errors import NextlikeError
from nextlike.server.messages import Explain, Predict, Recommend, Similar
from nextlike.sources.console import log

Result = TypeVar("Result")
Records = list[dict[str, Any]]

_notes: ContextVar[list[str] | None] = ContextVar("notes", default=None)


def recommend(model: Recommender, asked: Recommend) -> bytes:
    frame, notes = _with_notes(model.recommend, asked.user, **_options(asked))
    return listing(frame, notes)


def recommend_together(model: Recommender, requests: list[Recommend]) -> list[bytes | NextlikeError]:
    """For requests that differ only in their user. An unknown user is asked about apart, for a note of their own."""
    users = model.stored_users([asked.user for asked in requests]) if len(requests) > 1 else [None]
    lists: dict[str, Records] = defaultdict(list)
    notes: list[str] = []
    if known := [user for user in users if user is not None]:
        frame, notes = _with_notes(model.recommend, known, **_options(requests[0]))
        for user, record in zip(frame["user"].tolist(), _items(frame), strict=True):
            lists[str(user)].append(record)
    return [
        _apart(model, asked) if user is None else _json(items=lists[user], notes=notes)
        for user, asked in zip(users, requests, strict=True)
    ]


def predict(model: Recommender, asked: Predict) -> bytes:
    rows = pd.DataFrame(asked.rows, dtype=object)  # or one empty cell would round a column of long ids
    frame, notes = _with_notes(model.predict, rows, **asked.model_dump(exclude={"rows"}))
    return _json(rows=_records(frame, model.id_columns(frame)), notes=notes)


def similar(model: Recommender, asked: Similar) -> bytes:
    return listing(*_with_notes(model.similar, [asked.item], **asked.model_dump(exclude={"item"})))


def explain(model: Recommender, asked: Explain) -> bytes:
    return listing(*_with_notes(model.explain, **asked.model_dump()))


def listing(frame: pd.DataFrame, notes: Collection[str] = ()) -> bytes:
    return _json(items=_items(frame), notes=notes)


def _apart(model: Recommender, asked: Recommend) -> bytes | NextlikeError:
    try:
        return recommend(model, asked)
    except NextlikeError as error:
        return error


def _options(asked: Recommend) -> dict[str, Any]:
    return asked.model_dump(exclude={"user"})


def _items(frame: pd.DataFrame) -> Records:
    return _records(frame, ids=["item"], leave_out=["user", "query"])


def _records(frame: pd.DataFrame, ids: Collection[str], leave_out: Collection[str] = ()) -> Records:
    """Column by column, which takes a fraction of the time of `to_dict`."""
    columns = {name: frame[name].tolist() for name in frame.columns.tolist() if name not in leave_out}
    for name in columns.keys() & ids:
        columns[name] = [None if pd.isna(each) is True else str(each) for each in columns[name]]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _json(**fields: object) -> bytes:
    return to_json(fields, inf_nan_mode="null")


def _with_notes(call: Callable[..., Result], *arguments: Any, **keywords: Any) -> tuple[Result, list[str]]:
    notes: list[str] = []
    previous = _notes.set(notes)
    try:
        return call(*arguments, **keywords), notes
    finally:
        _notes.reset(previous)


def _belongs_in_log(record: logging.LogRecord) -> bool:
    """A note made for a request goes to whoever asked."""
    if (notes := _notes.get()) is not None:
        notes.append(record.getMessage().removeprefix("note: "))
    return notes is None


log.addFilter(_belongs_in_log)
