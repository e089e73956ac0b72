"""`rank_by`: order by the like probability, alone or times the next-item probability."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import log_expit
from torch import Tensor

from nextlike.errors import NextlikeError
from nextlike.ranking.rules.base import Rule, RuleContext
from nextlike.ranking.scorer import Scorer
from nextlike.signals.query import Query


@dataclass(frozen=True)
class RankBy(Rule):
    option = "rank_by"
    applies_to_baselines = False

    with_next: bool  # whether the like multiplies the next-item probability, or replaces it

    @classmethod
    def from_option(cls, value: Any, context: RuleContext) -> Self | None:
        if value == "next":
            return None
        if not context.has_like:
            raise NextlikeError("This model has no like probability to rank by. Fit it on ratings or event types.")
        return cls(with_next=value == "both")

    def rerank(self, sort_keys: Tensor, query: Query, scorer: Scorer) -> Tensor:
        assert scorer.like_logits is not None
        keys = sort_keys.numpy()
        user, item = np.nonzero(keys > -np.inf)
        log_like = log_expit(scorer.like_logits(user, item))
        keys[user, item] = log_like + keys[user, item] if self.with_next else log_like
        return sort_keys
