"""`tail`: favour rarer items."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from nextlike.data.fields import Array
from nextlike.ranking.rules.base import Rule, RuleContext
from nextlike.ranking.scorer import Scorer
from nextlike.signals.query import Query

MAX_PENALTY = 1.5  # for each unit of an item's log count


@dataclass(frozen=True)
class Tail(Rule):
    """Popular items lose score."""

    option = "tail"
    applies_to_baselines = False

    strength: float  # 0 is off, and 1 the most
    by_activity: bool = False  # ARFM's aging: they lose less for a user with few events

    @classmethod
    def from_option(cls, value: Any, context: RuleContext) -> Self | None:
        return cls(float(value), context.tail_by_activity) if value else None

    def rerank(self, sort_keys: Tensor, query: Query, scorer: Scorer) -> Tensor:
        user_penalty = np.full(query.users, MAX_PENALTY * self.strength)
        if self.by_activity:
            history_length = np.bincount(query.interactions.user, minlength=query.users)
            user_penalty *= (history_length + 3) / (history_length + 10)
        log_counts = np.log(scorer.item_counts + self._choose_offset(scorer.item_counts))
        return sort_keys.addr_(torch.from_numpy(user_penalty).float(), torch.from_numpy(log_counts).float(), alpha=-1)

    def _choose_offset(self, item_counts: Array) -> float:
        """Below the mean count, rarity earns little more. Otherwise all users would get the same few rarest items."""
        if self.by_activity:
            return 1.0
        return max(float(item_counts.sum() / max(np.count_nonzero(item_counts), 1)), 1.0)
