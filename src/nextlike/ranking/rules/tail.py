"""`tail`: favour rarer items."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from nextlike.ranking.rules.base import Rule, RuleContext
from nextlike.ranking.scorer import Scorer
from nextlike.signals.query import Query

MAX_PENALTY = 1.5  # for each unit of an item's log count


@dataclass(frozen=True)
class Tail(Rule):
    """ARFM's aging, applied when ranking: popular items lose score, the more so the more active the user."""

    option = "tail"
    applies_to_baselines = False

    strength: float  # 0 is off, and 1 the most

    @classmethod
    def from_option(cls, value: Any, context: RuleContext) -> Self | None:
        return cls(float(value)) if value else None

    def rerank(self, sort_keys: Tensor, query: Query, scorer: Scorer) -> Tensor:
        history_length = np.bincount(query.interactions.user, minlength=query.users)
        user_penalty = MAX_PENALTY * self.strength * (history_length + 3) / (history_length + 10)
        log_counts = np.log1p(scorer.item_counts)
        return sort_keys.addr_(torch.from_numpy(user_penalty).float(), torch.from_numpy(log_counts).float(), alpha=-1)
