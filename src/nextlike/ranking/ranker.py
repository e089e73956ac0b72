"""A trained network with its signals and calibration: all that answers a question, in codes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from nextlike.data.events import spans
from nextlike.data.fields import Array, Fields
from nextlike.data.histories import Histories
from nextlike.data.statistics import Statistics
from nextlike.data.time_counts import TimeCounts
from nextlike.models.base import LIKE, NEXT, Model
from nextlike.ranking.blend import Blend, lists_repeats
from nextlike.ranking.carts import CartModel, CartScoring
from nextlike.ranking.chunking import map_chunks
from nextlike.ranking.columns import Candidates
from nextlike.ranking.filtering import resolve_seen
from nextlike.ranking.index import IndexSearch, build_clusters, update_clusters
from nextlike.ranking.like_cache import LikeCache
from nextlike.ranking.like_stack import HistorySummary, LikeStack
from nextlike.ranking.network import EncodedUsers, Network
from nextlike.ranking.pipeline import Request, rank
from nextlike.ranking.rules.rank_by import RankByProduct
from nextlike.ranking.scorer import Likes, Scorer
from nextlike.ranking.scoring import CatalogueScoring, Retrieved
from nextlike.ranking.second_stage import SecondStage, Shortlist
from nextlike.ranking.stopped import find_stopped
from nextlike.ranking.visitors import find_indexed_requests, find_usual_requests, score_visitors
from nextlike.signals import Signals
from nextlike.signals.buyers import Buyers
from nextlike.signals.query import Query
from nextlike.signals.trend import Trend

R = TypeVar("R")

CANDIDATES_AT_ONCE = 8192
MAX_LOGIT = 15.0  # in float32, a larger one is a probability of exactly 1


class Lists(NamedTuple):
    """An entry for each listed item, sorted by user and rank."""

    user: Array
    rank: Array
    item: Array
    score: Array
    like: Array

    @classmethod
    def concatenate(cls, chunks: list[Self]) -> Self:
        if not chunks:
            codes, numbers = np.zeros(0, np.int64), np.zeros(0, np.float32)
            return cls(user=codes, rank=codes, item=codes, score=numbers, like=numbers)
        if len(chunks) == 1 and not chunks[0].user.any():
            return chunks[0]
        joined = cls._make(np.concatenate(column) for column in zip(*chunks, strict=True))
        order = np.argsort(joined.user, kind="stable")
        return cls._make(column[order] for column in joined)


@dataclass(frozen=True)
class Ranker:
    """It caches the item vectors, so make a new one after the model has trained.

    Several methods take `user_states`: what the method of that name gave for the same `histories`. The encoder is then
    skipped.
    """

    model: Model
    statistics: Statistics
    signals: Signals | None = None
    blend: Blend | None = None  # None ranks by the network alone
    calibration: tuple[float, float] = (1.0, 0.0)  # slope and intercept of the head's like logit
    like_stack: LikeStack | None = None  # adds to that logit
    carts: CartModel | None = None
    clusters: Array | None = None  # [items]: the index of a large catalogue

    @cached_property
    def vectors(self) -> Tensor:
        """[items, width]: the item vectors."""
        with torch.inference_mode():
            items = torch.arange(self.model.sizes.items, device=self.model.device)
            first = self.model.item_vectors(items[:1])
            vectors = first.new_empty(len(items), *first.shape[1:])
            for block, rows in zip(items.split(CANDIDATES_AT_ONCE), vectors.split(CANDIDATES_AT_ONCE), strict=True):
                rows.copy_(self.model.item_vectors(block))
            return vectors

    def with_index(self, earlier: "Ranker | None" = None) -> Self:
        """The ranker with an index, if its catalogue calls for one. That of an `earlier` version of it saves time."""
        fewest_items = getattr(self.model.settings, "index_from", 0)
        if NEXT not in self.model.learns or not 0 < fewest_items <= self.model.sizes.items:
            return self
        if earlier is None or earlier.clusters is None:
            clusters = build_clusters(self.vectors.cpu())
        else:
            clusters = update_clusters(earlier.clusters, earlier.vectors.cpu(), self.vectors.cpu())
        indexed = replace(self, clusters=clusters)
        vars(indexed)["vectors"] = self.vectors  # or it would compute its own
        return indexed

    @cached_property
    def direction_search(self) -> IndexSearch:
        """Finds items by the cosines of their vectors."""
        assert self.clusters is not None
        alike = np.where(self.recommendable, np.float32(0), -np.inf)
        return IndexSearch(self.clusters, self.vectors.cpu().numpy(), alike, 1 / self.vector_lengths.cpu().numpy())

    @cached_property
    def vector_lengths(self) -> Tensor:
        """[items], never 0."""
        return self.vectors.norm(dim=1).clamp(min=1e-12)

    @cached_property
    def recommendable(self) -> Array:
        """Which items a list may hold: the known ones that are not charges."""
        return self.known & self.statistics.is_goods

    @cached_property
    def known(self) -> Array:
        """Which items have events or features."""
        return (self.statistics.item_counts > 0) | self.model.item_weights.any(1).cpu().numpy()

    @property
    def time_counts(self) -> TimeCounts | None:
        """None for a log without dates, a model without signals, and one of format 1."""
        trend = (self.signals or {}).get(Trend.name)
        return trend.counts if isinstance(trend, Trend) else None

    @cached_property
    def stopped(self) -> Array:
        """Which items had stopped selling long before the newest event."""
        return find_stopped(self.time_counts, self.model.sizes.items)

    @cached_property
    def scoring(self) -> CatalogueScoring:
        with torch.inference_mode():
            return CatalogueScoring(
                self.model, self.vectors, self.recommendable, self.signals, self.blend, self.clusters
            )

    @cached_property
    def second_stage(self) -> SecondStage:
        assert self.signals is not None and self.blend is not None
        with torch.inference_mode():
            return SecondStage(self.model, self.vectors, self.statistics.item_counts, self.signals, self.blend)

    @cached_property
    def cart_scoring(self) -> CartScoring:
        assert self.carts is not None
        model = self.model
        fields = Fields(model.item_tokens.cpu().numpy(), model.item_weights.cpu().numpy(), model.sizes.item_fields)
        return CartScoring(self.carts, self.signals or {}, fields, self.recommendable)

    @cached_property
    def for_new_items(self) -> "Ranker":
        """The same network under the blend of new items, which the model must have."""
        assert self.blend is not None
        ranker = replace(self, blend=self.blend.for_new_items)
        vars(ranker)["vectors"] = self.vectors  # or it would compute and keep its own
        return ranker

    @cached_property
    def buyers(self) -> Buyers | None:
        signal = (self.signals or {}).get(Buyers.name)
        return signal if isinstance(signal, Buyers) else None

    @property
    def repeats(self) -> bool:
        """Whether it scores the user's own items as repeats."""
        return lists_repeats(self.blend, repeats=self.model.sizes.repeats)

    @property
    def has_learned_ranker(self) -> bool:
        return self.blend is not None and self.blend.ranker is not None

    @cached_property
    def _network(self) -> Network:
        return Network(self.model, self.vectors, self.statistics)

    @property
    def window(self) -> int:
        return self.model.settings.window if self.model.reads_history else 1

    @property
    def default_seen(self) -> str:
        """Whether lists "include" or "exclude" the user's own items by default."""
        return resolve_seen("auto", repeats=self.repeats)

    @property
    def default_request(self) -> Request:
        """How lists are made if no option is given."""
        return Request(rules=(RankByProduct(),) if self.model.orders_by_like else ())

    def lists(
        self, histories: Histories, request: Request, users: Array | None = None, user_states: Array | None = None
    ) -> Lists:
        """The top k for these rows of `histories`, or for all. The request and the lists number the users from 0."""
        chunks = self.map_encoded(partial(self._list_chunk, request), histories, users, user_states, scored=True)
        return Lists.concatenate(chunks)

    def _list_chunk(self, request: Request, users: Array, encoded: EncodedUsers) -> Lists:
        learns = self.model.learns
        scorer = self.make_scorer(encoded)
        ranked = rank(scorer, encoded.histories, request.for_users(users), normalise=NEXT in learns)
        if scorer.likes is not None:
            like = expit(scorer.likes(ranked.user, ranked.item).logit)
        else:
            like = np.full(len(ranked.item), np.nan)
        score = ranked.score if NEXT in learns else np.log(like)
        return Lists(users[ranked.user], ranked.rank, ranked.item, score, like)

    def make_scorer(self, encoded: EncodedUsers) -> Scorer:
        """The model as `pipeline.rank` takes it, for these users. Use it in inference mode, as `map_encoded` does."""
        likes = None
        if LIKE in self.model.learns:
            likes = LikeCache(partial(self._compute_likes, encoded, self._summarise(encoded)))
        return Scorer(
            score=partial(self.score, encoded),
            item_counts=self.statistics.item_counts,
            repeats=self.model.sizes.repeats,
            likes=likes,
            score_candidates=None if self.clusters is None else partial(self._score_candidates, encoded),
        )

    def score(self, encoded: EncodedUsers, query: Query | None = None) -> Tensor:
        """[users, items]: log P(next) up to a constant for each user; minus infinity for what cannot be recommended."""
        if NEXT not in self.model.learns:
            alike = torch.where(torch.from_numpy(self.recommendable), 0.0, -torch.inf)
            return alike.repeat(len(encoded.histories), 1)
        query = query or Query(encoded.histories)
        if query.filters.seen != "exclude" or self.blend is None or self.blend.for_new_items is None:
            return self._score_with_blend(encoded, query)
        is_usual = torch.from_numpy(find_usual_requests(query, self.buyers))
        if is_usual.all():
            return self._score_with_blend(encoded, query)
        scores = self.for_new_items._score_with_blend(encoded, query)
        if is_usual.any():
            scores[is_usual] = self._score_with_blend(encoded, query)[is_usual]
        return scores

    def _score_with_blend(self, encoded: EncodedUsers, query: Query) -> Tensor:
        scores = self._score_retrieved(self.retrieve(encoded, query), query)
        return scores if self.buyers is None else score_visitors(scores, query, self.buyers)

    def _score_candidates(self, encoded: EncodedUsers, query: Query, joined: Array) -> tuple[Candidates, Tensor] | None:
        """`Scorer.score_candidates`."""
        is_served = find_indexed_requests(query, self.time_counts)
        if not is_served.any():
            return None
        has_own_blend = query.filters.seen == "exclude" and self.blend and self.blend.for_new_items
        ranker = self.for_new_items if has_own_blend else self
        retrieved = ranker.scoring.retrieve_candidates(self._network.query(encoded), query, joined)
        scores = ranker._score_retrieved(retrieved, query)
        scores.numpy()[~is_served] = -np.inf
        assert isinstance(retrieved.columns, Candidates)
        return retrieved.columns, scores

    def _score_retrieved(self, retrieved: Retrieved, query: Query) -> Tensor:
        if self.has_learned_ranker:
            return self.second_stage.rescore(*self._shortlist_retrieved(retrieved, query))
        return self.scoring.score(retrieved)

    def make_shortlist(self, encoded: EncodedUsers) -> tuple[Tensor, Shortlist]:
        """The blend's scores of all items, and its best ones as the learned ranker sees them."""
        query = Query(encoded.histories)
        return self._shortlist_retrieved(self.retrieve(encoded, query), query)

    def _shortlist_retrieved(self, retrieved: Retrieved, query: Query) -> tuple[Tensor, Shortlist]:
        scores = self.scoring.score(retrieved, overwrite=False)
        return scores, self.second_stage.make_shortlist(self.scoring, retrieved, scores, query)

    def retrieve(self, encoded: EncodedUsers, query: Query | None = None) -> Retrieved:
        """What the network and the signals say of these users. The default query has their histories and no filter."""
        return self.scoring.retrieve(self._network.query(encoded), query or Query(encoded.histories))

    @torch.inference_mode()
    def like_logits(
        self, histories: Histories, user: Array, item: Array, context: Fields, user_states: Array | None = None
    ) -> Array:
        """The calibrated like logit of each pair of a row of `histories` and an item. The pairs are in any order."""
        if not self.model.reads_history:
            return self._compute_likes(EncodedUsers(histories), None, user, item, context).logit
        logits = np.empty(len(user), np.float32)
        order = np.argsort(user, kind="stable")
        distinct_users, starts = np.unique(user[order], return_index=True)
        stops = np.append(starts[1:], len(user))

        def fill_chunk(users: Array, encoded: EncodedUsers) -> None:
            positions, row = spans(starts[users], stops[users])
            pairs = order[positions]
            likes = self._compute_likes(encoded, self._summarise(encoded), row, item[pairs], context[pairs])
            logits[pairs] = likes.logit

        self.map_encoded(fill_chunk, histories, distinct_users, user_states)
        return logits

    def _summarise(self, encoded: EncodedUsers) -> HistorySummary | None:
        if self.like_stack is None:
            return None
        return HistorySummary(self.like_stack, self.statistics, encoded.histories.events)

    def _compute_likes(
        self,
        encoded: EncodedUsers,
        summary: HistorySummary | None,
        user: Array,
        item: Array,
        context: Fields | None = None,
    ) -> Likes:
        slope, intercept = self.calibration
        logits = np.empty(len(user), np.float32)
        dislike = np.zeros(len(user), np.float32)
        for start in range(0, len(user), CANDIDATES_AT_ONCE):
            part = slice(start, start + CANDIDATES_AT_ONCE)
            users, items = user[part], item[part]
            fields = Fields.blank(len(users), self.model.sizes.context) if context is None else context[part]
            logits[part] = self._network.like(encoded, users, items, fields) * slope + intercept
            if self.like_stack is not None and summary is not None:
                features, dislike[part] = summary.describe(users, items)
                logits[part] += self.like_stack.combine(features)
        return Likes(logits.clip(-MAX_LOGIT, MAX_LOGIT), dislike)

    @torch.inference_mode()
    def encode(self, histories: Histories) -> EncodedUsers:
        """Run the encoder on a few users' latest steps."""
        return self._network.encode(histories)

    def map_encoded(
        self,
        function: Callable[[Array, EncodedUsers], R],
        histories: Histories,
        users: Array | None = None,
        user_states: Array | None = None,
        *,
        scored: bool = False,
    ) -> list[R]:
        """Encode the users in chunks, and call `function(indices, encoded)` on each.

        Args:
            function: Gets the chunk's indices into `users`, and the chunk encoded.
            histories: Everyone's histories.
            users: The rows of `histories` to work on. None means all.
            user_states: The cached state of each row of `histories`.
            scored: Whether the function scores the whole catalogue, which calls for smaller chunks.
        """
        # Fill the caches now, or each thread would compute its own.
        items, _ = len(self.vectors), self._network
        if scored and NEXT in self.model.learns:
            _ = self.scoring, self.has_learned_ranker and self.second_stage, self.clusters is None or self.scoring.index

        def run_chunk(indices: Array, chunk: Histories) -> R:
            if user_states is None:
                return function(indices, self.encode(chunk))
            rows = indices if users is None else users[indices]
            return function(indices, self._network.unpack(chunk, user_states[rows]))

        window = self.window if user_states is None else 1
        indexed = scored and self.clusters is not None
        return map_chunks(run_chunk, histories, users, items=items if scored else 1, window=window, indexed=indexed)

    def user_vectors(self, histories: Histories, users: Array) -> Tensor:
        """[users, width]: the vectors whose products with the items' keys are the network's next-item logits."""
        return self._stack_rows(self._network.query, histories, users)

    @torch.inference_mode()
    def user_states(self, histories: Histories, users: int | None = None, most_bytes: float = np.inf) -> Array | None:
        """The cached state of every user, or of the first `users`. None if the model has none or they are too large."""
        rows = np.arange(users or len(histories))
        if most_bytes < np.inf:
            first = self._network.pack(self.encode(histories.select(np.zeros(1, np.int64))))
            if first is None or first.nbytes * len(rows) > most_bytes:
                return None
        states = self._stack_rows(self._network.pack, histories, rows)
        return None if states is None else states.numpy()

    def _stack_rows(self, make_rows: Callable[[EncodedUsers], Any], histories: Histories, users: Array) -> Any:
        """The tensor that `make_rows` gives for each of the `users`, in their order. None if it gives that."""
        chunks = self.map_encoded(lambda indices, encoded: (indices, make_rows(encoded)), histories, users)
        indices, rows = zip(*chunks, strict=True)
        return None if rows[0] is None else torch.cat(rows)[np.argsort(np.concatenate(indices))]
