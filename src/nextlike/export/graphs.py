"""What `Ranker` does for one request, as modules that can be traced. They join the twins of its stages."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from nextlike.data.batch import Candidates, Tokens
from nextlike.data.combinations_twin import CombinationCountsTwin
from nextlike.data.events import UNKNOWN
from nextlike.data.fields import Array, Fields
from nextlike.data.histories import Histories
from nextlike.data.tensor_events import TensorEvents, positions
from nextlike.data.timeline import build_row_candidates
from nextlike.data.timeline_twin import TimelineTwin
from nextlike.export.history_reader import HistoryReader
from nextlike.export.inputs import Given, pad_front
from nextlike.ingest.schema import Schema
from nextlike.models.base import LIKE, NEXT, State
from nextlike.ranking.filtering import mask_seen_twin
from nextlike.ranking.like_stack_twin import LikeStackTwin
from nextlike.ranking.ranker import MAX_LOGIT, Ranker
from nextlike.ranking.rules.rank_by import CANDIDATES_PER_PLACE, DISLIKE_PENALTY, FEWEST_CANDIDATES
from nextlike.ranking.scoring import ScoringTwin
from nextlike.ranking.second_stage import SecondStage, SecondStageTwin
from nextlike.ranking.selection import log_softmax_twin, top_k_twin
from nextlike.ranking.visitors import VisitorsTwin

# Every output in order: the tasks that a model must have for it, and what it means.
OUTPUTS = {
    "scores": ({NEXT}, "log P(next) of every item, by code; minus infinity for one that is not to be listed."),
    "top_items": ({NEXT}, "The codes of the k best items, in the model's default order; fewer if fewer can be listed."),
    "top_scores": ({NEXT}, "Their log P(next)."),
    "top_likes": ({NEXT, LIKE}, "Their calibrated P(like)."),
    "likes": ({LIKE}, "The calibrated P(like) of each row."),
}


class Graph(nn.Module):
    """`outputs` has the names of what `forward` returns, in order, and their meanings."""

    def __init__(self, ranker: Ranker) -> None:
        super().__init__()
        self.model, self.calibration = ranker.model, ranker.calibration
        self.vectors = nn.Buffer(ranker.vectors.clone())
        self.outputs = {name: meaning for name, (tasks, meaning) in OUTPUTS.items() if tasks <= self.model.learns}

    def predict_likes(self, state: State | None, candidates: Candidates, stacked: Tensor | float = 0.0) -> Tensor:
        """`stacked` is what the like's stack adds to each logit."""
        slope, intercept = self.calibration
        logits = self.model.like(state, candidates, self.vectors) * slope + intercept + stacked
        return logits.clamp(-MAX_LOGIT, MAX_LOGIT).sigmoid()


class RowGraph(Graph):
    """For a model that reads no history. Users' and items' features are in the graph."""

    def __init__(self, ranker: Ranker, users: Histories) -> None:
        super().__init__(ranker)
        user = np.arange(len(users))
        combinations = ranker.statistics.combinations
        self.combinations = None if combinations is None else CombinationCountsTwin(combinations)
        statistics = replace(ranker.statistics, combinations=None)  # they are looked up for each row, not each user
        every_user = build_row_candidates(users, statistics, user, np.zeros_like(user), Fields.blank(len(user)))
        self.rows = nn.Buffer(every_user.user)  # after a `forget`, a user's row is not their code
        self.user_tokens = nn.Buffer(every_user.user_fields.tokens)
        self.user_weights = nn.Buffer(every_user.user_fields.weights)
        self.activity = nn.Buffer(every_user.aging[:, 0].clone())
        self.popularity = nn.Buffer(torch.tensor(ranker.statistics.popularity))

    def forward(self, given: Given) -> tuple[Tensor, ...]:
        given = {name: pad_front(values) for name, values in given.items()}
        rows = next(iter(given.values())).shape[0]
        zeros = torch.zeros(rows, dtype=torch.int64)
        user = given.get("users", zeros).clamp(min=UNKNOWN)
        item = given.get("candidates", zeros).clamp(min=UNKNOWN)
        candidates = Candidates(
            slot=zeros,
            item=item,
            vector=item,
            user=self.rows.index_select(0, user),
            user_fields=Tokens(self.user_tokens.index_select(0, user), self.user_weights.index_select(0, user)),
            context=_read_context(given, item),
            statistics=zeros,
            aging=torch.stack([self.activity.index_select(0, user), self.popularity.index_select(0, item)], dim=1),
        )
        if self.combinations is not None:
            candidates = candidates._replace(statistics=self.combinations(candidates))
        return (self.predict_likes(None, candidates)[1:],)  # less the padding


class HistoryGraph(Graph):
    """For a model that reads one user's history."""

    def __init__(self, ranker: Ranker, schema: Schema, visitor: Histories, allowed: Array | None) -> None:
        """`visitor` is one user with no events. `allowed` masks the items that the model's rules let a list hold."""
        super().__init__(ranker)
        self.reader = HistoryReader(schema)
        self.timeline = TimelineTwin(ranker.statistics, visitor, window=ranker.window, ordered=self.model.sizes.ordered)
        self.seen = ranker.default_seen
        self.blocked = None if allowed is None else nn.Buffer(torch.from_numpy(~allowed))
        self.stack = None if ranker.like_stack is None else LikeStackTwin(ranker.like_stack, ranker.statistics)
        if NEXT in self.model.learns:
            self.scoring = ScoringTwin(self.model, self.vectors, ranker.recommendable, ranker.signals, ranker.blend)
        self.second_stage = None
        if ranker.signals and ranker.blend and ranker.has_learned_ranker:
            item_counts = ranker.statistics.item_counts
            stage = SecondStage(self.model, self.vectors, item_counts, ranker.signals, ranker.blend)
            self.second_stage = SecondStageTwin(stage)
        self.visitors = None if ranker.buyers is None else VisitorsTwin(ranker.buyers)

    def forward(self, given: Given) -> tuple[Tensor, ...]:
        events = self.reader(given)
        user_fields = self._read_user_fields(given)
        last_step = self.timeline(events, user_fields)
        state = self.model.encode(last_step.history, self.vectors)

        outputs = {}
        best_items = torch.zeros(1, dtype=torch.int64)  # never empty, even for a model that makes no lists
        if NEXT in self.model.learns:
            scores = outputs["scores"] = self._score(events, state, user_fields)
            count = given["k"]
            if self.model.orders_by_like:
                count = (CANDIDATES_PER_PLACE * count).clamp(min=FEWEST_CANDIDATES)
            best_items, listed = top_k_twin(scores, count)
        if LIKE in self.model.learns:
            # One pass of the head serves the list, with its context blank, and then the candidates.
            candidates = given["candidates"].clamp(min=UNKNOWN)
            context = _prepend_blank_rows(_read_context(given, candidates), best_items)
            items = torch.cat([best_items, candidates])
            stacked = dislike = torch.zeros_like(items, dtype=torch.float32)
            if self.stack is not None:
                stacked, dislike = self.stack(events, items)
            likes = self.predict_likes(state, self.timeline.candidates(last_step, items, context), stacked)
            outputs["likes"] = likes[positions(candidates) + best_items.shape[0]]
        if self.model.orders_by_like:
            change = likes.log() - DISLIKE_PENALTY * dislike.square()
            listed = _order_best(scores[best_items] + change[positions(best_items)], given["k"])
        if NEXT in self.model.learns:
            outputs |= {"top_items": best_items[listed], "top_scores": scores[best_items[listed]]}
            if LIKE in self.model.learns:
                outputs["top_likes"] = likes[listed]
        return tuple(outputs[name] for name in self.outputs)

    def _read_user_fields(self, given: Given) -> Tokens:
        if "user_tokens" in given:
            return Tokens(given["user_tokens"], given["user_weights"])
        shape = (1, sum(self.model.sizes.user_fields.slots))
        return Tokens(torch.zeros(shape, dtype=torch.int32), torch.zeros(shape))

    def _score(self, events: TensorEvents, state: State, user_fields: Tokens) -> Tensor:
        user_vector = self.model.query(state)[0].index_select(0, state.history.length - 1)
        scores, features = self.scoring(user_vector, events)
        if self.second_stage is not None:
            scores = self.second_stage(scores, features, events)
        if self.visitors is not None:
            scores = self.visitors(scores, events, user_fields.weights)
        scores = log_softmax_twin(mask_seen_twin(scores, events, self.seen))
        return scores if self.blocked is None else scores.masked_fill(self.blocked, -math.inf)


def _order_best(sort_keys: Tensor, k: Tensor) -> Tensor:
    """The positions of the k best keys that are not masked, best first."""
    order = sort_keys.argsort(descending=True)
    is_listed = (sort_keys[order] > -math.inf) & (positions(order) < k)
    return order[is_listed.nonzero()[:, 0]]


def _read_context(given: Given, items: Tensor) -> Tokens:
    """A row for each of the `items`, with no columns if the model has no context."""
    if "context_tokens" in given:
        return Tokens(given["context_tokens"], given["context_weights"])
    return Tokens(torch.zeros(items.shape[0], 0, dtype=torch.int32), torch.zeros(items.shape[0], 0))


def _prepend_blank_rows(context: Tokens, items: Tensor) -> Tokens:
    """One for each of the `items`."""
    return Tokens._make(torch.cat([part.new_zeros(items.shape[0], part.shape[1]), part]) for part in context)
