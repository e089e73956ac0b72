"""Which events train, which validate and which test. No split cuts a basket."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import sparse

from nextlike.data.copies import find_originals
from nextlike.data.events import NO_TIME, Events, Kind
from nextlike.data.fields import Array
from nextlike.data.histories import EventView, Histories

TRAIN, VALIDATION, TEST = 0, 1, 2
ENOUGH_USERS = 500  # returning users that make a split by time large enough to evaluate on
FEWEST_USERS = 100  # the same, where users' last events are no fair sample
VALIDATION_USERS = 4_000
DEFAULT_TEST_USERS = 5_000
DEFAULT_TEST_EVENTS = 200_000
SMALL_SPLIT_USERS = 200
SMALL_SPLIT_EVENTS = 1_000
MOST_STEPS_TESTED = 0.2  # by default; or in sessions of two events, every step from one basket to the next would test


@dataclass(frozen=True)
class Rule:
    """How to split the events."""

    kind: Literal["last", "time", "midway", "random"]
    amount: float  # baskets for "last", otherwise the share of events that test
    instant: int | None = None  # where to cut, in place of a share
    test_users: int | None = None  # "last" tests a sample of this many users, and validates on no more
    table: bool = False  # a row's copies go where it goes
    whole_pairs: bool = False  # "random" keeps all events of one user and one item together


def default_rule(histories: Histories, *, ordered: bool, calendar: bool, table: bool, outcomes: bool) -> Rule:
    """The rule that suits the data's shape.

    `outcomes` says that a like is a purchase or a click. People leave after one, so their last events hold too many.
    """
    events = histories.events
    share = min(0.1, round(DEFAULT_TEST_EVENTS / len(events), 4))
    at_random = Rule("random", share, table=table)
    in_time = Rule("time", share, table=table)
    if not ordered:
        return at_random
    if table:
        return in_time if all(part_sizes(split(events, in_time))) else at_random
    returning = _count_tested_users(histories, in_time) if calendar else 0
    if returning >= (FEWEST_USERS if outcomes else ENOUGH_USERS):
        return in_time
    baskets = _count_baskets(events)
    steps = int(np.maximum(baskets - 1, 0).sum())
    if not steps:
        return at_random
    if outcomes:
        midway = Rule("midway", share)
        return in_time if returning > _count_tested_users(histories, midway) else midway
    held = int(np.clip(np.median(baskets[baskets > 0]) // 12, 1, 5))
    test_users = int(np.clip(MOST_STEPS_TESTED * steps / held, 1, DEFAULT_TEST_USERS))
    return Rule("last", held, test_users=test_users)


def shrink_rule(rule: Rule, events: int) -> Rule:
    """The same kind of split, with only enough held out to weigh a few signals."""
    if rule.kind == "last":
        return replace(rule, test_users=min(rule.test_users or SMALL_SPLIT_USERS, SMALL_SPLIT_USERS))
    share = round(max(rule.amount / 10, SMALL_SPLIT_EVENTS / events), 4)
    return replace(rule, amount=min(rule.amount, share))


def _count_tested_users(histories: Histories, rule: Rule) -> int:
    """How many returning users the rule tests; none if it validates on none."""
    part = split(histories.events, rule)
    return returning_users(histories, part, TEST) if returning_users(histories, part, VALIDATION) else 0


def has_steps(view: EventView) -> bool:
    """Whether any user has interactions in more than one basket."""
    for block, kept in view.marked():
        taken = kept & block.taken
        user, basket = block.user[taken], block.basket[taken]
        if ((user[1:] == user[:-1]) & (basket[1:] != basket[:-1])).any():
            return True
    return False


def returning_users(histories: Histories, part: Array, held: int) -> int:
    """Count the users who have interactions both in the part `held` and in an earlier one."""
    before = EventView(histories, part < held).users_with(lambda block: block.taken)
    after = EventView(histories, part == held).users_with(lambda block: block.taken)
    return int(np.count_nonzero(before & after))


def part_sizes(part: Array) -> list[int]:
    return [int(np.count_nonzero(part == code)) for code in (TRAIN, VALIDATION, TEST)]


def split(events: Events, rule: Rule) -> Array:
    """TRAIN, VALIDATION or TEST for each event. The seed is fixed, so that every model meets the same split."""
    if rule.kind == "time":
        part = _split_by_time(events, rule)
    else:
        draw_parts = {"last": _split_last, "midway": _split_midway, "random": _split_at_random}[rule.kind]
        part = draw_parts(events, rule, np.random.default_rng(0))
    return part[find_originals(events)] if rule.table else part


def _assign_parts(events: Events, held_out: Callable[[Events], tuple[Array, Array]]) -> Array:
    """`held_out` says which of a block's events do not train, and which test."""
    part = np.empty(len(events), np.int8)
    for rows, block in events.blocks():
        is_held_out, is_test = held_out(block)
        np.add(is_held_out, is_test, out=part[rows], dtype=np.int8)
    return part


def _split_at_random(events: Events, rule: Rule, rng: np.random.Generator) -> Array:
    def held_out(block: Events) -> tuple[Array, Array]:
        group = _group_inseparable(block, whole_pairs=rule.whole_pairs)
        draw = rng.random(group.max() + 1)[group]
        return draw < rule.amount + _validation_share(rule.amount), draw < rule.amount

    return _assign_parts(events, held_out)


def _group_inseparable(events: Events, *, whole_pairs: bool) -> Array:
    """A group for each event: its basket, with `whole_pairs` joined with the others of its user and item.

    A purchase gives its view's label away, and so does an earlier rating of the same item.
    """
    basket = events.basket_number
    if not whole_pairs:
        return basket
    order = np.lexsort((events.item, events.user))
    one, other = order[:-1], order[1:]
    linked = (events.user[one] == events.user[other]) & (events.item[one] == events.item[other])
    if not linked.any():
        return basket
    from scipy.sparse.csgraph import connected_components

    baskets = basket[-1] + 1
    edges = (basket[one[linked]], basket[other[linked]])
    graph = sparse.csr_array((np.ones(linked.sum()), edges), shape=(baskets, baskets))
    _, component = connected_components(graph, directed=False)
    return component[basket]


def _validation_share(test_share: float) -> float:
    return min(test_share, 0.1, (1 - test_share) / 3)


def _split_by_time(events: Events, rule: Rule) -> Array:
    times = events.time[events.sampled_rows()]
    times = np.sort(times[times != NO_TIME])
    share = rule.amount if rule.instant is None else float(np.mean(times >= rule.instant))
    cuts = len(times) * (1 - np.array([share + _validation_share(share), share]))
    validation, test = times[np.minimum(cuts.round().astype(int), len(times) - 1)]
    test = test if rule.instant is None else rule.instant
    return _assign_parts(events, lambda block: (block.time >= min(validation, test), block.time >= test))


def _find_step_openers(events: Events) -> Array:
    """The first event of each basket in which something was taken or shown."""
    counted = events.taken | (events.kind == Kind.SHOWN.value)
    if counted.all():
        return events.opens
    openers = np.zeros(len(events), bool)
    openers[events.opens] = np.logical_or.reduceat(counted, np.flatnonzero(events.opens))
    return openers


def _count_baskets(events: Events) -> Array:
    baskets = np.zeros(events.users, np.int64)
    for _, block in events.blocks():
        np.add.at(baskets, block.user[_find_step_openers(block)], 1)
    return baskets


def _split_last(events: Events, rule: Rule, rng: np.random.Generator) -> Array:
    """Test on users' last baskets, and validate on those just before."""
    baskets = _count_baskets(events)
    ends = baskets.cumsum()
    starts = ends - baskets
    spare = np.maximum(baskets - 1, 0)  # a user's first basket always trains
    users = rule.test_users or events.users
    test = _keep_random_users(np.minimum(spare, int(rule.amount)), users, rng)
    validation = _keep_random_users(np.minimum(spare - test, int(rule.amount)), min(users, VALIDATION_USERS), rng)
    held = test + validation

    def held_out(block: Events) -> tuple[Array, Array]:
        baskets_so_far = starts[block.user[0]] + _find_step_openers(block).cumsum()
        later_baskets = ends[block.user] - baskets_so_far
        return later_baskets < held[block.user], later_baskets < test[block.user]

    return _assign_parts(events, held_out)


def _split_midway(events: Events, rule: Rule, rng: np.random.Generator) -> Array:
    """Cut some users' histories, each at a place that does not depend on how that history goes on or ends."""
    baskets = _count_baskets(events)
    spare = np.maximum(baskets - 1, 0)
    starts = baskets.cumsum() - baskets
    steps = int(spare.sum())
    if not steps:
        return np.full(len(events), TRAIN, np.int8)
    # Each user is cut as far in as a random step of the whole log is. One who leaves before that is not held out.
    step = rng.integers(steps, size=events.users)
    step_owner = spare.cumsum().searchsorted(step, "right")
    kept = 1 + step - (spare.cumsum() - spare)[step_owner]
    rest = np.maximum(baskets - kept, 0)

    # Users take turns to test, then to validate, until each part has its share.
    turn = rng.permutation(events.users)
    held_earlier = np.empty(events.users)
    held_earlier[turn] = rest[turn].cumsum() - rest[turn]
    tests = held_earlier < rule.amount * steps
    is_cut = held_earlier < (rule.amount + _validation_share(rule.amount)) * steps

    def held_out(block: Events) -> tuple[Array, Array]:
        number = starts[block.user[0]] + _find_step_openers(block).cumsum() - starts[block.user]
        held = is_cut[block.user] & (number > kept[block.user])
        return held, held & tests[block.user]

    return _assign_parts(events, held_out)


def _keep_random_users(held: Array, most_users: int, rng: np.random.Generator) -> Array:
    """Set the counts in `held` to 0 for all but a random `most_users` of the users who have any."""
    shuffled_users = rng.permutation(np.flatnonzero(held))
    held[shuffled_users[most_users:]] = 0
    return held
