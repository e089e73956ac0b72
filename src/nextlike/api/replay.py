"""Fine-tuning on new events, among enough old ones that the network does not lose them."""

import math
from dataclasses import dataclass, replace

import numpy as np

from nextlike.api.parts import Rebuilt
from nextlike.api.training_data import TrainingData
from nextlike.data.events import Events
from nextlike.data.fields import Array
from nextlike.data.histories import EventView
from nextlike.data.samplers import Steps
from nextlike.training.device import use_device
from nextlike.training.loop import Trainer

RATE_SHARE = 0.3  # of the model's own rate, at the start
MOST_PASSES = 3
TARGETS_FOR_EACH_NEW = 12  # over all passes, if there is more than one
FEWEST_BATCHES = 4  # of old events in a pass, so that a handful of new ones cannot steer the whole network


def fine_tune(rebuilt: Rebuilt, new: Array, seed: int) -> bool:
    """Train on the `new` events at a falling rate. Returns whether the network had anything to learn from them."""
    model, events = rebuilt.model, rebuilt.problem.histories.events
    usable = np.ones(len(events), bool) if model.reads_history else events.label >= 0
    if not (new := new & usable).any() or not any(parameter.numel() for parameter in model.parameters()):
        return False
    device_name = "cpu" if model.settings.device == "cpu" else "auto"
    with use_device(device_name, seed, model_class=type(model.members[0])) as device:
        model.to(device)
        _train(rebuilt, new, usable, seed)
    return True


def _train(rebuilt: Rebuilt, new: Array, usable: Array, seed: int) -> None:
    model, events = rebuilt.model, rebuilt.problem.histories.events
    trainer = Trainer(model, seed)
    # With nothing to replay, small steps are all that protects what the earlier rows taught.
    share = math.sqrt(rebuilt.share) if rebuilt.problem.is_table else RATE_SHARE
    trainer.settings = replace(model.settings, rate=model.settings.rate * share)
    recent = _with_lead_up(events, new, model.settings.window) if model.reads_history else new
    replayed = max(int(new.sum()), FEWEST_BATCHES * model.settings.batch)
    budget = TARGETS_FOR_EACH_NEW * replayed // (recent.sum() + replayed)
    data = Replay(rebuilt, trainer, recent, usable & ~recent, replayed)
    trainer.refit(data, int(np.clip(budget, 1, MOST_PASSES)), math.inf, lambda done: None)


def _with_lead_up(events: Events, new: Array, window: int) -> Array:
    """The baskets that hold new events, and the `window` baskets of the same user before each."""
    basket, user = events.basket_number, events.user[events.opens]
    changed, every = np.unique(basket[new]), np.arange(len(user))
    following = changed[np.minimum(np.searchsorted(changed, every), len(changed) - 1)]
    return ((user[following] == user) & (every <= following) & (following - every < window))[basket]


@dataclass
class Replay:
    """Each epoch is the recent events and a fresh sample of the rest."""

    rebuilt: Rebuilt
    trainer: Trainer
    recent: Array
    rest: Array
    replayed: int  # about how many of the rest

    def epoch(self, rng: np.random.Generator) -> Steps:
        problem, counted, chosen = self.rebuilt.problem, self.rebuilt.counted, self.recent.copy()
        events, rows = problem.histories.events, np.flatnonzero(self.rest)
        if self.trainer.model.reads_history:  # whole histories
            users = rng.permutation(events.users)
            sizes = np.bincount(events.user[rows], minlength=events.users)[users]
            chosen |= np.isin(events.user, users[(sizes > 0) & (sizes.cumsum() - sizes < self.replayed)])
        else:
            chosen[rng.choice(rows, min(self.replayed, len(rows)), replace=False)] = True
        sample = TrainingData(EventView(problem.histories, chosen), counted.statistics, counted.signals)
        return sample.make_sampler(self.trainer, problem).epoch(rng)
