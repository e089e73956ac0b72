"""A request among candidates: their columns stand for the item codes, so the filters and rules work as ever."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nextlike.data.fields import Array
from nextlike.ranking.columns import Candidates
from nextlike.ranking.rules.base import NO_ITEMS, Reranker
from nextlike.ranking.scorer import Likes, Scorer
from nextlike.signals.query import Filters, Query

MOST_JOINED = 20_000  # items that a request adds to a user's candidates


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
