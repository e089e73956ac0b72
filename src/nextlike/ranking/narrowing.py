"""A request among candidates: their columns stand for the item codes, so the filters and rules work as ever."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from nextlike.data.fields import Array
from nextlike.ranking.columns import Candidates
from nextlike.ranking.rules.base import NO_ITEMS, Reranker
from nextlike.ranking.scorer import Likes, Scorer
from nextlike.ranking.selection import logsumexp_rows, top_k
from nextlike.signals.query import Filters, Query

MOST_JOINED = 20_000  # items that a request adds to a user's candidates
TRUSTED_DEPTH = 200  # of a user's candidates; further down, an index misses too many items
MOST_FAR_SHARE = 0.03  # of the candidates down to the last one listed


class Joined(NamedTuple):
    """The candidates that a request adds to those of the model."""

    pairs: Array  # user * items + item
    is_complete: bool  # whether the filters allow nothing else


def find_joined(query: Query, rules: tuple[Reranker, ...], items: int) -> Joined | None:
    """All that a narrow filter allows, or else what the rules favour. None if a rule needs the whole catalogue."""
    filters, users = query.filters, query.users
    favoured = [each for each in (rule.list_favoured() for rule in rules) if each is not None]
    if len(favoured) < len(rules):
        return None
    first_pairs = np.arange(users)[:, None] * items
    if filters.seen == "only":  # a user's own items are always candidates
        return Joined(NO_ITEMS, is_complete=True)
    if filters.allowed_pairs is not None:
        user, item = filters.allowed_pairs.nonzero()
        return Joined(user * np.int64(items) + item, is_complete=True)
    if filters.allowed is not None and np.count_nonzero(filters.allowed) <= MOST_JOINED:
        return Joined((first_pairs + filters.allowed.nonzero()[0]).ravel(), is_complete=True)
    if sum(map(len, favoured)) > MOST_JOINED:
        return None
    return Joined((first_pairs + np.concatenate([NO_ITEMS, *favoured])).ravel(), is_complete=False)


class BestCandidates:
    """Each user's best candidates by their [users, columns] `scores`, before the filters and rules."""

    def __init__(self, scores: Tensor, columns: Candidates) -> None:
        self._columns = columns
        self._user, self._depth, self._column = top_k(scores, TRUSTED_DEPTH)

    def estimate_totals(self, scores: Tensor) -> Array:
        """[users]: the logsumexp of the whole catalogue's scores."""
        weighted = scores.numpy() + self._columns.log_weights
        best = self._user, self._column
        weighted[best] = scores.numpy()[best]  # one of these is no sample of the others
        return logsumexp_rows(torch.from_numpy(weighted))

    def vouch_for(self, user: Array, column: Array, filtered: Tensor, joined: Array, k: int) -> Array:
        """[users]: whose list is unlikely to lack an item that the whole catalogue would give it.

        Such a list is full, and but for the `joined` pairs it is made of the best candidates. And down to its last
        item, next to none of those come from the edge of the search, beyond which there would be more.

        Args:
            user: Of each listed pair.
            column: Likewise.
            filtered: The scores after the filters.
            joined: The pairs that the request added.
            k: The length of a full list.
        """
        users, best = len(filtered), (self._user, self._column)
        depths = np.full(filtered.shape, TRUSTED_DEPTH + 1, np.int16)
        depths[best] = self._depth
        depths.reshape(-1)[self._columns.locate_pairs(joined)] = 0
        deepest = np.zeros(users, np.int16)
        np.maximum.at(deepest, user, depths[user, column])
        is_far = ~self._columns.is_near[best] & (self._depth <= deepest[self._user])
        return (
            (np.bincount(user, minlength=users) == k)
            & (np.bincount(self._user, filtered.numpy()[best] > -np.inf, users) >= k)
            & (deepest <= TRUSTED_DEPTH)
            & (np.bincount(self._user, is_far, users) <= MOST_FAR_SHARE * deepest)
        )


def narrow_query(query: Query, columns: Candidates) -> Query:
    events, filters = query.histories.events, query.filters
    histories = replace(query.histories, events=replace(events, item=columns.locate(events.item)))
    narrowed = Filters(
        seen=filters.seen,
        allowed=None if filters.allowed is None else columns.select(filters.allowed),
        allowed_pairs=_narrow_pairs(filters.allowed_pairs, columns),
        excluded_pairs=_narrow_pairs(filters.excluded_pairs, columns),
    )
    return Query(histories, narrowed, query.k)


def narrow_scorer(scorer: Scorer, columns: Candidates) -> Scorer:
    return scorer if scorer.likes is None else scorer._replace(likes=partial(_compute_likes, scorer, columns))


def _compute_likes(scorer: Scorer, columns: Candidates, user: Array, column: Array) -> Likes:
    assert scorer.likes is not None
    return scorer.likes(user, columns.to_items(column))


def _narrow_pairs(pairs: sparse.csr_array | None, columns: Candidates) -> sparse.csr_array | None:
    if pairs is None:
        return None
    return sparse.csr_array((pairs.data, columns.locate(pairs.indices), pairs.indptr), columns.log_weights.shape)
