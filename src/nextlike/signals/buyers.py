"""Recent buyers: what newcomers take now, and what users now take for the first time."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from nextlike.data.buyers import Purchases, choose_counted_users, find_arrivals, read_purchases
from nextlike.data.events import DAY, NO_TIME
from nextlike.data.fields import Array
from nextlike.signals.base import Prior, Signal, TrainingEvents

HALF_LIVES = np.array([1 / 96, 1 / 32, 1 / 12])  # for visitors, as shares of the time that the log covers
NEWCOMER_DAYS = 28  # a user is a newcomer for so long, and for at most this share of the log:
NEWCOMER_SHARE = 1 / 12
HELD_SHARE = 0.06  # of the users: the last to arrive choose the mixture
FEWEST_HELD = 30
MOST_HELD_SHARE = 0.3
PRIOR_NEWCOMERS = 5.0  # the mixture is shrunk towards equal parts, as if by so many more newcomers
UNFORESEEN = 0.05  # the share of a newcomer's items that no count foresees
EM_STEPS = 50
BUYER_DAYS = (10.0, 60.0)  # the half-lives for lists of new items
SMOOTHING = 0.5


@dataclass(frozen=True, eq=False)
class Buyers(Signal):
    """The usual list does not read it. It ranks for visitors, and has features for the blend of new items."""

    name: ClassVar[str] = "buyers"
    features: ClassVar[dict[str, Prior]] = {}
    new_item_features: ClassVar[dict[str, Prior]] = {
        "recent": Prior(0.3),
        "lasting": Prior(),
        "recent_first_time": Prior(0.3),
        "lasting_first_time": Prior(),
    }

    visitor_shares: Array  # [items]: each one's share of what a newcomer takes now
    log_counts: Array  # [new item features, items]; no rows in a log without repeats
    newest: int  # the time of the last interaction

    @classmethod
    def suits(cls, events: TrainingEvents) -> bool:
        return events.calendar and events.view.any(lambda block: block.taken & (block.time != NO_TIME))

    @classmethod
    def fit(cls, events: TrainingEvents) -> Self:
        newest, span = events.time_span
        counted_users = choose_counted_users(events.view)
        arrivals = find_arrivals(events.view, counted_users)
        held_users = int(min(max(HELD_SHARE * len(arrivals), FEWEST_HELD), MOST_HELD_SHARE * len(arrivals)))
        now = newest + 1
        cut = int(arrivals[-held_users]) if held_users else now

        items = events.items
        newcomer_period = min(NEWCOMER_DAYS * DAY, NEWCOMER_SHARE * span)
        half_lives = list(HALF_LIVES * span)
        shop_half_lives = [days * DAY for days in BUYER_DAYS]
        counts_now, counts_at_cut = np.zeros((2, 2 * len(half_lives), items))
        shop_counts = np.zeros((len(cls.new_item_features) if events.repeats else 0, items))
        held_counts = np.zeros(items)
        for purchases in read_purchases(events.view, counted_users):
            by_newcomer = purchases.is_first & (purchases.time - purchases.arrival <= newcomer_period)
            counts_now += _count_buyers_and(purchases, by_newcomer, items, now, half_lives)
            counts_at_cut += _count_buyers_and(purchases, by_newcomer, items, cut, half_lives)
            held_counts += np.bincount(purchases.item[by_newcomer & (purchases.arrival >= cut)], minlength=items)
            if events.repeats:
                shop_counts += _count_buyers_and(purchases, purchases.is_first, items, now, shop_half_lives)

        weights = _fit_mixture(_normalise(counts_at_cut), held_counts, held_users)
        # Where newcomers have stopped coming, theirs are old news, and count for less than they did at the cut.
        fading = (counts_now.sum(1) / counts_at_cut.sum(1).clip(min=1e-9)).clip(max=1)
        shares = _normalise((weights * fading) @ _normalise(counts_now))
        return cls(shares.astype(np.float32), np.log(shop_counts + SMOOTHING, dtype=np.float32), newest)

    def item_features(self) -> dict[str, Array]:
        return dict(zip(self.new_item_features, self.log_counts, strict=False))


def _count_buyers_and(purchases: Purchases, others: Array, items: int, now: int, half_lives: list[float]) -> Array:
    """[2 * half-lives, items]: the decayed counts of distinct users before `now`, and then those of the `others`."""
    groups = purchases.latest_before(now), others & (purchases.time < now)
    return np.concatenate([purchases.count_by_item(chosen, items, now, half_lives) for chosen in groups])


def _normalise(counts: Array) -> Array:
    return counts / counts.sum(-1, keepdims=True).clip(min=1e-30)


def _fit_mixture(shares: Array, held_counts: Array, held_users: int) -> Array:
    """The weights of the rows of `shares` under which the held-out items are likeliest, by expectation maximisation."""
    taken = np.flatnonzero(held_counts)
    likelihoods = (1 - UNFORESEEN) * shares[:, taken] + UNFORESEEN / shares.shape[1]
    evidence = _normalise(held_counts[taken]) * held_users
    weights = np.full(len(shares), 1 / len(shares))
    for _ in range(EM_STEPS):
        explained = weights * (likelihoods @ (evidence / (weights @ likelihoods)))
        weights = _normalise(explained + PRIOR_NEWCOMERS / len(shares))
    return weights
