"""Histories as steps. Step s reads the user's basket s - 1 and predicts basket s; the last step predicts the future."""

import numpy as np
import torch

from nextlike.data.batch import Candidates, History, Tokens
from nextlike.data.events import NO_TIME, SECOND, spans
from nextlike.data.fields import Array, Fields
from nextlike.data.histories import Histories
from nextlike.data.statistics import ALL_FOLDS, Statistics

NO_GAP, START, FIRST_BASKET, GAPS = 0, 1, 2, 34
LOOK_BACK = np.array([2**40, 20, 4])  # steps that the running means cover
USER_STATISTICS = 3 * len(LOOK_BACK) + 2
RECORD = USER_STATISTICS + 1


class Timeline:
    """A cohort's steps, numbered end to end, with everything that a batch reads from them."""

    def __init__(self, histories: Histories, statistics: Statistics, folds: Array | None = None) -> None:
        """In training, `folds` has each user's, which the items' statistics then leave out."""
        self.histories, self.statistics, self._folds = histories, statistics, folds
        events = self.events = histories.events
        self._read = events.in_history
        basket = events.basket_number
        size = np.bincount(basket, self._read)
        is_step = size > 0
        per_user = np.bincount(events.user[events.opens], is_step, events.users).astype(np.int64)
        self.first = np.concatenate([[0], np.cumsum(per_user + 1)])  # each user's first step
        self.step = (np.cumsum(is_step) - is_step)[basket] + events.user  # the step that predicts each event
        self.starts = np.searchsorted(self.step, np.arange(self.first[-1] + 1))  # each step's first target
        self._share = np.maximum(size, 1).astype(np.float32)[basket] ** -0.5
        self._gap = self._gaps(np.flatnonzero(events.opens)[is_step])

        graded = np.isfinite(events.grade)
        grade = np.where(graded, statistics.standard(events.grade), 0)
        surprise = graded * (grade - statistics.of_items(events.item, self._fold(events.user))[:, 0])
        self._values = np.stack([surprise, np.log(np.clip(events.strength, 1, 1e6)) / 4], axis=1, dtype=np.float32)
        liking = graded * (events.liked - statistics.typical[2]) * 2
        running = np.zeros((len(events) + 1 if graded.any() else 1, 5))
        if graded.any():
            np.cumsum(np.stack([graded, surprise, grade, liking, grade**2], axis=1), axis=0, out=running[1:])
        self._running = running

    def _fold(self, users: Array) -> Array | int:
        return ALL_FOLDS if self._folds is None else self._folds[users]

    def _gaps(self, openers: Array) -> Array:
        time, user = self.events.time[openers], self.events.user[openers]
        bucket = np.full(len(time), FIRST_BASKET)
        seconds = np.maximum(time[1:].astype(float) - time[:-1], 0) / SECOND
        later = np.minimum(FIRST_BASKET + 1 + np.log2(seconds + 1), GAPS - 1)
        bucket[1:] = np.where(user[1:] == user[:-1], later, FIRST_BASKET)
        gap = np.full(self.first[-1], START, np.int8)
        gap[self.step[openers] + 1] = np.where(time == NO_TIME, NO_GAP, bucket)
        return gap

    def latest(self, window: int) -> tuple[Array, Array, Array]:
        """Each user, and the start and stop of the window that ends in their future."""
        return np.arange(len(self.histories)), np.maximum(self.first[:-1], self.first[1:] - window), self.first[1:]

    def history(self, user: Array, start: Array, stop: Array) -> History:
        """The inputs of steps `start:stop`."""
        steps = int((stop - start).max())
        index, row = spans(self.starts[np.maximum(start - 1, self.first[user])], self.starts[stop - 1])
        read = self._read[index]
        index, row = index[read], row[read]
        gap = self._gap[np.minimum(start[:, None] + np.arange(steps), stop[:, None] - 1)].astype(np.int64)
        return History(
            gap=torch.from_numpy(gap),
            length=torch.from_numpy(stop - start),
            user_fields=Tokens.of(self.histories.fields[user]),
            slot=torch.from_numpy(row * steps + self.step[index] + 1 - start[row]),
            vector=torch.from_numpy(self.events.item[index].astype(np.int64)),
            level=torch.from_numpy(self.events.level[index].astype(np.int64)),
            values=torch.from_numpy(self._values[index]),
            share=torch.from_numpy(self._share[index]),
            details=Tokens.of(self.events.details[index]),
        )

    def candidates(self, user: Array, step: Array, slot: Array, item: Array, context: Fields) -> Candidates:
        """Items to be judged from what came strictly before `step`."""
        record = self.record(user, step)
        return placed_candidates(self.histories, self.statistics, user, item, context, slot, record, self._fold(user))

    def record(self, user: Array, step: Array) -> Array:
        """[users, RECORD]: each user's running statistics before `step`, then their count of steps."""
        return np.concatenate([self._user_statistics(user, step), (step - self.first[user])[:, None]], 1, dtype="f4")

    def _user_statistics(self, user: Array, step: Array) -> Array:
        if len(self._running) == 1:
            return np.zeros((len(user), USER_STATISTICS), np.float32)
        since = np.maximum(step[:, None] - LOOK_BACK, self.first[user, None])
        sums = self._running[self.starts[step], None] - self._running[self.starts[since]]  # [candidates, spans, 5]
        means = sums[..., 1:] / (sums[..., :1] + 1.5)
        spread = np.sqrt(np.maximum(means[:, 0, 3] - means[:, 0, 1] ** 2, 0) + 0.01) - 0.1
        parts = [means[..., :3].reshape(len(user), USER_STATISTICS - 2), spread[:, None], np.log1p(sums[:, 0, :1]) / 4]
        return np.concatenate(parts, axis=1, dtype=np.float32)


def placed_candidates(
    histories: Histories,
    statistics: Statistics,
    user: Array,
    item: Array,
    context: Fields,
    slot: Array,
    record: Array,
    fold: Array | int = ALL_FOLDS,
) -> Candidates:
    """Candidates after a step of a history, with the user's `record` at that step."""
    of_items = statistics.of_items(item, fold)
    plain = plain_candidates(histories, statistics, user, item, context, record[:, -1])
    if len(statistics.target_encoding) > 1:
        # Among impressions, a count that held the row's own click would give its label away.
        plain.aging.numpy()[:, 1] = statistics.exposure(of_items[:, -1])
    described = np.concatenate([of_items, record[:, :-1]], axis=1)
    return plain._replace(slot=torch.from_numpy(slot), statistics=torch.from_numpy(described))


def plain_candidates(
    histories: Histories, statistics: Statistics, user: Array, item: Array, context: Fields, counts: Array | None = None
) -> Candidates:
    """Candidates with no place in a history. Without `counts`, a user's activity is their training count."""
    code = histories.codes[user].astype(np.int64)
    activity = statistics.activity(statistics.user_counts[code] if counts is None else counts)
    items = torch.from_numpy(item.astype(np.int64))
    return Candidates(
        slot=torch.empty(0, dtype=torch.int64),
        item=items,
        vector=items,
        user=torch.from_numpy(code),
        user_fields=Tokens.of(histories.fields[user]),
        context=Tokens.of(context),
        statistics=torch.empty(len(item), 0),
        aging=torch.from_numpy(np.array([activity, statistics.popularity[item]]).T.copy()),
    )
