"""Lists from a fitted model: queries come as ids, and answers go as frames."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from nextlike.api.carts import complete_carts
from nextlike.api.controls import make_item_request, make_request
from nextlike.api.frame_notes import with_notes, with_stream_notes
from nextlike.api.inference_model import InferenceModel
from nextlike.api.isolation import isolate
from nextlike.api.later_events import evaluate_on
from nextlike.api.parts import Parts
from nextlike.api.reason_texts import ReasonWriter
from nextlike.api.stopped_items import leave_out_stopped
from nextlike.api.summary import Evaluation
from nextlike.api.timed_lists import make_lists
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.evaluation.cutoffs import parse_cutoffs
from nextlike.ingest.id_lists import as_id_list
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.models.base import LIKE, NEXT
from nextlike.options import Options
from nextlike.parsing.findings import format_list
from nextlike.ranking import reasons
from nextlike.ranking.neighbours import find_neighbours
from nextlike.runtime.notes import collect_notes
from nextlike.sources.console import note
from nextlike.sources.formats.results import make_frame
from nextlike.sources.reading import Source, with_sql

USERS_A_CHUNK = 2048  # of a stream: few enough for shards to get even shares
ROWS_A_CHUNK = 500_000


@with_notes
@isolate
def recommend(model: InferenceModel, options: Options) -> pd.DataFrame:
    frames = list(_make_lists(model, options, chunks=slice(None), most_users=ROWS_A_CHUNK))
    return frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)


@with_stream_notes
@isolate
def recommend_in_chunks(model: InferenceModel, options: Options, shard: tuple[int, int]) -> Iterator[pd.DataFrame]:
    index, count = shard
    if not 0 <= index < count:
        raise NextlikeError(f"shard must be (index, count) with an index from 0 to count - 1, not {shard}.")
    yield from _make_lists(model, options, chunks=slice(index, None, count), most_users=USERS_A_CHUNK)


def _make_lists(model: InferenceModel, options: Options, chunks: slice, most_users: int) -> Iterator[pd.DataFrame]:
    model.parts.policy.require_log("recommend")
    preprocessor, histories, ranker = model.parts
    options = model.add_stock(options)
    events = with_sql(options["events"], options["sql"])
    if options["cart"] is not None or options["carts"] is not None:
        for ids, lists, texts in complete_carts(model, options, chunks):
            yield _make_frame(
                preprocessor, {"cart": ids, "rank": lists.rank}, lists.item, {"score": lists.score}, texts
            )
        return
    users = model.find_query_users(options["users"], options["history"], events, options["all"], options["at"])
    request = make_request(preprocessor, ranker.model, options, k=options["k"], names=users.names, users=users.codes)
    user_states = model.get_user_states() if users.source is histories else users.states
    list_length = min(options["k"], len(preprocessor.items))
    chunk_size = min(max(ROWS_A_CHUNK // list_length, 1), most_users)
    for chunk in users.chunks(chunk_size)[chunks]:
        lists = make_lists(model.parts, users, chunk, request, user_states)
        user_ids = users.names.ids(users.codes[chunk[lists.user]])
        scores = {"score": lists.score}
        if LIKE in ranker.model.learns:
            scores["like"] = lists.like
        texts = None
        if options["reasons"]:
            writer = ReasonWriter(model.parts, users, options)
            texts = writer.describe_lists(users.select_as_asked(chunk, preprocessor.schema), lists.user, lists.item)
        yield _make_frame(preprocessor, {"user": user_ids, "rank": lists.rank}, lists.item, scores, texts)


@with_notes
@isolate
def find_similar(model: InferenceModel, items: Any, options: Options) -> pd.DataFrame:
    model.parts.policy.require_log("find similar items")
    preprocessor = model.parts.preprocessor
    queries = find_item_codes(model.parts, items)
    request = leave_out_stopped(make_item_request(preprocessor, model.add_stock(options)), model.parts, options)
    row, rank, item, cosine = find_neighbours(model.parts.ranker, queries, request)
    query_ids = preprocessor.items.ids(queries[row])
    return _make_frame(preprocessor, {"query": query_ids, "rank": rank}, item, {"score": cosine})


@with_notes
@isolate
def explain(model: InferenceModel, options: Options) -> pd.DataFrame:
    user, item, history = options["user"], options["item"], options["history"]
    if NEXT not in model.parts.ranker.model.learns:
        raise NextlikeError("This model has no next-item score to explain. Fit fatrec on a log.")
    if item is None or (user is None and history is None):
        raise NextlikeError("explain needs an item, and a user or a history.")
    users = model.find_query_users(None if user is None else [user], history, at=options["at"])
    person = users.select_one(model.parts.preprocessor.schema)
    [item_code] = find_item_codes(model.parts, [item])
    if not model.parts.ranker.recommendable[item_code]:
        raise NextlikeError(f"{item} is a charge, and is never recommended. If it is goods, fit with --not-charge.")
    causes, effect = reasons.reasons(model.parts.ranker, person, int(item_code), options["k"])
    ranks = np.arange(1, len(causes) + 1)
    texts = None
    if options["reasons"]:
        texts = ReasonWriter(model.parts, users, options).describe_causes(person, int(item_code), causes)
    elif item_code in person.events.item:
        [repeat] = ReasonWriter(model.parts, users, options).describe_causes(person, item_code, np.array([item_code]))
        note([f"{item} is a repeat: {repeat}"] if repeat else [])
    return _make_frame(model.parts.preprocessor, {"rank": ranks}, causes, {"effect": effect}, texts)


@with_notes
@isolate
def list_catalogue(model: InferenceModel) -> pd.DataFrame:
    model.parts.policy.require_log("list its items")
    ranker = model.parts.ranker
    counts = ranker.statistics.item_counts
    items = np.flatnonzero(ranker.recommendable)
    items = items[np.argsort(-counts[items], kind="stable")]
    return _make_frame(model.parts.preprocessor, {}, items, {"events": counts[items]})


@isolate
def evaluate(model: InferenceModel, data: Source, options: Options, steering: Options) -> Evaluation:
    began = time.monotonic()
    with collect_notes() as notes:
        metrics = evaluate_on(
            data, model.parts, parse_cutoffs(options["k"]), steering, at_next_event=options["at_next_event"]
        )
    seconds = {"total": round(time.monotonic() - began, 2)}
    evaluation = Evaluation(model=model.name, seconds=seconds, **metrics)
    evaluation.notes = notes
    return evaluation


def find_stored_users(preprocessor: Preprocessor, users: Any) -> list[str | None]:
    codes = preprocessor.users.codes(as_id_list(users, "users"))
    ids = preprocessor.users.ids(codes)
    return [str(user) if code else None for user, code in zip(ids, codes, strict=True)]


def find_item_codes(parts: Parts, items: Any) -> Array:
    items = as_id_list(items, "items")
    codes = parts.preprocessor.items.codes(items)
    unknown = [item for item, code in zip(items, codes, strict=True) if not parts.ranker.known[code]]
    if unknown:
        raise NextlikeError(f"The model knows no item {format_list(unknown, 5)}. Give ids as they stand in the log.")
    return codes


def _make_frame(
    preprocessor: Preprocessor, before: dict[str, Any], items: Array, after: dict[str, Any], texts: Array | None = None
) -> pd.DataFrame:
    """The columns `before`, the items' ids, the columns `after`, and any titles and reasons' `texts`."""
    columns = {**before, "item": preprocessor.items.ids(items), **after}
    titles = preprocessor.titles(items)
    if titles is not None:
        columns["title"] = titles
    if texts is not None:
        columns["reason"] = texts
    return make_frame(columns)
