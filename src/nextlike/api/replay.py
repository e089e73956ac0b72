"""Fine-tune on new events. Old events are replayed among them, so that the network does not forget."""

import math
from dataclasses import dataclass, replace

import numpy as np

from nextlike.api.rebuilding import RebuiltModel
from nextlike.data.events import Events, spans
from nextlike.data.fields import Array
from nextlike.data.histories import EventView
from nextlike.data.samplers import Steps
from nextlike.training.device import use_device
from nextlike.training.loop import Trainer

MOST_PASSES = 3
TARGETS_PER_NEW_EVENT = 12  # over all passes, if there is more than one
LONGEST_STRETCH = 2000  # events of one history that are replayed together
FEWEST_BATCHES = 4  # of old events in a pass, so that a handful of new ones cannot steer the whole network


def fine_tune(rebuilt: RebuiltModel, new: Array, seed: int) -> bool:
    """Train on the events of the mask `new`, at a falling rate. Returns whether there was anything to learn."""
    model = rebuilt.model
    events = rebuilt.problem.histories.events
    usable = np.ones(len(events), bool) if model.reads_history else events.label >= 0
    new = new & usable
    has_weights = any(parameter.numel() for parameter in model.parameters())
    if not new.any() or not has_weights:
        return False
    device_name = "cpu" if model.settings.device == "cpu" else "auto"
    with use_device(device_name, seed, model_class=type(model.members[0])) as device:
        model.to(device)
        _train(rebuilt, new, usable, seed)
    return True


def _train(rebuilt: RebuiltModel, new: Array, usable: Array, seed: int) -> None:
    model = rebuilt.model
    events = rebuilt.problem.histories.events
    trainer = Trainer(model, seed)
    rate_share = rebuilt.problem.policy.choose_rate_share(rebuilt.new_share)
    trainer.settings = replace(model.settings, rate=model.settings.rate * rate_share)

    recent = _add_preceding_baskets(events, new, model.settings.window) if model.reads_history else new
    replay_size = max(int(new.sum()), FEWEST_BATCHES * model.settings.batch)
    affordable_passes = TARGETS_PER_NEW_EVENT * replay_size // (recent.sum() + replay_size)
    passes = int(np.clip(affordable_passes, 1, MOST_PASSES))
    sampler = ReplaySampler(rebuilt, trainer, recent=recent, old=usable & ~recent, replay_size=replay_size)
    trainer.refit(sampler, passes, math.inf, lambda done: None)


def _add_preceding_baskets(events: Events, new: Array, window: int) -> Array:
    """Mask the baskets that hold new events, and the `window` baskets of the same user before each."""
    users = np.unique(events.user[new])
    rows, user = spans(events.offsets[users], events.offsets[users + 1])
    opens = events.opens[rows]
    basket_of_event = opens.cumsum() - 1
    user_of_basket = user[opens]
    baskets = np.arange(len(user_of_basket))
    changed = np.unique(basket_of_event[new[rows]])
    next_changed = changed[np.minimum(np.searchsorted(changed, baskets), len(changed) - 1)]
    is_same_user = user_of_basket[next_changed] == user_of_basket
    is_in_window = (baskets <= next_changed) & (next_changed - baskets < window)
    recent = np.zeros(len(events), bool)
    recent[rows] = (is_same_user & is_in_window)[basket_of_event]
    return recent


@dataclass
class ReplaySampler:
    """Each epoch has the `recent` events, and a fresh sample of about `replay_size` of the `old` ones."""

    rebuilt: RebuiltModel
    trainer: Trainer
    recent: Array
    old: Array
    replay_size: int

    def epoch(self, rng: np.random.Generator) -> Steps:
        problem = self.rebuilt.problem
        chosen = self.recent.copy()
        if self.trainer.model.reads_history:
            chosen[self._sample_stretches(rng)] = True
        else:
            old_rows = np.flatnonzero(self.old)
            sampled_rows = rng.choice(old_rows, min(self.replay_size, len(old_rows)), replace=False)
            chosen[sampled_rows] = True
        sample = self.rebuilt.training_data._replace(view=EventView(problem.histories, chosen))
        return sample.make_sampler(self.trainer, problem).epoch(rng)

    def _sample_stretches(self, rng: np.random.Generator) -> Array:
        """The rows of whole histories, or of stretches of very long ones."""
        events = self.rebuilt.problem.histories.events
        stretches = -(-np.diff(events.offsets) // LONGEST_STRETCH)
        number, user = spans(np.zeros_like(stretches), stretches)
        edges = np.append(events.offsets[user] + number * LONGEST_STRETCH, len(events))
        order = rng.permutation(len(user))
        lengths = (np.diff(edges) - np.diff(np.flatnonzero(~self.old).searchsorted(edges)))[order]
        events_before = lengths.cumsum() - lengths
        sampled = order[(lengths > 0) & (events_before < self.replay_size)]
        rows, _ = spans(edges[sampled], edges[sampled + 1])
        return rows
