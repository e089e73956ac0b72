"""Estimate the seconds of each stage of a fit, on one core of a laptop, from the data's shape."""

from typing import NamedTuple, Self

import numpy as np

from nextlike.api.effort import Effort, count_usual_cases, wants_ease
from nextlike.api.problem import Problem
from nextlike.data.baskets import EXACT_EVENTS, MAX_SIZE, PAIR_BUDGET
from nextlike.data.fields import Array
from nextlike.data.histories import EventView
from nextlike.data.splits import TEST, VALIDATION, VALIDATION_USERS
from nextlike.evaluation.holdout import most_tested
from nextlike.specs.base import Sizes

# Seconds for each event, unless another unit is named.
READING = 1.5e-6
SAVING = 0.6e-6
INDEX_ITEM = 15e-6  # in a catalogue of INDEXED_ITEMS or more
INDEXED_ITEMS = 100_000
STATISTICS = 0.25e-6  # and the quick signals. Dates, repeats and likes each add as much again.
COOCCURRENCE = 1.0e-6
ORDERED_PAIR, UNORDERED_PAIR = 30e-9, 5e-9
FACTORISING_ITEM = 12e-6
EASE_ITEM, ORDERED_EASE_ITEM = 130e-6, 70e-6
EASE_EVENT = 3e-6
CONTENT_ITEM = 60e-6
ORDERS = 1.5e-6  # for carts
AUDIENCES = 3e-6

# Seconds for each user or case that is scored.
SCORING = 70e-6
SCORING_ITEM = 8e-9
SCORING_HISTORY_EVENT = 1e-6
LONGEST_HISTORY = 300  # events; older ones cost little
OPTIMISING = 80e-6
CART_RANKER_SECONDS = 2.0


class Costs(NamedTuple):
    """The stages around the training steps, in their order."""

    reading: float
    counting: float
    learning: float  # of the blend, the rankers and the calibration
    testing: float  # with its count
    relearning: float  # from the test events
    recounting: float  # for the finished model
    saving: float


class Workload(NamedTuple):
    """What the costs depend on."""

    sizes: Sizes
    calendar: bool
    basket_size: float
    validation_cases: int
    test_users: int

    @classmethod
    def of(cls, problem: Problem, part: Array) -> Self:
        histories, sizes = problem.histories, problem.sizes
        baskets = sum(int(np.count_nonzero(block.opens)) for _, block in histories.events.blocks())
        validation = EventView(histories, part == VALIDATION)
        held_baskets = validation.counts(lambda block: block.opens, "user", len(histories))
        cases = held_baskets.clip(max=5 if problem.ordered else 1).sum()
        tested = np.count_nonzero(EventView(histories, part == TEST).users_with()) or np.count_nonzero(held_baskets)
        test_users = min(int(tested), most_tested(histories, sizes.items))
        return cls(sizes, problem.calendar, sizes.events / max(baskets, 1), int(cases), test_users)

    def estimate(self, effort: Effort, *, has_memory: bool) -> Costs:
        """`has_memory` says whether the model ranks with signals."""
        sizes = self.sizes
        statistics = STATISTICS * sizes.events * (1 + self.calendar + sizes.repeats + sizes.has_like)
        cooccurrence = self._estimate_cooccurrence(effort.reach)
        ease = self._estimate_ease() if has_memory and effort.ease and wants_ease(sizes) else 0
        content = CONTENT_ITEM * sizes.items if has_memory and effort.content and sizes.item_fields.slots else 0
        has_questions = has_memory and effort.other_questions
        has_carts = has_questions and sizes.ordered and self.basket_size > 1.5
        orders = has_carts * ORDERS * sizes.events

        cases = has_memory * min(effort.scale_cases(count_usual_cases(sizes.items)), self.validation_cases)
        blend = cases * (1.3 * self._score_seconds + OPTIMISING)
        rankers = effort.learns_ranker * cases * (self._score_seconds + 1.5 * OPTIMISING)
        questions = (has_questions and sizes.repeats) * (blend + rankers) / 2
        questions += has_carts * effort.case_share * CART_RANKER_SECONDS
        tested = min(self.test_users, effort.tested_users or self.test_users)
        test = tested * self._score_seconds * (1.7 + 1.5 * sizes.has_like)
        test += (has_questions and sizes.repeats and self.calendar) * AUDIENCES * sizes.events
        test_count = effort.counts_for_test * (cooccurrence + (0 if sizes.ordered else ease))
        index = INDEX_ITEM * sizes.items if sizes.items >= INDEXED_ITEMS else 0
        return Costs(
            reading=READING * sizes.events,
            counting=statistics + cooccurrence + ease + content + FACTORISING_ITEM * sizes.items,
            learning=blend + rankers + questions + orders,
            testing=statistics + test_count + test + orders + index,
            relearning=effort.learns_from_test * 1.2 * (rankers + questions),
            recounting=statistics + effort.counts_at_end * (cooccurrence + ease) + orders,
            saving=SAVING * sizes.events + index,
        )

    def estimate_validation(self, effort: Effort) -> float:
        """The seconds of one epoch's validation."""
        users = min(effort.scale_cases(VALIDATION_USERS), self.test_users)
        return users * (SCORING + 0.5 * SCORING_ITEM * self.sizes.items) * (1 + self.sizes.has_like)

    @property
    def _history_events(self) -> float:
        return self.sizes.typical_steps * self.basket_size

    @property
    def _score_seconds(self) -> float:
        """To score the catalogue for one user."""
        history = SCORING_HISTORY_EVENT * min(self._history_events, LONGEST_HISTORY)
        return (SCORING + SCORING_ITEM * self.sizes.items + history) * (1.6 if self.sizes.repeats else 1)

    def _estimate_cooccurrence(self, reach: int) -> float:
        events = self.sizes.events
        if not self.sizes.ordered:
            return events * (COOCCURRENCE / 2 + UNORDERED_PAIR * min(self._history_events, MAX_SIZE))
        nearby_events = min(self._history_events, (2 * reach + 1) * self.basket_size)
        pairs = events * (nearby_events + reach / 2)  # a look-up that finds no pair costs a little too
        if events > EXACT_EVENTS:
            pairs = min(pairs, PAIR_BUDGET * events**0.5)
        return COOCCURRENCE * events + ORDERED_PAIR * pairs

    def _estimate_ease(self) -> float:
        if self.sizes.ordered:
            return ORDERED_EASE_ITEM * self.sizes.items + 0.1 * EASE_EVENT * self.sizes.events
        return EASE_ITEM * self.sizes.items + EASE_EVENT * self.sizes.events
