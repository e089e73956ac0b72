"""The one path from a query to lists. Serving, evaluation, the baselines and the reports all call `rank`."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from nextlike.data.fields import Array
from nextlike.data.histories import Histories
from nextlike.ranking import filtering
from nextlike.ranking.rules.base import Reranker
from nextlike.ranking.scorer import Scorer
from nextlike.ranking.selection import logsumexp_rows, top_k
from nextlike.signals.query import NO_FILTERS, Filters, Query


@dataclass(frozen=True)
class Request:
    """How to make the lists."""

    k: int = 10
    filters: Filters = NO_FILTERS
    rules: tuple[Reranker, ...] = ()
    shortlist: int | None = None  # re-rank only so many items: the most popular that the filters allow
    pinned: Array | None = None  # bool [items]: they join the shortlist

    def for_users(self, users: Array) -> Self:
        """The request for some of its users, who are numbered from 0 again."""
        filters = self.filters.for_users(users)
        return self if filters is self.filters else replace(self, filters=filters)

    def for_baselines(self) -> Self:
        """The request with its constraints, and without the rules that tune the model's own scores."""
        return replace(self, rules=tuple(rule for rule in self.rules if rule.applies_to_baselines))


DEFAULT_REQUEST = Request()


class Ranked(NamedTuple):
    """An entry for each listed item, sorted by user and rank."""

    user: Array
    rank: Array
    item: Array
    score: Array


def rank(
    scorer: Scorer, histories: Histories, request: Request, *, normalise: bool = False, held_out: Array | None = None
) -> Ranked:
    """Retrieve, filter, score, re-rank and take the top k, for a few users.

    Retrieval is exact: the candidates are all the items that can be recommended. One matrix product scores them
    sooner than a subset could be gathered, so the filters are applied as masks on those scores.

    Args:
        scorer: The model or baseline.
        histories: The users.
        request: k, the filters and the re-ranking rules.
        normalise: Whether to return the scores as log probabilities. Of the request, only `seen` changes those.
        held_out: In evaluation, the pairs that count as hits, as user * items + item. They lose every tie.
    """
    query = Query(histories, request.filters, request.k)
    scores = scorer.score(query)

    seen = filtering.resolve_seen(query.filters.seen, repeats=scorer.repeats)
    scores = filtering.mask_seen(scores, histories.events, seen)
    totals = logsumexp_rows(scores) if normalise else np.zeros(query.users, np.float32)
    scores = filtering.apply_filters(scores, query.filters)
    if request.shortlist:
        scores = filtering.keep_most_popular(scores, scorer.item_counts, request.shortlist, request.pinned)

    sort_keys = torch.from_numpy(scores.numpy().copy()) if request.rules else scores
    for rule in request.rules:
        _lose_ties(sort_keys, held_out)  # a rule may choose between equals too
        sort_keys = rule.rerank(sort_keys, query, scorer)
    _lose_ties(sort_keys, held_out)

    user, item_rank, item = top_k(sort_keys, request.k)
    return Ranked(user, item_rank, item, scores.numpy()[user, item] - totals[user])


def _lose_ties(sort_keys: Tensor, pairs: Array | None) -> None:
    """Lower the keys of these pairs by the least possible step."""
    if pairs is not None:
        keys = sort_keys.numpy()
        keys.put(pairs, np.nextafter(keys.take(pairs), -np.inf))
