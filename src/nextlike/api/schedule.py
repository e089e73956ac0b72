"""Keep a running fit within its deadline, on a machine that is slower or busier than its plan assumed."""

import math
import time
from functools import cached_property

from nextlike.api.costs import Costs, Workload
from nextlike.api.effort import EFFORTS, Effort
from nextlike.api.plan import Plan
from nextlike.models.base import NEXT, Model
from nextlike.training.process_group import ProcessGroup

TRAINING_SHARE = 0.72  # of the time that is left for steps, at most; the refit gets the rest
ESTIMATE_ERROR = 1.25  # a stage may take this many times its estimate before the machine counts as slow
ENDING_MARGIN = 2  # on the estimate of what follows the refit, since nothing after it can make up time

# For a model that makes no lists, the later stages are estimated from the earlier ones alone.
SAVING_SHARE = 0.3  # of one count, since both grow with the log
LATER_VALIDATIONS = 5  # calibrating takes about as long as this many validations, and so does testing


class Schedule:
    """Estimates what is still to come, by how long the stages so far took. With no deadline it changes nothing.

    Attributes:
        effort: The plan's, unless the time has run short. It is the same in all processes.
    """

    def __init__(self, plan: Plan, model: Model, deadline: float, processes: ProcessGroup) -> None:
        self.effort = plan.effort
        self._plan = plan
        self._model = model
        self._deadline = deadline
        self._processes = processes
        self._makes_lists = model.reads_history and NEXT in model.learns
        self._stage_began = time.monotonic()
        self._counting_seconds = 0.0
        self._validation_seconds = 0.0
        self._slowness = 1 / plan.budget.other_speed if plan.budget else 1.0

    def end_counting(self) -> None:
        self._counting_seconds = time.monotonic() - self._stage_began
        self._stage_began = time.monotonic()
        if self._is_estimated:
            measured = self._counting_seconds / self._estimate(self.effort).counting
            self._slowness = max(self._slowness, measured / ESTIMATE_ERROR)

    def find_training_deadline(self, validation_seconds: float) -> float:
        """When to stop training, given how long the last validation took."""
        self._validation_seconds = validation_seconds
        if self._deadline == math.inf:
            return math.inf
        settings = self._plan.settings
        planned_share = settings.epochs / (settings.epochs + math.ceil(settings.refit * settings.epochs))
        # A planned fit that is on time must not be cut, and one that is late shortens its refit first.
        share = max(planned_share + 0.1, TRAINING_SHARE)
        for_steps = self._deadline - self._stage_began - self._estimate_rest(self.effort, "learning")
        return self._stage_began + min(share, 1) * for_steps

    def begin_learning(self) -> None:
        self._stage_began = time.monotonic()
        self._lower_effort("learning")

    def end_learning(self) -> None:
        """The stages that follow do the same kind of work, so this one tells most about them."""
        if self._is_estimated and self._estimate(self.effort).learning > 1:
            self._slowness = (time.monotonic() - self._stage_began) / self._estimate(self.effort).learning
        self._lower_effort("testing")

    def end_testing(self) -> None:
        self._lower_effort("relearning")

    def find_refit_deadline(self) -> float:
        if self._deadline == math.inf:
            return math.inf
        costs = self._scale(self.effort)
        last_test = costs.testing if self._plan.test_file is not None else 0
        return self._deadline - ENDING_MARGIN * costs.saving - last_test

    def _lower_effort(self, stage: str) -> None:
        if self._is_estimated:
            seconds_left = self._deadline - time.monotonic()
            lowered = [self.effort.lower_to(effort, has_learned=stage != "learning") for effort in EFFORTS]
            fitting = (effort for effort in lowered if self._estimate_rest(effort, stage) <= seconds_left)
            self.effort = next(fitting, lowered[-1])
        self.effort = self._processes.broadcast(self.effort)

    def _estimate_rest(self, effort: Effort, stage: str) -> float:
        """The seconds of this stage and the later ones, without the refit."""
        return sum(self._scale(effort)[Costs._fields.index(stage) :])

    def _scale(self, effort: Effort) -> Costs:
        """The costs on this machine, as it is now."""
        counting, validations = self._counting_seconds, LATER_VALIDATIONS * self._validation_seconds
        if not self._makes_lists:
            return Costs(0, counting, validations, counting + validations, 0, counting, SAVING_SHARE * counting)
        costs = Costs._make(self._slowness * seconds for seconds in self._estimate(effort))
        # The estimate knows no network, and some take far longer to answer than the default does.
        return costs._replace(testing=max(costs.testing, self._validation_seconds))

    @property
    def _is_estimated(self) -> bool:
        return self._makes_lists and self._deadline < math.inf

    def _estimate(self, effort: Effort) -> Costs:
        return self._workload.estimate(effort, has_memory=self._model.uses_memory)

    @cached_property
    def _workload(self) -> Workload:
        return Workload.of(self._plan.problem, self._plan.part)
