"""The one path from a query to lists. Serving, evaluation, the baselines and the reports all call `rank`."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from nextlike.data.fields import Array
from nextlike.data.histories import Histories
from nextlike.ranking import filtering
from nextlike.ranking.narrowing import TRUSTED_DEPTH, BestCandidates, find_joined, narrow_query, narrow_scorer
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

    Without an index, the candidates are all the items that can be recommended. One matrix product scores them sooner
    than a subset could be gathered, so the filters are applied as masks on those scores. With an index, that is done
    only for a user whose list cannot be made from the best of their candidates.

    Args:
        scorer: The model or baseline.
        histories: The users.
        request: k, the filters and the re-ranking rules.
        normalise: Whether to return the scores as log probabilities. Of the request, only `seen` changes those.
        held_out: In evaluation, the pairs that count as hits, as user * items + item. They lose every tie.
    """
    query = Query(histories, request.filters, request.k)
    found = _rank_candidates(scorer, query, request, normalise=normalise, held_out=held_out)
    if found is not None and found.is_trusted.all():
        return found.ranked

    scores = _mask_seen(scorer.score(query), scorer, query)
    totals = logsumexp_rows(scores) if normalise else np.zeros(query.users, np.float32)
    scores = filtering.apply_filters(scores, query.filters)
    if request.shortlist:
        scores = filtering.keep_most_popular(scores, scorer.item_counts, request.shortlist, request.pinned)
    exact = _make_lists(scores, totals, scorer, query, request.rules, held_out)
    return exact if found is None else _choose_lists(found, exact)


class _CandidateLists(NamedTuple):
    ranked: Ranked
    is_trusted: Array  # [users]


def _rank_candidates(
    scorer: Scorer, query: Query, request: Request, *, normalise: bool, held_out: Array | None
) -> _CandidateLists | None:
    """The same steps on the candidates' columns. None if the scorer has no index, or it is of no use here."""
    if scorer.score_candidates is None:
        return None
    items = len(scorer.item_counts)
    joined = find_joined(query, request.rules, items)
    if joined is None or (query.k > TRUSTED_DEPTH // 2 and not joined.is_complete):
        return None
    scored = scorer.score_candidates(query, joined.pairs)
    if scored is None:
        return None
    columns, scores = scored
    query, scorer = narrow_query(query, columns), narrow_scorer(scorer, columns)
    rules = tuple(rule.for_columns(columns) for rule in request.rules)
    if held_out is not None:
        held_out = held_out // items * len(columns.items) + columns.locate(held_out % items)

    is_served = scores.numpy().max(1) > -np.inf
    scores = _mask_seen(scores, scorer, query)
    best = BestCandidates(scores, columns)
    totals = best.estimate_totals(scores) if normalise else np.zeros(query.users, np.float32)
    scores = filtering.apply_filters(scores, query.filters)
    ranked = _make_lists(scores, totals, scorer, query, rules, held_out)
    if not joined.is_complete:
        is_served &= best.vouch_for(ranked.user, ranked.item, scores, joined.pairs, query.k)
    return _CandidateLists(ranked._replace(item=columns.to_items(ranked.item)), is_served)


def _choose_lists(found: _CandidateLists, exact: Ranked) -> Ranked:
    """Each user's list of candidates if it is trusted, and else their exact one."""
    both = Ranked._make(np.concatenate(pair) for pair in zip(found.ranked, exact, strict=True))
    chosen = np.flatnonzero(np.append(found.is_trusted[found.ranked.user], ~found.is_trusted[exact.user]))
    chosen = chosen[both.user[chosen].argsort(kind="stable")]
    return Ranked._make(column[chosen] for column in both)


def _mask_seen(scores: Tensor, scorer: Scorer, query: Query) -> Tensor:
    seen = filtering.resolve_seen(query.filters.seen, repeats=scorer.repeats)
    return filtering.mask_seen(scores, query.histories.events, seen)


def _make_lists(
    scores: Tensor, totals: Array, scorer: Scorer, query: Query, rules: tuple[Reranker, ...], held_out: Array | None
) -> Ranked:
    """Re-rank the filtered scores and take the top k. Each user's total is subtracted from their scores."""
    sort_keys = torch.from_numpy(scores.numpy().copy()) if rules else scores
    for rule in rules:
        _lose_ties(sort_keys, held_out)  # a rule may choose between equals too
        sort_keys = rule.rerank(sort_keys, query, scorer)
    _lose_ties(sort_keys, held_out)

    user, item_rank, item = top_k(sort_keys, query.k)
    return Ranked(user, item_rank, item, scores.numpy()[user, item] - totals[user])


def _lose_ties(sort_keys: Tensor, pairs: Array | None) -> None:
    """Lower the keys of these pairs by the least possible step."""
    if pairs is not None:
        keys = sort_keys.numpy()
        keys.put(pairs, np.nextafter(keys.take(pairs), -np.inf))
