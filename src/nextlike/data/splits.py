"""Which events train, which validate and which test. No split cuts a basket."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse

from nextlike.data.events import NO_TIME, Events, Kind
from nextlike.data.fields import Array

TRAIN, VALIDATION, TEST = 0, 1, 2
ENOUGH_USERS = 500  # returning users that make one cut in time worth judging by
VALIDATION_USERS = 4_000
DEFAULT_TEST_USERS = 5_000
DEFAULT_TEST_EVENTS = 200_000
MOST_STEPS_TESTED = 0.2  # by default; or in sessions of two events, every step from one basket to the next would test


@dataclass(frozen=True)
class Rule:
    kind: Literal["last", "time", "random"]
    amount: float  # baskets for "last", otherwise the share of events that test
    instant: int | None = None  # where to cut, in place of a share
    test_users: int | None = None  # "last" tests a sample of this many users, and validates on no more


def default_rule(events: Events, *, ordered: bool, calendar: bool, table: bool) -> Rule:
    share = min(0.1, round(DEFAULT_TEST_EVENTS / len(events), 4))
    if not ordered:
        return Rule("random", share)
    cut = Rule("time", share)
    if table:
        return cut if len(np.unique(_by_time(events, cut))) == 3 else Rule("random", share)
    if calendar:
        part = _by_time(events, cut)
        if returning_users(events, part, TEST) >= ENOUGH_USERS and returning_users(events, part, VALIDATION):
            return cut
    baskets = _baskets_from_the_end(events)[1]
    steps = int(np.maximum(baskets - 1, 0).sum())
    if not steps:
        return Rule("random", share)
    held = int(np.clip(np.median(baskets[baskets > 0]) // 12, 1, 5))
    return Rule("last", held, test_users=int(np.clip(MOST_STEPS_TESTED * steps / held, 1, DEFAULT_TEST_USERS)))


def has_steps(events: Events) -> bool:
    """Whether any user took something after an earlier basket."""
    taken = events[events.taken]
    return bool((taken.opens[1:] & (taken.user[1:] == taken.user[:-1])).any())


def split(events: Events, rule: Rule) -> Array:
    """TRAIN, VALIDATION or TEST for each event. The seed is fixed, so that every model meets the same split."""
    rng = np.random.default_rng(0)
    if rule.kind == "time":
        return _by_time(events, rule)
    if rule.kind == "last":
        return _last(events, rule, rng)
    draw = rng.random(len(events))[_inseparable(events)]
    return (draw < rule.amount).astype(np.int8) + (draw < rule.amount + _validation_share(rule.amount))


def _inseparable(events: Events) -> Array:
    """A group for each event: its basket, joined with those of its funnel. A purchase gives its view's label away."""
    basket = events.basket_number
    if not (events.kind == Kind.FOLLOW_UP).any():
        return basket
    from scipy.sparse.csgraph import connected_components

    order = np.lexsort((events.item, events.user))
    one, other = order[:-1], order[1:]
    linked = (events.user[one] == events.user[other]) & (events.item[one] == events.item[other])
    linked &= (events.kind[one] == Kind.FOLLOW_UP) | (events.kind[other] == Kind.FOLLOW_UP)
    links = (np.ones(linked.sum()), (basket[one[linked]], basket[other[linked]]))
    return connected_components(sparse.csr_array(links, shape=(basket[-1] + 1,) * 2), directed=False)[1][basket]


def _validation_share(test_share: float) -> float:
    return min(test_share, 0.1, (1 - test_share) / 3)


def _by_time(events: Events, rule: Rule) -> Array:
    times = np.sort(events.time[events.time != NO_TIME])
    share = rule.amount if rule.instant is None else float(np.mean(times >= rule.instant))
    places = len(times) * (1 - np.array([share + _validation_share(share), share]))
    validation, test = times[np.minimum(places.round().astype(int), len(times) - 1)]
    return (events.time >= validation).astype(np.int8) + (events.time >= test if share else False)


def returning_users(events: Events, part: Array, held: int) -> int:
    before = np.bincount(events.user[events.taken & (part < held)], minlength=events.users)
    after = np.bincount(events.user[events.taken & (part == held)], minlength=events.users)
    return int(np.count_nonzero(before * after))


def _baskets_from_the_end(events: Events) -> tuple[Array, Array]:
    """For each event, how many of its user's baskets come later; and how many baskets each user has."""
    basket = events.basket_number
    counts = np.bincount(basket, events.taken | (events.kind == Kind.SHOWN)) > 0
    per_user = np.bincount(events.user[events.opens], counts, events.users).astype(np.int64)
    return np.cumsum(per_user)[events.user] - np.cumsum(counts)[basket], per_user


def _last(events: Events, rule: Rule, rng: np.random.Generator) -> Array:
    later, baskets = _baskets_from_the_end(events)
    spare = np.maximum(baskets - 1, 0)  # a user's first basket always trains
    users = rule.test_users or events.users
    test = _sampled(np.minimum(spare, int(rule.amount)), users, rng)
    validation = _sampled(np.minimum(spare - test, int(rule.amount)), min(users, VALIDATION_USERS), rng)
    return (later < test[events.user]).astype(np.int8) + (later < (test + validation)[events.user])


def _sampled(held: Array, most_users: int, rng: np.random.Generator) -> Array:
    held[rng.permutation(np.flatnonzero(held))[most_users:]] = 0
    return held
