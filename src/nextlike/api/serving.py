"""What the server asks of a model beside its public methods."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from nextlike.api.joined_users import join_users
from nextlike.api.query_users import QueryUsers
from nextlike.api.recommender import Recommender
from nextlike.api.store_updates import attach_store, get_learned_position, read_posted_items
from nextlike.api.updating import add_items
from nextlike.errors import NextlikeError
from nextlike.event_store.store import EventStore
from nextlike.ingest.data_kind import TABLE
from nextlike.ingest.posted_items import PostedItem, check_items
from nextlike.parsing.findings import format_count, format_list
from nextlike.runtime.notes import collect_notes


def find_person(model: Recommender, user: str | None, history: Any) -> tuple[QueryUsers, list[str]]:
    """Whom one request is about, and the notes on its user and history."""
    model._parts.policy.require_log("recommend")
    with collect_notes() as notes:
        person = model._for_inference.find_query_users(None if user is None else [user], history)
    return person, notes


def recommend_together(model: Recommender, people: Sequence[QueryUsers], options: Mapping[str, Any]) -> pd.DataFrame:
    """The lists of several requests with the same options. The column `user` has each one's place in `people`."""
    return model.recommend(users=join_users(people, model._ranker), **options)


def attach(model: Recommender, store: EventStore) -> int:
    """Bring the store up to the model, and return the position up to which the model holds the store."""
    head = attach_store(store, model._parts, model._record)
    return get_learned_position(model._record, head.id)


def read_new_items(model: Recommender, store: EventStore, after: int) -> tuple[list[PostedItem], int]:
    return read_posted_items(store, model._parts, model._record, after)


def prune(model: Recommender, store: EventStore, keep_days: int | None) -> bool:
    """Delete some old events that the model has learned. Returns whether there may be more."""
    return store.prune(get_learned_position(model._record, store.read_head().id), keep_days)


def is_table(model: Recommender) -> bool:
    return model._preprocessor.kind == TABLE


def require_log(model: Recommender) -> None:
    model._parts.policy.require_log("use a store of events")


def with_items(model: Recommender, items: Sequence[PostedItem]) -> Recommender:
    """A copy of the model that has these posted items, and no live state."""
    copied = copy.copy(model)
    copied._live = None
    if items and model._parts.has_histories:
        copied._replace_parts(add_items(model._parts, items), model._record)
    return copied


def read_items(model: Recommender, entries: Sequence[Mapping[str, Any]]) -> tuple[list[PostedItem], list[str]]:
    """Check posted items against the model. Returns those to store, and notes."""
    items, notes = check_items(entries, model._preprocessor)
    if any(each.cells for each in items) and not model._parts.has_histories:
        raise NextlikeError(
            "This model was saved without histories, so it cannot take items' columns. Post only `stock`, or serve "
            "the model that has its histories."
        )
    return items, notes


def note_unknown_items(model: Recommender, items: list[str]) -> list[str]:
    codes = model._preprocessor.items.codes(items)
    unknown = list(dict.fromkeys(item for item, code in zip(items, codes, strict=True) if not code))
    if not unknown:
        return []
    count = format_count(len(unknown), "unknown item")
    return [f"{count} stored, and left out of histories until posted to /items or learned: {format_list(unknown, 5)}"]
