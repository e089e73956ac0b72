"""What `--minutes` buys. It is planned from the data's shape and not from the clock, so that a plan repeats."""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from nextlike.api.budget import Budget
from nextlike.api.costs import Workload
from nextlike.api.effort import EFFORTS, FULL_EFFORT, HIGH_EFFORT, LOW_EFFORT, LOWER_EFFORT, MEDIUM_EFFORT, Effort
from nextlike.specs.base import NEXT, ModelSpec
from nextlike.specs.fatrec import FatRecSpec
from nextlike.specs.next_item import PopularSpec

PLANNED_SHARE = 0.95  # of the time
ROW_SECONDS = 1e-5  # to read, count and save, for a model that makes no lists
ROW_VALIDATION_SHARE = 0.1  # of its training time
UNKNOWN_TRAINING_SHARE = 0.5  # of the time, for a network with no estimate. The clock ends its training.
FEWEST_TARGETS = 1_000_000  # in a large log, a network that learns from so many adds to the signals
SPARE_SHARE = 0.15  # of the time; such a network gives up no more for a higher effort
SMALL_NETWORK = {"width": 64, "layers": 1, "heads": 1, "negatives": 256}
# A short training has no time to overfit, and gains from more and larger steps.
FEW_EPOCHS = 3
SHORT_TRAINING = {"rate": 6e-3, "dropout": 0.1}
SHORT_BATCH = 1024


class Choice(NamedTuple):
    """One way to fit."""

    settings: Any  # None leaves out the network
    effort: Effort = FULL_EFFORT
    is_partial: bool = False  # whether it counts on the clock to end the first epoch


class Planner:
    """Chooses the best way to fit a model within a budget.

    Args:
        spec: The model.
        defaults: Its settings without a budget.
        pinned: The names of those that the user set. They stay as they are.
        workload: The shape of the data and of its split.
        budget: The time, and the machine's speed.
    """

    def __init__(
        self, spec: type[ModelSpec], defaults: Any, pinned: Collection[str], workload: Workload, budget: Budget
    ) -> None:
        self._spec = spec
        self._defaults = defaults
        self._pinned = pinned
        self._workload = workload
        self._budget = budget
        self._seconds = PLANNED_SHARE * 60 * budget.minutes - budget.start_seconds
        self._makes_lists = spec.reads_history and NEXT in spec.learnable(defaults, workload.sizes)

    def choose(self, *, needs_network: bool) -> Choice:
        if not self._makes_lists or self._fits(Choice(self._defaults)):
            return self._upgrade()
        choices = list(self._list_downgrades(needs_network=needs_network))
        chosen = next(filter(self._fits, choices), choices[-1])
        # What the model leaves of the time may pay for a higher effort.
        limit = self._seconds
        if chosen.is_partial:
            limit = min(limit, self._estimate_seconds(chosen) + SPARE_SHARE * limit)
        higher = (chosen._replace(effort=effort) for effort in EFFORTS)
        return next((choice for choice in higher if self._estimate_seconds(choice) <= limit), chosen)

    def _upgrade(self) -> Choice:
        settings = self._defaults
        for upgrade in self._spec.upgrades(self._workload.sizes):
            # More dropout is only for the larger model that it comes with.
            is_incomplete = bool(upgrade.keys() & self._pinned)
            changes = {name: value for name, value in upgrade.items() if not (is_incomplete and name == "dropout")}
            larger = self._change(settings, changes)
            if not self._fits(Choice(larger)):
                break
            settings = larger
        return Choice(settings)

    def _list_downgrades(self, *, needs_network: bool) -> Iterator[Choice]:
        """From the best to the quickest."""
        settings = self._defaults
        if not issubclass(self._spec, FatRecSpec):
            yield from (Choice(settings, effort) for effort in EFFORTS)
            return
        # Late epochs add less than the rankers do, and the first few add more.
        for epochs in range(self._defaults.epochs, 0, -1):
            share = epochs / self._defaults.epochs
            effort = HIGH_EFFORT if share > 1 / 2 else MEDIUM_EFFORT if share > 1 / 4 else LOW_EFFORT
            settings = self._change(settings, {"epochs": epochs})
            if settings.epochs <= FEW_EPOCHS and settings.epochs * self._workload.sizes.events <= FEWEST_TARGETS:
                settings = self._change(settings, SHORT_TRAINING | {"batch": min(settings.batch, SHORT_BATCH)})
            yield Choice(settings, effort)
        yield Choice(settings, LOW_EFFORT)
        smaller = {name: min(value, getattr(settings, name)) for name, value in SMALL_NETWORK.items()}
        settings = self._change(settings, smaller)
        yield Choice(settings, LOW_EFFORT)
        yield Choice(settings, LOWER_EFFORT, is_partial=True)
        for effort in EFFORTS[EFFORTS.index(LOWER_EFFORT) :]:
            yield Choice(settings, effort, is_partial=True) if needs_network else Choice(None, effort)

    def _change(self, settings: Any, changes: dict[str, Any]) -> Any:
        return replace(settings, **{name: value for name, value in changes.items() if name not in self._pinned})

    def _fits(self, choice: Choice) -> bool:
        return self._estimate_seconds(choice) <= self._seconds

    def _estimate_seconds(self, choice: Choice) -> float:
        training = self._estimate_training(choice)
        if not self._makes_lists:
            return (1 + ROW_VALIDATION_SHARE) * training + ROW_SECONDS * self._workload.sizes.events
        has_memory = getattr(choice.settings, "memory", True)
        costs = self._workload.estimate(choice.effort, has_memory=has_memory)
        on_one_thread = costs.reading + costs.saving
        return training + on_one_thread + (sum(costs) - on_one_thread) / self._budget.other_speed

    def _estimate_training(self, choice: Choice) -> float:
        settings, sizes = choice.settings, self._workload.sizes
        if settings is None or issubclass(self._spec, PopularSpec):
            return 0
        if not self._spec.upgrades(sizes) and not issubclass(self._spec, FatRecSpec):
            return UNKNOWN_TRAINING_SHARE * self._seconds
        targets = sizes.events * (settings.epochs + math.ceil(settings.refit * settings.epochs))
        if choice.is_partial:
            targets = min(targets, FEWEST_TARGETS)
        steps = targets * self._spec.estimate_seconds_per_event(settings, sizes) / self._budget.step_speed
        validations = self._makes_lists * settings.epochs * self._workload.estimate_validation(choice.effort)
        return settings.members * (steps + validations / self._budget.other_speed)
