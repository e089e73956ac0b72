"""`predict`: the probability of a like for each given row."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from nextlike.api.frame_notes import with_notes, with_stream_notes
from nextlike.api.inference_model import InferenceModel
from nextlike.api.isolation import isolate
from nextlike.api.parts import Parts
from nextlike.api.row_notes import RowNotes
from nextlike.data.fields import Fields
from nextlike.errors import NextlikeError
from nextlike.ingest.later_files import require_header
from nextlike.ingest.preprocessor import PredictionRows, Preprocessor
from nextlike.models.base import LIKE
from nextlike.parsing import names
from nextlike.parsing.columns import find_column
from nextlike.parsing.distinct import factorize
from nextlike.parsing.table import NoRows
from nextlike.sources.console import note
from nextlike.sources.reading import Source


@with_notes
def predict(model: InferenceModel, rows: Source, history: Any) -> pd.DataFrame:
    frames = list(predict_in_chunks(model, rows, history))
    return frames[0] if len(frames) == 1 else pd.concat(frames)


@with_stream_notes
@isolate
def predict_in_chunks(model: InferenceModel, rows: Source, history: Any) -> Iterator[pd.DataFrame]:
    preprocessor, histories, ranker = model.parts
    if LIKE not in ranker.model.learns:
        raise NextlikeError("This model has no like probability: it did not learn from ratings or event types.")
    for_visitor = history is not None
    if for_visitor:
        model.parts.policy.require_log("predict for a history")
        histories = model.find_query_users(history=history).histories
    user_states = None if for_visitor else model.get_user_states()
    row_notes = RowNotes(users=preprocessor.has_users and not for_visitor, items=preprocessor.has_items)
    for piece in _read_rows(model.parts, rows, need_user=not for_visitor):
        users = np.zeros_like(piece.user) if for_visitor else piece.user
        source, states = histories, user_states
        if model.live is not None and not for_visitor and piece.user_ids is not None:
            ids, index = factorize(piece.user_ids)
            distinct = [*ids.to_pylist(), None]  # an empty cell's index is -1
            live, unknown = model.live.select_users(distinct)
            is_known = np.array([each is not None and each not in unknown for each in distinct], np.int32)
            piece = replace(piece, user=is_known[index])  # for the notes
            source, states, users = live.source, live.states, live.rows[index]
        like = expit(ranker.like_logits(source, users, piece.item, piece.context, states))
        kept_as = "like"
        while kept_as in piece.frame.columns:
            kept_as += "_given"
        row_notes.add(piece, [] if kept_as == "like" else [f"the rows' own column like is kept as {kept_as}"])
        frame = piece.frame if kept_as == "like" else piece.frame.rename(columns={"like": kept_as})
        yield frame.assign(like=like)
    note(row_notes.texts())


def _read_rows(parts: Parts, source: Source, need_user: bool) -> Iterator[PredictionRows]:
    """The rows in pieces. A source with no rows gives one empty piece, so that the answer has its header."""
    preprocessor = parts.preprocessor
    try:
        yield from preprocessor.read_rows_in_pieces(source, need_user=need_user)
    except NoRows as empty:
        require_header(empty, preprocessor.schema.roles)
        has_column = {"user": preprocessor.has_users and need_user, "item": preprocessor.has_items}
        header = empty.header or [name for name in has_column if has_column[name]]
        frame = pd.DataFrame(columns=header, dtype="string")
        if isinstance(source, pd.DataFrame) and empty.header:
            frame = source
        no_codes = np.zeros(0, np.int32)
        yield PredictionRows(frame, no_codes, no_codes, Fields.blank(0, parts.ranker.model.sizes.context), [])


def find_id_columns(preprocessor: Preprocessor, rows: pd.DataFrame) -> list[str]:
    columns = [str(name) for name in rows.columns]
    roles = preprocessor.schema.roles
    trained_on = [find_column(columns, name) for name in (roles.user, roles.item) if name]
    return [*filter(None, trained_on), *names.USER.among(columns), *names.ITEM.among(columns)]
