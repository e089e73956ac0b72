"""Count a log's orders, fit the carts' ranker on held-out ones, and score it beside "bought together"."""

from dataclasses import replace

import numpy as np

from nextlike.api.controls import make_item_request
from nextlike.api.effort import Effort
from nextlike.api.plan import Plan
from nextlike.api.splitting import NO_SPLIT
from nextlike.api.summary import VALID_FILE
from nextlike.api.training_data import TrainingData
from nextlike.data.fields import Array
from nextlike.data.histories import EventView
from nextlike.data.orders import Orders
from nextlike.data.splits import TEST, TRAIN, VALIDATION, Rule, split
from nextlike.evaluation.cart_cases import CartCases, measure_precision, sample_carts
from nextlike.evaluation.holdout import Holdout
from nextlike.evaluation.question_score import QuestionScore
from nextlike.evaluation.ranker_fitting import FEWEST_CASES, RankerSample, fit_ranker
from nextlike.ingest.order_keys import has_orders
from nextlike.models.base import NEXT, Model
from nextlike.ranking.carts import CartModel, CartScoring
from nextlike.ranking.learned import RankerWeights
from nextlike.ranking.ranker import Ranker
from nextlike.runtime.random_streams import seed_run
from nextlike.signals.base import TrainingEvents
from nextlike.signals.trend import Trend

MOST_TRAINING_CARTS = 5_000
MOST_TESTED_CARTS = 2_000
FEWEST_TESTED_CARTS = 10
HELD_OUT_SHARE = 0.1
TESTED_SIZES = (1, 3)


class CartFitting:
    """For the default kind of model on a log of orders. Any other counts its carts when it is first asked for one."""

    def __init__(self, plan: Plan, model: Model, seed: int) -> None:
        self.plan = plan
        self.seed = seed
        has_blend = model.uses_memory and NEXT in model.learns and not model.fixed_blend
        self.is_wanted = has_blend and has_orders(plan.preprocessor.schema, plan.problem.histories.events)
        self.weights: RankerWeights | None = None
        self._samples: list[RankerSample] = []

    def fit_on_validation(self, ranker: Ranker, effort: Effort) -> None:
        """`ranker` knows the training events alone."""
        self.is_wanted &= effort.other_questions
        if self.is_wanted and getattr(ranker.model.settings, "ranker", True):
            self._learn(ranker, VALIDATION, effort)

    def refit_with_test(self, ranker: Ranker, effort: Effort) -> None:
        """Once the test is over, its orders teach the ranker too. `ranker` knows the events before them."""
        if self.weights is not None:
            self._learn(ranker, TEST, effort)

    def _learn(self, ranker: Ranker, held_out: int, effort: Effort) -> None:
        problem = self.plan.problem
        part = _split_orders(self.plan)
        rng = np.random.default_rng(self.seed)
        orders = Orders.collect(EventView(problem.histories, part == held_out))
        cases = CartCases.for_training(orders, effort.scale_cases(MOST_TRAINING_CARTS), problem.sizes.items, rng)
        if len(cases.user) < FEWEST_CASES:
            return
        before = problem.up_to(part, TRAIN if held_out == VALIDATION else VALIDATION)
        counted = ranker.carts
        if counted is None or self.plan.split == NO_SPLIT:
            counted = _count(self.plan, before).factorise()
        scoring = _score_from(self.plan, ranker, before, counted)
        self._samples.append(sample_carts(scoring, cases, before, rng))
        with seed_run(self.seed):  # the rest of the fit draws the numbers that it would without carts
            weights = fit_ranker(RankerSample.concatenate(self._samples), scoring.names)
        self.weights = weights or self.weights

    def add_to(self, ranker: Ranker, data: TrainingData) -> Ranker:
        """The ranker, with the counts of the orders in `data`."""
        if not self.is_wanted:
            return ranker
        return replace(ranker, carts=_count(self.plan, data.view).with_weights(self.weights))


def _count(plan: Plan, view: EventView) -> CartModel:
    return CartModel.count(view, plan.problem.sizes.items, calendar=plan.problem.calendar)


def _split_orders(plan: Plan) -> Array:
    """The plan's split. A log of anonymous baskets has no next item to hold out, but it has orders."""
    if plan.split != NO_SPLIT:
        return plan.part
    problem = plan.problem
    return split(problem.histories.events, Rule("time" if problem.calendar else "random", HELD_OUT_SHARE))


def _score_from(plan: Plan, ranker: Ranker, view: EventView, carts: CartModel) -> CartScoring:
    """Scoring that knows the events of `view` alone. With no split, the ranker's own trend has seen them all."""
    problem, signals = plan.problem, ranker.signals
    if plan.split == NO_SPLIT and signals:
        events = TrainingEvents(view, problem.item_fields, ordered=problem.ordered, calendar=problem.calendar)
        signals = {**signals, Trend.name: Trend.fit(events)}
    return replace(ranker, signals=signals, carts=carts).cart_scoring


def score_carts(plan: Plan, ranker: Ranker, known: TrainingData, test: Holdout) -> dict[str, QuestionScore]:
    """Precision on the rest of a test order, from one and from three of its items, with no customer."""
    if ranker.carts is None:
        return {}
    histories, items = plan.problem.histories, plan.problem.sizes.items
    part, scoring = _split_orders(plan), ranker.cart_scoring
    if plan.split == NO_SPLIT:
        before = plan.problem.up_to(part, VALIDATION)
        scoring = _score_from(plan, ranker, before, _count(plan, before).with_weights(ranker.carts.weights))
    if plan.test_file is None:  # `test` leaves out anonymous orders and new customers'
        held_out = EventView(histories, part == (VALIDATION if plan.split == VALID_FILE else TEST))
    else:
        held_out = EventView(replace(test.before, events=test.events), test.events.item < items)
    orders, k = Orders.collect(held_out), plan.cutoffs[0]
    request = make_item_request(plan.preprocessor, {"k": k})  # with the stored rules
    scores = {}
    for size in TESTED_SIZES:
        cases = CartCases.for_test(orders, size, MOST_TESTED_CARTS, items)
        if len(cases.user) >= FEWEST_TESTED_CARTS:
            scores[f"cart_{size}"] = QuestionScore(
                metric=f"precision@{k}",
                model=measure_precision(scoring.score, cases, request),
                baseline="bought-together",
                baseline_value=measure_precision(scoring.score_cosine, cases, request.for_baselines()),
                n=len(cases.user),
            )
    return scores
