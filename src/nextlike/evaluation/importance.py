"""How much each context column matters."""

from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np
from scipy.special import expit

from nextlike.data.fields import Fields
from nextlike.evaluation.holdout import Holdout
from nextlike.evaluation.metrics import log_loss
from nextlike.ranking.ranker import Ranker

FEWEST_ROWS = 100
MOST_ROWS = 5_000
MOST_CELLS = 20_000_000  # every column costs a pass over all columns, so a wide table gets fewer rows


def permutation_importance(ranker: Ranker, holdout: Holdout) -> list[float]:
    """The rise in log loss when each column is shuffled among the held-out rows."""
    slots = ranker.model.sizes.context.slots
    if not slots or not holdout.tests_likes(ranker.model):
        return []
    rng = np.random.default_rng(0)
    count = int(np.clip(MOST_CELLS // len(slots) ** 2, FEWEST_ROWS, MOST_ROWS))
    sample = np.sort(rng.permutation(len(holdout.labelled))[:count])
    events = holdout.labelled[sample]

    def compute_loss(context: Fields) -> float:
        logits = ranker.like_logits(holdout.before, events.user, events.item, context)
        return log_loss(events.label > 0, expit(logits))

    intact_loss = compute_loss(events.context)
    shuffled = events.context[rng.permutation(len(events))]
    rises = []
    for start, stop in pairwise([0, *accumulate(slots)]):
        context = replace(events.context, tokens=events.context.tokens.copy(), weights=events.context.weights.copy())
        context.tokens[:, start:stop] = shuffled.tokens[:, start:stop]
        context.weights[:, start:stop] = shuffled.weights[:, start:stop]
        rises.append(compute_loss(context) - intact_loss)
    return rises
