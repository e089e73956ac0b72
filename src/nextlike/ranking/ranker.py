"""A trained network with its counts and calibration: all that answers a question, in codes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from scipy.special import expit, log_expit
from torch import Tensor

from nextlike.data.batch import moved
from nextlike.data.events import spans
from nextlike.data.fields import Array, Fields
from nextlike.data.histories import Histories
from nextlike.data.statistics import Statistics
from nextlike.data.timeline import RECORD, Timeline, placed_candidates, plain_candidates
from nextlike.models.base import LIKE, NEXT, Model, State
from nextlike.ranking import selection
from nextlike.ranking.blend import Blend
from nextlike.ranking.chunking import in_chunks
from nextlike.ranking.memory import Memory
from nextlike.ranking.scoring import Evidence, Scoring
from nextlike.ranking.selection import Lists, Request

R = TypeVar("R")

CANDIDATES_AT_ONCE = 8192


class Reading(NamedTuple):
    """A few users' histories after the encoder. A model that reads no history has only the users."""

    histories: Histories
    state: State | None = None
    slot: Array = np.zeros(0, np.int64)  # each user's last step
    record: Array = np.zeros((0, RECORD), np.float32)


@dataclass(frozen=True)
class Ranker:
    """It caches the item vectors, so make a new one after the model has trained."""

    model: Model
    statistics: Statistics
    memory: Memory | None = None
    blend: Blend | None = None
    calibration: tuple[float, float] = (1.0, 0.0)  # slope and intercept of the like logit

    @cached_property
    def vectors(self) -> Tensor:
        with torch.inference_mode():
            items = torch.arange(self.model.sizes.items, device=self.model.device)
            first = self.model.item_vectors(items[:1])
            vectors = first.new_empty(len(items), *first.shape[1:])
            for block, rows in zip(items.split(CANDIDATES_AT_ONCE), vectors.split(CANDIDATES_AT_ONCE), strict=True):
                rows.copy_(self.model.item_vectors(block))
            return vectors

    @cached_property
    def recommendable(self) -> Array:
        """The items with events or features."""
        return (self.statistics.item_counts > 0) | self.model.item_weights.any(1).cpu().numpy()

    @cached_property
    def scoring(self) -> Scoring:
        with torch.inference_mode():
            return Scoring(self.model, self.vectors, self.recommendable, self.memory, self.blend)

    @property
    def window(self) -> int:
        return self.model.settings.window if self.model.reads_history else 1

    def seen_policy(self, seen: str = "auto") -> str:
        return seen if seen != "auto" else "include" if self.model.sizes.repeats else "exclude"

    def each(
        self,
        answer: Callable[[Array, Reading], R],
        histories: Histories,
        users: Array | None = None,
        user_states: Array | None = None,
        *,
        scored: bool = False,
    ) -> list[R]:
        """`answer` for a few of the `users` at a time, given their places among them and their reading.

        `user_states` has a row for each of the cohort. `scored` says that `answer` scores the whole catalogue.
        """
        items = len(self.vectors)  # cached here, like the scoring, or each lane would work out its own
        if scored and NEXT in self.model.learns:
            _ = self.scoring

        def answered(places: Array, part: Histories) -> R:
            if user_states is None:
                return answer(places, self.read(part))
            return answer(places, self._recalled(part, user_states[places if users is None else users[places]]))

        window = self.window if user_states is None else 1
        return in_chunks(answered, histories, users, items=items if scored else 1, window=window)

    def rows(self, row_of: Callable[[Reading], Tensor], histories: Histories, users: Array) -> Tensor:
        """What `row_of` makes of each user's reading, in their order."""
        places, rows = zip(*self.each(lambda at, reading: (at, row_of(reading)), histories, users), strict=True)
        return torch.cat(rows)[np.argsort(np.concatenate(places))]

    @torch.inference_mode()
    def read(self, histories: Histories) -> Reading:
        if not self.model.reads_history:
            return Reading(histories)
        timeline = Timeline(histories if self.model.sizes.ordered else histories.in_canonical_order(), self.statistics)
        user, start, stop = timeline.latest(self.window)
        history = timeline.history(user, start, stop)
        state = self.model.encode(moved(history, self.model.device), self.vectors)
        return Reading(
            histories, state, user * history.gap.shape[1] + stop - start - 1, timeline.record(user, stop - 1)
        )

    @torch.inference_mode()
    def user_states(self, histories: Histories, users: int | None = None, most_bytes: float = np.inf) -> Array | None:
        """A row for each user, or the first `users`, that stands for reading their history, if the model allows it."""

        def user_state(reading: Reading) -> Any:
            slot = torch.from_numpy(reading.slot).to(self.model.device)
            learned = None if reading.state is None else self.model.user_state(reading.state, slot, self.vectors)
            return None if learned is None else torch.cat([learned.cpu(), torch.from_numpy(reading.record)], dim=1)

        first, chosen = (
            user_state(self.read(histories.select(np.zeros(1, np.int64)))),
            np.arange(users or len(histories)),
        )
        if first is None or first.nbytes * len(chosen) > most_bytes:
            return None
        return self.rows(user_state, histories, chosen).numpy()

    def _recalled(self, histories: Histories, user_states: Array) -> Reading:
        state = self.model.from_user_state(torch.from_numpy(user_states[:, :-RECORD]).to(self.model.device))
        return Reading(histories, state, np.arange(len(user_states)), user_states[:, -RECORD:])

    def queries(self, reading: Reading) -> Tensor:
        assert reading.state is not None
        queries = self.model.query(reading.state).flatten(0, 1)
        return queries.index_select(0, torch.from_numpy(reading.slot).to(queries.device))

    def evidence(self, reading: Reading) -> Evidence:
        return self.scoring.evidence(self.queries(reading), reading.histories.events)

    @torch.inference_mode()
    def scores(self, reading: Reading) -> Tensor:
        """[users, items]: log P(next) but for a constant a user; minus infinity for what cannot be recommended."""
        if NEXT not in self.model.learns:
            return torch.where(torch.from_numpy(self.recommendable), 0.0, -torch.inf).repeat(len(reading.histories), 1)
        return self.scoring.scores(self.evidence(reading))

    def lists(
        self, histories: Histories, request: Request, users: Array | None = None, user_states: Array | None = None
    ) -> Lists:
        """For these `users` of the cohort, or all. The request and the lists number them from 0."""
        return Lists.joined(self.each(partial(self._lists, request), histories, users, user_states, scored=True))

    def _lists(self, request: Request, users: Array, reading: Reading) -> Lists:
        histories, seen, learns = reading.histories, self.seen_policy(request.seen), self.model.learns
        scores = selection.mask_seen(self.scores(reading), histories.events, seen)
        total = selection.log_total(scores)  # before the filters, so that they change no item's score
        scores = key = selection.apply_filters(scores, request.for_users(users))
        if request.shortlist:
            scores = selection.most_popular(scores, self.statistics.item_counts, request.shortlist)
        if request.rank_by != "next" or NEXT not in learns:
            row, item = np.nonzero(scores.numpy() > -np.inf)
            key = scores.clone()
            log_like = log_expit(self._like_logits(reading, row, item))
            key.numpy()[row, item] = log_like + (scores.numpy()[row, item] if request.rank_by == "both" else 0)
        if request.tail:
            key = selection.favour_tail(key, histories.events, self.statistics.item_counts, request.tail)
        row, rank, item = selection.top(key, request.k)
        like = expit(self._like_logits(reading, row, item)) if LIKE in learns else np.full(len(row), np.nan)
        score = scores.numpy()[row, item] - total[row] if NEXT in learns else np.log(like)
        return Lists(users[row], rank, item, score, like)

    def like_logits(
        self, histories: Histories, user: Array, item: Array, context: Fields, user_states: Array | None = None
    ) -> Array:
        """Calibrated, for pairs in any order."""
        if not self.model.reads_history:
            return self._like_logits(Reading(histories), user, item, context)
        logits = np.empty(len(user), np.float32)
        order = np.argsort(user, kind="stable")
        asked, starts = np.unique(user[order], return_index=True)
        stops = np.append(starts[1:], len(user))

        def judge(users: Array, reading: Reading) -> None:
            places, row = spans(starts[users], stops[users])
            pairs = order[places]
            logits[pairs] = self._like_logits(reading, row, item[pairs], context[pairs])

        self.each(judge, histories, asked, user_states)
        return logits

    @torch.inference_mode()
    def _like_logits(self, reading: Reading, row: Array, item: Array, context: Fields | None = None) -> Array:
        logits = np.empty(len(row), np.float32)
        for start in range(0, len(row), CANDIDATES_AT_ONCE):
            part = slice(start, start + CANDIDATES_AT_ONCE)
            user = row[part]
            given = Fields.blank(len(user), self.model.sizes.context) if context is None else context[part]
            asked = (reading.histories, self.statistics, user, item[part], given)
            if reading.state is None:
                candidates = plain_candidates(*asked)
            else:
                candidates = placed_candidates(*asked, reading.slot[user], reading.record[user])
            judged = self.model.like(reading.state, moved(candidates, self.model.device), self.vectors)
            logits[part] = judged.cpu().numpy()
        slope, intercept = self.calibration
        return (logits * slope + intercept).clip(-15, 15)  # in float32 a larger logit is a probability of exactly 1
