"""What a fitted model can be asked: questions in ids, answers in frames."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Unpack

import numpy as np
import pandas as pd
from scipy.special import expit

from nextlike.api import query_users
from nextlike.api.controls import Controls, check_k, request_for
from nextlike.api.isolation import isolate
from nextlike.api.query_users import QueryUsers
from nextlike.api.row_notes import RowNotes
from nextlike.api.summary import Evaluation
from nextlike.data.fields import Array, Fields
from nextlike.data.histories import Histories
from nextlike.errors import NextlikeError
from nextlike.ingest.id_lists import as_id_list
from nextlike.ingest.later_files import require_header
from nextlike.ingest.preprocessor import Preprocessor, Rows
from nextlike.models.base import LIKE, NEXT
from nextlike.parsing import names
from nextlike.parsing.columns import find_column
from nextlike.parsing.findings import listed
from nextlike.parsing.table import NoRows
from nextlike.ranking import reasons
from nextlike.ranking.ranker import Ranker
from nextlike.sources.console import note
from nextlike.sources.formats.results import frame_of
from nextlike.sources.reading import Source

USERS_A_CHUNK = 2048  # of a stream: few enough for shards to get even shares
ROWS_A_CHUNK = 500_000
MOST_USER_STATE_BYTES = 160_000_000


class Inference:
    """The half of `Recommender` that changes nothing."""

    def __init__(
        self,
        preprocessor: Preprocessor,
        histories: Histories,
        ranker: Ranker,
        evaluation: Evaluation,
        user_states: Array | None,
    ) -> None:
        self._preprocessor, self._histories, self._ranker, self._learns = (
            preprocessor,
            histories,
            ranker,
            ranker.model.learns,
        )
        self.evaluation = evaluation
        if user_states is not None:
            self._user_states = user_states

    @cached_property
    def _user_states(self) -> Array | None:
        """The stored users' histories, read once and kept in the model file, so that a request skips the encoder."""
        users = len(self._preprocessor.users)
        return self._ranker.user_states(self._histories, users, MOST_USER_STATE_BYTES) if users > 1 else None

    @isolate
    def recommend(
        self,
        users: Any = None,
        k: int = 10,
        *,
        history: Any = None,
        events: Source | None = None,
        all: bool = False,
        **controls: Unpack[Controls],
    ) -> pd.DataFrame:
        """The top k as a frame: user, rank, item, score, and where the model has them like and title.

        Give stored `users`, a visitor's `history` (oldest item first), one user and what they have taken since,
        a log of `events`, or `all=True`.

        Args:
            users: One id, or a list of them.
            k: The most items in a list.
            history: Item ids, or objects with `item` and any of `rating`, `event`, `time`, `quantity` and `basket`.
            events: A file or a frame. Its users get lists from the histories that it gives them.
            all: Whether to answer for every stored user.
            among: Only these items or (user, item) pairs. In a file or a frame, a stock column is honoured.
            exclude: Never these items or pairs.
            where: Conditions on the item features, as `["genres!=Horror"]` or `{"price": {"<=": 5}}`.
            seen: "auto", "exclude", "include" or "only" the items that the user has taken.
            rank_by: "next", "like" or "both".
            tail: From 0 to 1, how far to favour rare items.

        Example:
            model.recommend(history=[{"item": 858, "rating": 5}, 1196], where=["year>=1990"])
        """
        frames = list(self._lists(users, k, history, events, all, controls, slice(None), ROWS_A_CHUNK))
        return frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)

    @isolate
    def recommend_in_chunks(
        self,
        users: Any = None,
        k: int = 10,
        *,
        history: Any = None,
        events: Source | None = None,
        all: bool = False,
        shard: tuple[int, int] = (0, 1),
        **controls: Unpack[Controls],
    ) -> Iterator[pd.DataFrame]:
        """`recommend` as a stream of frames, for lists too large to hold at once.

        `shard=(index, count)` makes only every count-th frame, from that index, so that processes can share the work.
        """
        index, count = shard
        if not 0 <= index < count:
            raise NextlikeError(f"shard must be (index, count) with an index from 0 to count - 1, not {shard}.")
        yield from self._lists(users, k, history, events, all, controls, slice(index, None, count), USERS_A_CHUNK)

    def _lists(
        self,
        users: Any,
        k: int,
        history: Any,
        events: Source | None,
        everyone: bool,
        controls: Controls,
        chunks: slice,
        most: int,
    ) -> Iterator[pd.DataFrame]:
        self._require_log("recommend")
        whom = self._query_users(users, history, events, everyone)
        request = request_for(self._preprocessor, whom, self._learns, k, controls)
        user_states = self._user_states if whom.source is self._histories else None
        size = min(max(ROWS_A_CHUNK // min(k, len(self._preprocessor.items)), 1), most)
        for members in whom.chunks(size)[chunks]:
            lists = self._ranker.lists(whom.source, request.for_users(members), whom.rows[members], user_states)
            user = whom.names.ids(whom.codes[members[lists.user]])
            figures = {"score": lists.score} | ({"like": lists.like} if LIKE in self._learns else {})
            yield self._frame({"user": user, "rank": lists.rank}, "item", lists.item, figures)

    def predict(self, rows: Source, *, history: Any = None) -> pd.DataFrame:
        """The rows given, in their order, plus `like`. With a visitor's `history` they need no user column."""
        frames = list(self.predict_in_chunks(rows, history=history))
        return frames[0] if len(frames) == 1 else pd.concat(frames)

    @isolate
    def predict_in_chunks(self, rows: Source, *, history: Any = None) -> Iterator[pd.DataFrame]:
        """`predict` as a stream of frames, for files too large to hold at once. The notes come after the last."""
        if LIKE not in self._learns:
            raise NextlikeError("This model has no like probability: it did not learn from ratings or event types.")
        histories, notes = (
            self._histories,
            RowNotes(self._preprocessor.has_users and history is None, self._preprocessor.has_items),
        )
        if history is not None:
            self._require_log("predict for a history")
            histories = self._query_users(None, history).histories
        user_states = self._user_states if history is None else None
        for given in self._read_rows(rows, need_user=history is None):
            user = given.user if history is None else np.zeros_like(given.user)
            like = expit(self._ranker.like_logits(histories, user, given.item, given.context, user_states))
            frame, kept_as = given.frame, "like"
            while kept_as in frame.columns:
                kept_as += "_given"
            notes.add(given, [] if kept_as == "like" else [f"the rows' own column like is kept as {kept_as}"])
            yield frame.rename(columns={"like": kept_as}).assign(like=like)
        note(notes.texts())

    def _read_rows(self, source: Source, need_user: bool) -> Iterator[Rows]:
        """The rows in pieces. A source with no rows gives one empty piece, so that the answer has its header."""
        try:
            yield from self._preprocessor.read_rows_in_pieces(source, need_user=need_user)
        except NoRows as empty:
            require_header(empty, self._preprocessor.schema.roles)
            has_column = {"user": self._preprocessor.has_users and need_user, "item": self._preprocessor.has_items}
            header = empty.header or [name for name in has_column if has_column[name]]
            frame = pd.DataFrame(columns=header, dtype="string")
            if isinstance(source, pd.DataFrame) and empty.header:
                frame = source
            no_codes = np.zeros(0, np.int32)
            yield Rows(frame, no_codes, no_codes, Fields.blank(0, self._ranker.model.sizes.context), [])

    def id_columns(self, rows: pd.DataFrame) -> list[str]:
        """The columns of `predict`'s answer that name users or items."""
        columns, roles = list(map(str, rows.columns)), self._preprocessor.schema.roles
        trained_on = [find_column(columns, name) for name in (roles.user, roles.item) if name]
        return [*filter(None, trained_on), *names.USER.among(columns), *names.ITEM.among(columns)]

    @isolate
    def similar(self, items: Any, k: int = 10) -> pd.DataFrame:
        """Each item's nearest items by the cosine of their vectors: query, rank, item, score and title."""
        self._require_log("find similar items")
        check_k(k)
        asked = self._known_items(items)
        row, rank, item, cosine = reasons.similar(self._ranker, asked, k)
        return self._frame(
            {"query": self._preprocessor.items.ids(asked[row]), "rank": rank}, "item", item, {"score": cosine}
        )

    @isolate
    def explain(self, user: Any = None, item: Any = None, k: int = 5, *, history: Any = None) -> pd.DataFrame:
        """The history items whose removal lowers `item`'s score most: rank, item, effect (the fall) and title."""
        if NEXT not in self._learns:
            raise NextlikeError("This model has no next-item score to explain. Fit fatrec on a log.")
        if item is None or (user is None and history is None):
            raise NextlikeError("explain needs an item, and a user or a history.")
        check_k(k)
        person = self._query_users(None if user is None else [user], history).histories
        because, effect = reasons.reasons(self._ranker, person, int(self._known_items([item])[0]), k)
        return self._frame({"rank": np.arange(1, len(because) + 1)}, "item", because, {"effect": effect})

    @isolate
    def catalogue(self) -> pd.DataFrame:
        """The items that can be recommended, the most taken first: item, events and title."""
        self._require_log("list its items")
        counts, items = self._ranker.statistics.item_counts, np.flatnonzero(self._ranker.recommendable)
        items = items[np.argsort(-counts[items], kind="stable")]
        return self._frame({}, "item", items, {"events": counts[items]})

    def stored_users(self, users: Any) -> list[str | None]:
        """Each user's id as the model spells it, or None for a user that it does not hold."""
        codes = self._preprocessor.users.codes(as_id_list(users, "users"))
        return [
            str(name) if code else None for name, code in zip(self._preprocessor.users.ids(codes), codes, strict=True)
        ]

    def _query_users(
        self, users: Any, history: Any, events: Source | None = None, everyone: bool = False
    ) -> QueryUsers:
        preprocessor, histories = self._preprocessor, self._histories
        if (users is not None or history is not None) + (events is not None) + bool(everyone) != 1:
            raise NextlikeError("Say for whom, with one of --user, --history, --events and --all.")
        if (history is not None or events is not None) and not self._ranker.model.reads_history:
            note([f"{self.evaluation['model']} reads no history, so the one given changes no probability"])
        if everyone:
            return query_users.everyone(preprocessor, histories)
        if events is not None:
            return query_users.of_events(preprocessor, histories, events)
        whom = (
            query_users.visitor(preprocessor, histories)
            if users is None
            else query_users.of_users(preprocessor, histories, users)
        )
        return whom if history is None else query_users.with_history(preprocessor, whom, history)

    def _known_items(self, items: Any) -> Array:
        items = as_id_list(items, "items")
        codes = self._preprocessor.items.codes(items)
        if unknown := [each for each, code in zip(items, codes, strict=True) if not self._ranker.recommendable[code]]:
            raise NextlikeError(f"The model knows no item {listed(unknown, 5)}. Give ids as they stand in the log.")
        return codes

    def _require_log(self, action: str) -> None:
        if self._preprocessor.is_table:
            raise NextlikeError(f"This model was fitted on a table, so it cannot {action}. Use predict.")

    def _frame(self, before: dict[str, Any], name: str, items: Array, after: dict[str, Any]) -> pd.DataFrame:
        titles = self._preprocessor.titles(items)
        columns = (
            before | {name: self._preprocessor.items.ids(items)} | after | ({} if titles is None else {"title": titles})
        )
        return frame_of(columns)
