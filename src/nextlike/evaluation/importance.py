"""How much each context column matters."""

from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np
from scipy.special import expit

from nextlike.data.fields import Fields
from nextlike.evaluation.evaluate import judges_likes
from nextlike.evaluation.holdout import Holdout
from nextlike.evaluation.metrics import log_loss
from nextlike.ranking.ranker import Ranker

MOST_ROWS = 5_000
MOST_CELLS = 20_000_000  # every column costs a pass over all columns, so a wide table gets fewer rows


def permutation_importance(ranker: Ranker, holdout: Holdout) -> list[float]:
    """The rise in log loss when each column is shuffled among the held-out rows."""
    slots = ranker.model.sizes.context.slots
    if not slots or not judges_likes(ranker.model, holdout):
        return []
    rng = np.random.default_rng(0)
    count = int(np.clip(MOST_CELLS // len(slots) ** 2, 100, MOST_ROWS))
    rated = holdout.labelled[np.sort(rng.permutation(len(holdout.labelled))[:count])]

    def loss(context: Fields) -> float:
        return log_loss(rated.label > 0, expit(ranker.like_logits(holdout.before, rated.user, rated.item, context)))

    intact, others = loss(rated.context), rated.context[rng.permutation(len(rated))]
    rises = []
    for start, stop in pairwise([0, *accumulate(slots)]):
        tokens, weights = rated.context.tokens.copy(), rated.context.weights.copy()
        tokens[:, start:stop], weights[:, start:stop] = others.tokens[:, start:stop], others.weights[:, start:stop]
        rises.append(loss(replace(rated.context, tokens=tokens, weights=weights)) - intact)
    return rises
