"""Histories as steps. Step s reads the user's basket s - 1 and predicts basket s; the last step predicts the future."""

import numpy as np
import torch

from nextlike.data.batch import Candidates, History, Tokens
from nextlike.data.events import NO_TIME, SECOND, spans
from nextlike.data.fields import Array, Fields
from nextlike.data.histories import Histories
from nextlike.data.statistics import ALL_FOLDS, Statistics

# Buckets of the time since the previous basket. After these three, each bucket is twice as long as the one before.
NO_GAP, START, FIRST_BASKET = 0, 1, 2
GAPS = 34
LOOK_BACK = np.array([2**40, 20, 4])  # steps that the running means cover
USER_STATISTICS = 3 * len(LOOK_BACK) + 2  # three means a span, then the grades' deviation and log count
RECORD = USER_STATISTICS + 1  # with the number of steps so far


class Timeline:
    """All users' steps, numbered end to end, with everything that a batch reads from them.

    Args:
        histories: The users.
        statistics: The training events' counts and target encoding.
        folds: In training, each user's fold, which the target encoding then leaves out.
    """

    def __init__(self, histories: Histories, statistics: Statistics, folds: Array | None = None) -> None:
        events = histories.events
        self.histories = histories
        self.events = events
        self.statistics = statistics
        self._folds = folds
        self._is_input = events.in_history

        basket = events.basket_number
        basket_size = np.bincount(basket, self._is_input)
        is_step = basket_size > 0
        baskets_per_user = np.bincount(events.user[events.opens], is_step, events.users).astype(np.int64)
        self.first = np.zeros(events.users + 1, np.int64)  # each user's first step
        (baskets_per_user + 1).cumsum(out=self.first[1:])
        self.step = (is_step.cumsum() - is_step)[basket] + events.user  # the step that predicts each event
        self.starts = self.step.searchsorted(np.arange(self.first[-1] + 1))  # each step's first target
        self._share = np.maximum(basket_size, 1).astype(np.float32)[basket] ** -0.5
        self._gap = self._bucket_gaps(events.opens.nonzero()[0][is_step])

        graded = np.isfinite(events.grade)
        self._values = np.zeros((len(events), 2), np.float32)
        self._values[:, 1] = np.log(np.minimum(np.maximum(events.strength, 1), 1e6)) / 4

        self._running_sums: Array | None = None  # over the events before each one
        if graded.any():
            grade = np.where(graded, statistics.standardize(events.grade), 0)
            item_bias = statistics.of_items(events.item, self._get_fold(events.user))[:, 0]
            residual = graded * (grade - item_bias)
            self._values[:, 0] = residual
            like = graded * (events.liked - statistics.like_rate) * 2
            terms = np.array([graded, residual, grade, like, grade**2]).T
            self._running_sums = np.zeros((len(events) + 1, terms.shape[1]))
            terms.cumsum(axis=0, out=self._running_sums[1:])

    def _get_fold(self, users: Array) -> Array | int:
        return ALL_FOLDS if self._folds is None else self._folds[users]

    def _bucket_gaps(self, openers: Array) -> Array:
        """Return each step's gap bucket, given the first event of each basket."""
        time = self.events.time[openers]
        user = self.events.user[openers]
        bucket = np.full(len(time), FIRST_BASKET)
        seconds = np.maximum(time[1:].astype(float) - time[:-1], 0) / SECOND
        log_bucket = np.minimum(FIRST_BASKET + 1 + np.log2(seconds + 1), GAPS - 1)
        bucket[1:] = np.where(user[1:] == user[:-1], log_bucket, FIRST_BASKET)
        gap = np.full(self.first[-1], START, np.int8)
        gap[self.step[openers] + 1] = np.where(time == NO_TIME, NO_GAP, bucket)
        return gap

    def latest(self, window: int) -> tuple[Array, Array, Array]:
        """Return each user, and the start and stop of their last `window` steps."""
        stop = self.first[1:]
        start = np.maximum(self.first[:-1], stop - window)
        return np.arange(len(self.histories)), start, stop

    def history(self, user: Array, start: Array, stop: Array) -> History:
        """Return the inputs of the steps `start:stop` of each `user`, a row each."""
        steps = int((stop - start).max())
        previous_step = np.maximum(start - 1, self.first[user])
        index, row = spans(self.starts[previous_step], self.starts[stop - 1])
        is_input = self._is_input[index]
        index, row = index[is_input], row[is_input]
        padded_steps = np.minimum(start[:, None] + np.arange(steps), stop[:, None] - 1)
        gap = self._gap[padded_steps].astype(np.int64)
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
        """Return candidates whose user statistics cover only what came before `step`."""
        record = self.record(user, step)
        return build_step_candidates(
            self.histories, self.statistics, user, item, context, slot, record, self._get_fold(user)
        )

    def record(self, user: Array, step: Array) -> Array:
        """[users, RECORD]: each user's running statistics before `step`, then their count of steps."""
        steps_so_far = step - self.first[user]
        columns = [self._compute_user_statistics(user, step), steps_so_far[:, None]]
        return np.concatenate(columns, axis=1, dtype=np.float32)

    def _compute_user_statistics(self, user: Array, step: Array) -> Array:
        if self._running_sums is None:
            return np.zeros((len(user), USER_STATISTICS), np.float32)
        since = np.maximum(step[:, None] - LOOK_BACK, self.first[user, None])
        sums = self._running_sums[self.starts[step], None] - self._running_sums[self.starts[since]]
        counts = sums[..., :1]
        means = sums[..., 1:] / (counts + 1.5)  # [users, spans, 4]: residual, grade, like and squared grade
        grade_mean, square_mean = means[:, 0, 1], means[:, 0, 3]  # over the whole history
        deviation = np.sqrt(np.maximum(square_mean - grade_mean**2, 0) + 0.01) - 0.1
        span_means = means[..., :3].reshape(len(user), USER_STATISTICS - 2)
        log_count = np.log1p(counts[:, 0]) / 4
        return np.concatenate([span_means, deviation[:, None], log_count], axis=1, dtype=np.float32)


def build_step_candidates(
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
    pair_statistics, aging = describe_step_pairs(statistics, item, record, fold)
    candidates = build_row_candidates(histories, statistics, user, item, context, aging)
    return candidates._replace(slot=torch.from_numpy(slot), statistics=torch.from_numpy(pair_statistics))


def describe_step_pairs(
    statistics: Statistics, item: Array, record: Array, fold: Array | int = ALL_FOLDS
) -> tuple[Array, Array]:
    """The `statistics` and the `aging` of those candidates."""
    user_statistics, steps_so_far = record[:, :-1], record[:, -1]
    item_statistics = statistics.of_items(item, fold)
    if statistics.has_target_encoding:
        # Among impressions, a count that held the row's own click would give its label away.
        popularity = statistics.scale_label_counts(item_statistics[:, -1])
    else:
        popularity = statistics.popularity[item]
    aging = np.array([statistics.activity(steps_so_far), popularity]).T.copy()
    return np.concatenate([item_statistics, user_statistics], axis=1), aging


def build_row_candidates(
    histories: Histories, statistics: Statistics, user: Array, item: Array, context: Fields, aging: Array | None = None
) -> Candidates:
    """Candidates with no place in a history. Without `aging`, a user's activity is their training count."""
    code = histories.codes[user].astype(np.int64)
    if aging is None:
        aging = np.array([statistics.activity(statistics.user_counts[code]), statistics.popularity[item]]).T.copy()
    items = torch.from_numpy(item.astype(np.int64))
    candidates = Candidates(
        slot=torch.empty(0, dtype=torch.int64),
        item=items,
        vector=items,
        user=torch.from_numpy(code),
        user_fields=Tokens.of(histories.fields[user]),
        context=Tokens.of(context),
        statistics=torch.empty(len(item), 0),
        aging=torch.from_numpy(aging),
    )
    if statistics.combinations is None:
        return candidates
    counts = statistics.combinations.look_up(code, item, context.tokens)
    return candidates._replace(statistics=torch.from_numpy(counts))
