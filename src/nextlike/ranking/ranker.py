"""A trained network with its counts and calibration: all that answers a question, in codes."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit, log_expit
from torch import Tensor

from nextlike.data.batch import moved
from nextlike.data.cohort import Cohort
from nextlike.data.events import spans
from nextlike.data.fields import Array, Fields
from nextlike.data.statistics import Statistics
from nextlike.data.timeline import RECORD, Timeline, placed_candidates, plain_candidates
from nextlike.models.base import LIKE, NEXT, Model, State
from nextlike.ranking import selection
from nextlike.ranking.blend import Blend, Signals
from nextlike.ranking.memory import Memory
from nextlike.ranking.selection import Lists, Request

CANDIDATES_AT_ONCE = 8192


class Reading(NamedTuple):
    """A few users' histories after the encoder. A model that reads no history has only the users."""

    cohort: Cohort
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
            blocks = torch.arange(self.model.sizes.items, device=self.model.device).split(CANDIDATES_AT_ONCE)
            return torch.cat([self.model.item_vectors(block) for block in blocks])

    @cached_property
    def recommendable(self) -> Array:
        """The items with events or features."""
        return (self.statistics.item_counts > 0) | self.model.item_weights.any(1).cpu().numpy()

    @cached_property
    def _keys(self) -> tuple[Tensor, Tensor]:
        keys, bias = self.model.keys(torch.arange(len(self.vectors), device=self.model.device), self.vectors)
        return keys.T.contiguous(), bias

    @cached_property
    def _availability(self) -> Tensor:
        return torch.from_numpy(np.where(self.recommendable, 0, -np.inf).astype(np.float32))

    @cached_property
    def _item_signals(self) -> tuple[Tensor, ...]:
        return () if self.memory is None else torch.from_numpy(self.memory.item_signals).unbind()

    def seen_policy(self, seen: str = "auto") -> str:
        return seen if seen != "auto" else "include" if self.model.sizes.repeats else "exclude"

    @torch.inference_mode()
    def read(self, cohort: Cohort) -> Reading:
        if not self.model.reads_history:
            return Reading(cohort)
        timeline = Timeline(cohort if self.model.sizes.ordered else cohort.in_canonical_order(), self.statistics)
        user, start, stop = timeline.latest(self.model.settings.window)
        history = timeline.history(user, start, stop)
        state = self.model.encode(moved(history, self.model.device), self.vectors)
        return Reading(cohort, state, user * history.gap.shape[1] + stop - start - 1, timeline.record(user, stop - 1))

    @torch.inference_mode()
    def digests(self, cohort: Cohort) -> Array | None:
        """A row a user that stands for reading their history, if the model allows it."""
        rows, order = [], []
        for users, part in selection.chunks(cohort, 1):
            _, state, slot, record = self.read(part)
            digest = state and self.model.digest(state, torch.from_numpy(slot), self.vectors)
            if not isinstance(digest, Tensor):
                return None
            rows.append(np.concatenate([digest.numpy(), record], axis=1))
            order.append(users)
        return np.concatenate(rows)[np.argsort(np.concatenate(order))]

    def _recalled(self, cohort: Cohort, digests: Array) -> Reading:
        state = self.model.from_digest(torch.from_numpy(digests[:, :-RECORD]))
        return Reading(cohort, state, np.arange(len(digests)), digests[:, -RECORD:])

    @torch.inference_mode()
    def signals(self, reading: Reading) -> Signals:
        assert reading.state is not None
        keys, bias = self._keys
        queries = self.model.query(reading.state).flatten(0, 1)
        network = torch.addmm(bias, queries.index_select(0, torch.from_numpy(reading.slot).to(keys.device)), keys).cpu()
        general, events = [network], reading.cohort.events
        if self.memory is not None:
            general += [*self.memory.follows(events), *self._item_signals]
        if self.memory is None or not self.model.sizes.repeats:
            return Signals(general, torch.empty(0, dtype=torch.int64), torch.empty(0))
        network -= (network + self._availability).logsumexp(1, keepdim=True) - np.log(self.recommendable.sum())
        own = self.memory.own(events)
        at_own = [signal.expand_as(network)[own.row, own.item] / 3 for signal in general]
        described = torch.cat([torch.from_numpy(own.signals), torch.stack(at_own, dim=1)], dim=1)
        return Signals(general, torch.from_numpy(own.row * network.shape[1] + own.item), described)

    @torch.inference_mode()
    def scores(self, reading: Reading) -> Tensor:
        """[users, items]: log P(next) but for a constant a user; minus infinity for what cannot be recommended."""
        if NEXT not in self.model.learns:
            return self._availability.repeat(len(reading.cohort), 1)
        signals = self.signals(reading)
        return (self.blend(signals) if self.blend else signals.general[0]).add_(self._availability)

    @torch.inference_mode()
    def lists(self, cohort: Cohort, request: Request, digests: Array | None = None) -> Lists:
        if not len(cohort):
            return Lists(*[np.zeros(0, np.int64)] * 3, *[np.zeros(0, np.float32)] * 2)
        parts = []
        for users, part in selection.chunks(cohort, len(self.vectors)):
            reading = self.read(part) if digests is None else self._recalled(part, digests[users])
            parts.append(self._lists(users, reading, request))
        return Lists.joined(parts)

    def _lists(self, users: Array, reading: Reading, request: Request) -> Lists:
        cohort, seen, learns = reading.cohort, self.seen_policy(request.seen), self.model.learns
        scores = selection.mask_seen(self.scores(reading), cohort.events, seen)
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
            key = selection.favour_tail(key, cohort.events, self.statistics.item_counts, request.tail)
        row, rank, item = selection.top(key, request.k)
        like = expit(self._like_logits(reading, row, item)) if LIKE in learns else np.full(len(row), np.nan)
        score = scores.numpy()[row, item] - total[row] if NEXT in learns else np.log(like)
        return Lists(users[row], rank, item, score, like)

    def like_logits(self, cohort: Cohort, user: Array, item: Array, context: Fields) -> Array:
        """Calibrated, for pairs in any order."""
        if not self.model.reads_history:
            return self._like_logits(Reading(cohort), user, item, context)
        logits = np.empty(len(user), np.float32)
        order = np.argsort(user, kind="stable")
        asked, starts = np.unique(user[order], return_index=True)
        stops = np.append(starts[1:], len(user))
        for users, part in selection.chunks(cohort.select(asked), 1) if len(user) else ():
            places, row = spans(starts[users], stops[users])
            pairs = order[places]
            logits[pairs] = self._like_logits(self.read(part), row, item[pairs], context[pairs])
        return logits

    @torch.inference_mode()
    def _like_logits(self, reading: Reading, row: Array, item: Array, context: Fields | None = None) -> Array:
        logits = np.empty(len(row), np.float32)
        for start in range(0, len(row), CANDIDATES_AT_ONCE):
            part = slice(start, start + CANDIDATES_AT_ONCE)
            user = row[part]
            given = Fields.blank(len(user), self.model.sizes.context) if context is None else context[part]
            asked = (reading.cohort, self.statistics, user, item[part], given)
            if reading.state is None:
                candidates = plain_candidates(*asked)
            else:
                candidates = placed_candidates(*asked, reading.slot[user], reading.record[user])
            judged = self.model.like(reading.state, moved(candidates, self.model.device), self.vectors)
            logits[part] = judged.cpu().numpy()
        slope, intercept = self.calibration
        return (logits * slope + intercept).clip(-15, 15)  # in float32 a larger logit is a probability of exactly 1
