"""The fitted model: questions in ids, answers in frames."""

import os
import time
from collections.abc import Iterator
from dataclasses import asdict
from functools import cached_property
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd
from scipy.special import expit

from nextlike.data.cohort import Cohort
from nextlike.data.events import UNKNOWN
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.io import names
from nextlike.io.cells.columns import find_column
from nextlike.io.codec import Codec
from nextlike.io.findings import counted, listed
from nextlike.io.formats.results import frame_of
from nextlike.io.model_file import FORMAT_VERSION, read_model, write_model
from nextlike.io.packing import nested, unnested
from nextlike.io.reading import Source
from nextlike.models.base import LIKE, NEXT
from nextlike.ranking import reasons
from nextlike.ranking.ranker import Ranker
from nextlike.recommender import audience, storage
from nextlike.recommender.audience import Audience
from nextlike.recommender.console import note
from nextlike.recommender.controls import Controls, check_k, request_for
from nextlike.recommender.forgetting import forgotten
from nextlike.recommender.later_events import judged_on
from nextlike.recommender.parts import Parts
from nextlike.recommender.summary import Evaluation, in_words
from nextlike.recommender.updating import updated

ROWS_AT_ONCE = 500_000
MOST_DIGESTS = 200_000  # users; each takes about 600 bytes


class Recommender:
    """What `fit` and `load` return. `evaluation` describes the model before it saw the held-out events."""

    def __init__(
        self,
        codec: Codec,
        cohort: Cohort,
        ranker: Ranker,
        evaluation: Evaluation,
        record: dict[str, Any],
        digests: Array | None = None,
    ) -> None:
        self._codec, self._cohort, self._ranker, self._record = codec, cohort, ranker, record
        if digests is not None:
            self._digests = digests
        self._learns = ranker.model.learns
        self.evaluation = evaluation
        self.last_update = Evaluation(record["last_update"]) if "last_update" in record else None
        self.changed = False  # by `update` or `forget`, since it was fitted or loaded

    @cached_property
    def _digests(self) -> Array | None:
        """The stored users' histories, read once and kept in the model file, so that a request skips the encoder."""
        users = len(self._codec.users)
        return self._ranker.digests(self._cohort.select(np.arange(users))) if 1 < users <= MOST_DIGESTS else None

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
        """
        frames = list(self.recommend_in_chunks(users, k, history=history, events=events, all=all, **controls))
        return frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)

    def recommend_in_chunks(
        self,
        users: Any = None,
        k: int = 10,
        *,
        history: Any = None,
        events: Source | None = None,
        all: bool = False,
        **controls: Unpack[Controls],
    ) -> Iterator[pd.DataFrame]:
        """`recommend` as a stream of frames, for lists too large to hold at once."""
        self._require_log("recommend")
        whom = self._audience(users, history, events, all)
        request = request_for(self._codec, whom, self._learns, k, controls)
        size = max(1, ROWS_AT_ONCE // min(k, len(self._codec.items)))
        for start in range(0, max(len(whom.codes), 1), size):
            members = np.arange(start, min(start + size, len(whom.codes)))
            cohort = whom.cohort if len(members) == len(whom.codes) else whom.cohort.select(members)
            digests = None
            if history is None and events is None and self._digests is not None:
                digests = self._digests[audience.stored_codes(self._codec, whom.codes[members])]
            lists = self._ranker.lists(cohort, request.for_users(members), digests)
            user = whom.names.ids(whom.codes[members[lists.user]])
            figures = {"score": lists.score} | ({"like": lists.like} if LIKE in self._learns else {})
            yield self._frame({"user": user, "rank": lists.rank}, "item", lists.item, figures)

    def predict(self, rows: Source, *, history: Any = None) -> pd.DataFrame:
        """The rows given, in their order, plus `like`. With a visitor's `history` they need no user column."""
        if LIKE not in self._learns:
            raise NextlikeError("This model has no like probability: it did not learn from ratings or event types.")
        given = self._codec.read_rows(rows, need_user=history is None)
        note(given.notes)
        if self._codec.has_users and history is None:
            _note_unknown(given.user, "user", "someone with no history")
        if self._codec.has_items:
            _note_unknown(given.item, "item", "an item with no events")
        cohort, user = self._cohort, given.user
        if history is not None:
            self._require_log("predict for a history")
            cohort, user = self._audience(None, history).cohort, np.zeros_like(user)
        like = expit(self._ranker.like_logits(cohort, user, given.item, given.context))
        frame, kept_as = given.frame, "like"
        while kept_as in frame.columns:
            kept_as += "_given"
        if kept_as != "like":
            note([f"the rows' own column like is kept as {kept_as}"])
        return frame.rename(columns={"like": kept_as}).assign(like=like)

    def id_columns(self, rows: pd.DataFrame) -> list[str]:
        """The columns of `predict`'s answer that name users or items."""
        columns, roles = list(map(str, rows.columns)), self._codec.schema.roles
        trained_on = [find_column(columns, name) for name in (roles.user, roles.item) if name]
        return [*filter(None, trained_on), *names.USER.among(columns), *names.ITEM.among(columns)]

    def evaluate(self, data: Source) -> Evaluation:
        """Figures on later events, or on more rows of a table, beside the simple baselines."""
        began = time.monotonic()
        figures = judged_on(data, self._parts)
        seconds = {"total": round(time.monotonic() - began, 2)}
        return Evaluation(model=self.evaluation["model"], seconds=seconds, **figures)

    def update(
        self,
        data: Source | None = None,
        item_features: Source | None = None,
        user_features: Source | None = None,
        train: bool = True,
        seed: int = 0,
    ) -> Self:
        """Add later events and feature rows, and unless `train` is false learn from them. All or nothing, in place.

        What the model already holds is skipped. `last_update` has the figures on the new events, from before it
        learned from them.
        """
        parts, figures = updated(self._parts, data, item_features, user_features, train, seed)
        report = Evaluation(model=self.evaluation["model"], **figures)
        self._become(parts, self._record | {"last_update": report})
        self.last_update = report
        return self

    @property
    def _anonymous_record(self) -> dict[str, Any]:
        """The guess about ids quotes one."""
        return self._record | {"guesses": [line for line in self._record["guesses"] if not line.startswith("ids ")]}

    def forget(self, users: Any = (), *, listed_in: Source | None = None) -> Self:
        """Remove these users, and those `listed_in` a file or frame, in place. A note says what cannot be removed."""
        if isinstance(users, os.PathLike | pd.DataFrame):
            raise NextlikeError("forget takes ids. Give a file or a frame of them as listed_in.")
        ids = [*audience.many(users), *([] if listed_in is None else self._codec.read_users(listed_in))]
        self._become(forgotten(self._parts, ids), self._anonymous_record)
        return self

    @property
    def _parts(self) -> Parts:
        return Parts(self._codec, self._cohort, self._ranker)

    def _become(self, parts: Parts, record: dict[str, Any]) -> None:
        if parts.ranker is not self._ranker:  # in one step, which Ctrl-C cannot cut in two
            codec, cohort, ranker = parts
            vars(self).pop("_digests", None)
            vars(self).update(_codec=codec, _cohort=cohort, _ranker=ranker, _record=record, changed=True)

    def similar(self, items: Any, k: int = 10) -> pd.DataFrame:
        """Each item's nearest items by the cosine of their vectors: query, rank, item, score and title."""
        self._require_log("find similar items")
        check_k(k)
        asked = self._known_items(items)
        row, rank, item, cosine = reasons.similar(self._ranker, asked, k)
        return self._frame({"query": self._codec.items.ids(asked[row]), "rank": rank}, "item", item, {"score": cosine})

    def explain(self, user: Any = None, item: Any = None, k: int = 5, *, history: Any = None) -> pd.DataFrame:
        """The history items whose removal lowers `item`'s score most: rank, item, effect (the fall) and title."""
        if NEXT not in self._learns:
            raise NextlikeError("This model has no next-item score to explain. Fit fatrec on a log.")
        if item is None or (user is None and history is None):
            raise NextlikeError("explain needs an item, and a user or a history.")
        check_k(k)
        person = self._audience(None if user is None else [user], history).cohort
        because, effect = reasons.reasons(self._ranker, person, int(self._known_items([item])[0]), k)
        return self._frame({"rank": np.arange(1, len(because) + 1)}, "item", because, {"effect": effect})

    def catalogue(self) -> pd.DataFrame:
        """The items that can be recommended, the most taken first: item, events and title."""
        self._require_log("list its items")
        counts, items = self._ranker.statistics.item_counts, np.flatnonzero(self._ranker.recommendable)
        items = items[np.argsort(-counts[items], kind="stable")]
        return self._frame({}, "item", items, {"events": counts[items]})

    def stored_users(self, users: Any) -> list[str | None]:
        """Each user's id as the model spells it, or None for a user that it does not hold."""
        codes = self._codec.users.codes(audience.many(users))
        return [str(name) if code else None for name, code in zip(self._codec.users.ids(codes), codes, strict=True)]

    def inspect(self) -> dict[str, Any]:
        """What the model is, what it guessed, how it did, and what it holds."""
        model, events = self._ranker.model, len(self._cohort.events)
        holds = "no histories"
        if len(self._codec.users) > 1 or events:
            histories = f" and histories ({counted(events, 'event')})" if events else ""
            holds = f"its users' ids{histories}: treat it as you treat the data"
        if "row" in self._codec.ledger.marks:
            holds += ". It has hashes of the table's rows, which can confirm that a given row was in the data"
        if context := self._codec.schema.encoders.get("context"):
            holds += f". It knows the recurring values of {listed(context.names)}" if context.names else ""
        return {
            **self.evaluation,
            "format": FORMAT_VERSION,
            "tasks": sorted(self._learns),
            "parameters": sum(parameter.numel() for parameter in model.parameters()),
            "histories": events > 0,
            "privacy": f"The model file holds {holds}.",
            "settings": asdict(model.settings),
            **self._record,
        }

    def save(self, path: str | os.PathLike[str], *, histories: bool = True) -> None:
        """Write the model file, whole or not at all. `histories=False` leaves out users' ids, events and features."""
        codec, cohort = self._codec, self._cohort
        ranker, arrays = storage.pack_ranker(self._ranker)
        if not histories:
            codec, cohort = codec.without_users(), cohort.select(np.array([UNKNOWN]))
            arrays = storage.without_users(arrays)
        record = self._record if histories else self._anonymous_record
        reading, codec_arrays = codec.to_state()
        description = {"codec": reading, "ranker": ranker, "evaluation": self.evaluation, "record": record}
        arrays |= nested("codec", codec_arrays) | nested("users", storage.pack_cohort(cohort))
        if histories and self._digests is not None:
            arrays["digests"] = self._digests
        write_model(path, description, arrays)

    def export(self, folder: str | os.PathLike[str], *, users: bool = True) -> None:
        """Write an ONNX graph with all that it needs, and vectors as Parquet. `users=False` leaves out users' own."""
        from nextlike.recommender.exporting import bundle

        bundle.export(self.evaluation["model"], self._codec, self._cohort, self._ranker, folder, users)

    def __repr__(self) -> str:
        return f"<nextlike {self.evaluation['model']} model of {in_words(self.evaluation['data'])}>"

    def _audience(self, users: Any, history: Any, events: Source | None = None, everyone: bool = False) -> Audience:
        codec, cohort = self._codec, self._cohort
        if (users is not None or history is not None) + (events is not None) + bool(everyone) != 1:
            raise NextlikeError("Say for whom, with one of --user, --history, --events and --all.")
        if (history is not None or events is not None) and not self._ranker.model.reads_history:
            note([f"{self.evaluation['model']} reads no history, so the one given changes no probability"])
        if everyone:
            return audience.everyone(codec, cohort)
        if events is not None:
            return audience.of_events(codec, cohort, events)
        whom = audience.visitor(codec, cohort) if users is None else audience.of_users(codec, cohort, users)
        return whom if history is None else audience.with_history(codec, whom, history)

    def _known_items(self, items: Any) -> Array:
        items = audience.many(items)
        codes = self._codec.items.codes(items)
        if unknown := [each for each, code in zip(items, codes, strict=True) if not self._ranker.recommendable[code]]:
            raise NextlikeError(f"The model knows no item {listed(unknown, 5)}. Give ids as they stand in the log.")
        return codes

    def _require_log(self, action: str) -> None:
        if self._codec.is_table:
            raise NextlikeError(f"This model was fitted on a table, so it cannot {action}. Use predict.")

    def _frame(self, before: dict[str, Any], name: str, items: Array, after: dict[str, Any]) -> pd.DataFrame:
        titles = self._codec.titles(items)
        columns = before | {name: self._codec.items.ids(items)} | after | ({} if titles is None else {"title": titles})
        return frame_of(columns)


def _note_unknown(codes: Array, role: str, stand_in: str) -> None:
    if len(rows := np.flatnonzero(codes == UNKNOWN)):
        unknown = f"{counted(len(rows), 'row')} with an unknown {role}"
        note([f"{unknown} answered as for {stand_in}; the first is row {rows[0] + 1}"])


def load(path: str | os.PathLike[str]) -> Recommender:
    """Open a model file. It needs no training data, and runs no code from the file."""
    description, arrays = read_model(path)
    if "run" in description:
        raise NextlikeError(f"{path} is a checkpoint, not a model. Repeat the fit command with --resume to finish it.")
    try:
        evaluation = Evaluation(description["evaluation"])
        ranker = storage.unpack_ranker(evaluation["model"], description["ranker"], arrays)
        codec = Codec.from_state(description["codec"], unnested("codec", arrays))
        cohort = storage.unpack_cohort(unnested("users", arrays), ranker.model.sizes)
        return Recommender(codec, cohort, ranker, evaluation, description["record"], arrays.get("digests"))
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise NextlikeError(
            f"{path} holds a model, a setting or a layer that this nextlike does not have. Open it with the version "
            "that saved it, or fit the model again."
        ) from error
