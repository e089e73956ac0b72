"""`rank_by`: order by the like probability, alone or times the next-item probability."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import log_expit
from torch import Tensor

from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ranking.rules.base import NO_ITEMS, Rule, RuleContext
from nextlike.ranking.scorer import Scorer
from nextlike.ranking.selection import top_k
from nextlike.signals.query import Query

FEWEST_CANDIDATES = 50
CANDIDATES_PER_PLACE = 2
# In log probability, times the square of `Likes.dislike`: a hated film's sequel has a lead of 3 to 5 to lose, while
# one poor rating among many of an item's neighbours should hardly count.
DISLIKE_PENALTY = 5.0


@dataclass(frozen=True)
class RankByLike(Rule):
    """`rank_by="like"`. It replaces the sort keys, so it comes before every other rule."""

    option = "rank_by"
    applies_to_baselines = False

    @classmethod
    def from_option(cls, value: Any, context: RuleContext) -> Self | None:
        if value in ("like", "both") and not context.has_like:
            raise NextlikeError("This model has no like probability to rank by. Fit it on ratings or event types.")
        return cls() if value == "like" else None

    def rerank(self, sort_keys: Tensor, query: Query, scorer: Scorer) -> Tensor:
        assert scorer.likes is not None
        keys = sort_keys.numpy()
        user, item = np.nonzero(keys > -np.inf)
        keys[user, item] = log_expit(scorer.likes(user, item).logit)
        return sort_keys


@dataclass(frozen=True)
class RankByProduct(Rule):
    """P(next) times P(like). It needs the like of only the best items so far, so it comes after `Tail`.

    The default order re-ranks a fixed number of candidates, and a dislike pushes its neighbours down. `rank_by="both"`
    gives the plain product's exact top k.
    """

    option = "rank_by"
    applies_to_baselines = False

    exact: bool = False

    @classmethod
    def from_option(cls, value: Any, context: RuleContext) -> Self | None:
        if value == "both":
            return cls(exact=True)
        return cls() if value == "auto" and context.orders_by_like else None

    def list_favoured(self) -> Array:
        return NO_ITEMS

    def rerank(self, sort_keys: Tensor, query: Query, scorer: Scorer) -> Tensor:
        assert scorer.likes is not None
        keys = sort_keys.numpy()
        user, _, item = top_k(sort_keys, max(FEWEST_CANDIDATES, CANDIDATES_PER_PLACE * query.k))
        likes = scorer.likes(user, item)
        change = log_expit(likes.logit)
        if self.exact:
            # P(like) is at most 1, so only an item whose key reaches the k-th best product can still enter the list.
            bound = _find_kth_best(keys[user, item] + change, user, query)
            user, item = np.nonzero(keys >= bound[:, None])
            change = log_expit(scorer.likes(user, item).logit)
        else:
            change -= DISLIKE_PENALTY * likes.dislike**2

        # No candidate's key falls, so the other items stay behind them, for a later rule to fill the list with.
        lowest_change = np.zeros(query.users, change.dtype)
        np.minimum.at(lowest_change, user, change)
        keys[user, item] += change - lowest_change[user]
        return sort_keys


def _find_kth_best(values: Array, user: Array, query: Query) -> Array:
    """[users]: the k-th best of each user's values, or the lowest number if they have fewer. `user` is sorted."""
    best_first = values[np.lexsort((-values, user))]
    is_kth = np.arange(len(user)) - user.searchsorted(user) == query.k - 1
    kth_best = np.full(query.users, np.finfo(np.float32).min, np.float32)
    kth_best[user[is_kth]] = best_first[is_kth]
    return kth_best
