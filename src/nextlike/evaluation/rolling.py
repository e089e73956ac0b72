"""Training cases for the blend and the ranker: each held-out basket, after all that its user had done until then."""

from dataclasses import replace

import numpy as np

from nextlike.data.events import Events, spans
from nextlike.data.fields import Array
from nextlike.data.histories import RequestTimes
from nextlike.evaluation.holdout import MOST_EVENTS, Holdout

MOST_CASES_A_USER = 5
TIMED_SHARE = 0.5  # of the cases are told when their user came back, as by --at
MOST_LATER_EVENTS = 300  # of a case; those after them would hardly count as its targets


def make_cases(holdout: Holdout, most: int, *, ordered: bool, newest: int | None) -> Holdout:
    """A fixed random sample of at most so many cases. Each is a user of the result, with a history and later events.

    Args:
        holdout: The held-out events.
        most: The most cases.
        ordered: Whether the log has an order.
        newest: The time of the last event that is not held out. None if the log has no calendar.
    """
    follows = holdout.events.time >= holdout.before.at_last_events().asked_times[holdout.events.user]
    if not ordered or not follows.all():  # a random split leaves no history before an event
        return holdout.sample(users=most, labels=0)
    cases = _roll(holdout, most)
    if newest is None:
        return cases
    cases = cases.asked_before_targets(newest)
    is_timed = np.random.default_rng(0).random(len(cases.before)) < TIMED_SHARE
    later = cases.events
    first = later.offsets[:-1]
    time = np.where(is_timed, later.time[first], cases.before.asked_times)
    is_asked = ~is_timed[later.user] | (later.basket == later.basket[first][later.user])  # a time names one basket
    return replace(cases, before=replace(cases.before, asked=RequestTimes(time, is_timed)), events=later[is_asked])


def _roll(holdout: Holdout, most: int) -> Holdout:
    before, held = holdout.before.events, holdout.events
    user, start = _choose_cases(before, held, most)
    earlier_rows, earlier_case = spans(held.offsets[user], start)
    later_rows, later_case = spans(start, np.minimum(held.offsets[user + 1], start + MOST_LATER_EVENTS))

    histories = holdout.before.select(user)
    earlier = replace(held[earlier_rows], users=len(user), user=earlier_case.astype(np.int32))
    joined = histories.events.followed_by(earlier)
    joined = joined[np.argsort(joined.user, kind="stable")]
    later = replace(held[later_rows], users=len(user), user=later_case.astype(np.int32))
    source_users = user if holdout.source_users is None else holdout.source_users[user]
    return Holdout(replace(histories, events=joined), later, holdout.items, source_users=source_users)


def _choose_cases(before: Events, held: Events, most: int) -> tuple[Array, Array]:
    """Each case's user, and the row of `held` at which its targets start. Users' first baskets are chosen first."""
    has_target = np.zeros(len(held), bool)
    has_target[np.flatnonzero(held.opens)[held.basket_number[held.taken]]] = True
    start = np.flatnonzero(has_target)
    user = held.user[start]
    position = np.arange(len(user)) - user.searchsorted(user)
    history_length = np.diff(before.offsets)[user] + start - held.offsets[user]

    rng = np.random.default_rng(0)
    draw = np.where(position == 0, 0, rng.random(len(user)))
    turn = np.empty(len(user), np.int64)
    turn[np.lexsort((draw, user))] = position
    eligible = np.flatnonzero((turn < MOST_CASES_A_USER) & (history_length > 0))
    chosen = eligible[np.argsort(turn[eligible] + rng.random(len(eligible)))][:most]
    chosen = np.sort(chosen[history_length[chosen].cumsum() <= MOST_EVENTS])
    return user[chosen], start[chosen]
