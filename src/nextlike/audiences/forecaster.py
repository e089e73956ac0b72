"""Learn from past cuts of a log who comes back and who takes an item, and forecast both from its end."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from nextlike.audiences.event_log import EventLog
from nextlike.audiences.features import USUAL, Snapshot
from nextlike.audiences.hazard import Hazard, Sample
from nextlike.data.fields import Array

FEWEST_DAYS = 2  # of a log: one to describe its users, and one to follow them
CUTS = np.array([7, 14, 28, 42, 56, 84, 112])  # days before the end; in a short log they shrink to its later half
CUT_HALF_LIFE = 56  # days: later cuts count for more
SOLD_ITEMS_A_CUT, NEW_ITEMS_A_CUT = 80, 8
ROWS_A_CUT = 20_000  # about the most, both of those with an event and of those without
PAIRS_AT_ONCE = 100_000


class Forecaster:
    """Each of its two models is fitted when it is first needed. The same log always gives the same answers."""

    def __init__(self, log: EventLog) -> None:
        self.log = log
        self.present = Snapshot(log)
        self._cuts = np.unique(np.ceil(CUTS * min(log.span / 2 / CUTS[-1], 1))).tolist()

    @property
    def horizon(self) -> float:
        """The most days over which it has followed users."""
        return float(self._cuts[-1])

    def forecast_visits(self, days: float) -> Array:
        """For each of `present.users`, the probability of any event within `days`."""
        return self._visit_hazard.predict(self.present.user_features[self.present.users], days)

    def forecast_takes(self, items: Array, days: float) -> Iterator[tuple[Array, Array]]:
        """Yield for each item: the probability that each of `present.users` takes it, and whether they have before."""
        users = self.present.users
        for chunk in self.present.split_items(items):
            pairs = self.present.describe_pairs(chunk)
            for position in range(len(chunk)):
                blocks = np.array_split(users, len(users) // PAIRS_AT_ONCE + 1)
                features = (pairs.gather(block, np.full(len(block), position)) for block in blocks)
                probability = np.concatenate([self._take_hazard.predict(each, days) for each in features])
                yield probability, pairs.is_seen[users, position]

    @cached_property
    def _visit_hazard(self) -> Hazard:
        rng = np.random.default_rng(0)
        samples = []
        for cut in self._cuts:
            past = Snapshot(self.log, cut)
            waits = self.log.time_first_visits(cut)[past.users]
            rows, weight = _draw_rows(np.isfinite(waits), np.ones(len(waits)), ROWS_A_CUT, rng)
            samples.append(_make_sample(past.user_features[past.users[rows]], waits[rows], weight, cut))
        return Hazard(Sample.concatenate(samples))

    @cached_property
    def _take_hazard(self) -> Hazard:
        rng = np.random.default_rng(0)
        samples = [sample for cut in self._cuts for sample in self._sample_takes(Snapshot(self.log, cut), rng)]
        return Hazard(Sample.concatenate(samples))

    def _sample_takes(self, past: Snapshot, rng: np.random.Generator) -> Iterator[Sample]:
        items = self._draw_items(past, rng)
        activity = np.sqrt(past.event_counts[USUAL, past.users] + 1)
        for chunk in past.split_items(items):
            pairs = past.describe_pairs(chunk)
            waits = self.log.time_first_takes(past.cut, chunk)[past.users]
            # The likelier pairs teach more, so they are drawn more often.
            interest = activity[:, None] * (1 + 5 * pairs.is_seen[past.users])
            most_rows = ROWS_A_CUT * len(chunk) / len(items)
            cells, weight = _draw_rows(np.isfinite(waits).ravel(), interest.ravel(), most_rows, rng)
            row, position = np.divmod(cells, len(chunk))
            yield _make_sample(pairs.gather(past.users[row], position), waits[row, position], weight, past.cut)

    def _draw_items(self, past: Snapshot, rng: np.random.Generator) -> Array:
        """Items that had sold by the cut, the better sellers more often, and a few that were launched just after it."""
        counts = past.item_counts[USUAL].astype(float)
        sold = np.flatnonzero(past.is_sold)
        odds = counts[sold] + 0.3
        sold = rng.choice(sold, min(SOLD_ITEMS_A_CUT, len(sold)), replace=False, p=odds / odds.sum())
        soon = np.unique(self.log.item[(self.log.age < past.cut) & (self.log.age >= past.cut - CUTS[0])])
        launched = rng.permutation(soon[~past.is_sold[soon]])
        return np.concatenate([sold, launched[:NEW_ITEMS_A_CUT]])


def _draw_rows(happened: Array, interest: Array, most: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """About `most` rows with an event and as many without, and the weights that undo the draw."""
    share_with = most / max(int(happened.sum()), 1)
    share_without = most * interest / max(interest[~happened].sum(), 1)
    share = np.minimum(np.where(happened, share_with, share_without), 1)
    rows = np.flatnonzero(rng.random(len(share)) < share)
    return rows, 1 / share[rows]


def _make_sample(features: Array, waits: Array, weight: Array, cut: float) -> Sample:
    return Sample(features, waits, np.full(len(waits), cut), weight * 0.5 ** (cut / CUT_HALF_LIFE))
