"""What `Ranker` does for one request, as modules that can be traced."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from nextlike.data.batch import Candidates, Tokens
from nextlike.data.events import UNKNOWN, Kind
from nextlike.data.fields import Fields
from nextlike.data.histories import Histories
from nextlike.data.timeline import plain_candidates
from nextlike.export.events import Past, PastReader, places
from nextlike.export.inputs import Given, padded
from nextlike.export.memory import TensorMemory
from nextlike.export.timeline import TensorTimeline
from nextlike.ingest.schema import Schema
from nextlike.models.base import LIKE, NEXT, State
from nextlike.ranking.ranker import Ranker


class Graph(nn.Module):
    outputs: dict[str, str]  # their names in order, and what each means

    def __init__(self, ranker: Ranker) -> None:
        super().__init__()
        self.model, self.calibration = ranker.model, ranker.calibration
        self.vectors = nn.Buffer(ranker.vectors.clone())
        self.outputs = {"likes": "The calibrated P(like) of each row."} if LIKE in self.model.learns else {}

    def likes(self, state: State | None, candidates: Candidates) -> Tensor:
        slope, intercept = self.calibration
        return (self.model.like(state, candidates, self.vectors) * slope + intercept).clamp(-15.0, 15.0).sigmoid()


class RowGraph(Graph):
    """For a model that reads no history. Users' and items' features are in the graph."""

    def __init__(self, ranker: Ranker, users: Histories) -> None:
        super().__init__(ranker)
        user = np.arange(len(users))
        every = plain_candidates(users, ranker.statistics, user, np.zeros_like(user), Fields.blank(len(user)))
        self.rows = nn.Buffer(every.user)  # after a `forget`, a user's row is not their code
        self.user_tokens = nn.Buffer(every.user_fields.tokens)
        self.user_weights = nn.Buffer(every.user_fields.weights)
        self.activity = nn.Buffer(every.aging[:, 0].clone())
        self.popularity = nn.Buffer(torch.tensor(ranker.statistics.popularity))

    def forward(self, given: Given) -> tuple[Tensor, ...]:
        given = {name: padded(values) for name, values in given.items()}
        unknown = torch.zeros(next(iter(given.values())).shape[0], dtype=torch.int64)
        user, item = (given.get(name, unknown).clamp(min=UNKNOWN) for name in ("users", "candidates"))
        candidates = Candidates(
            slot=unknown,
            item=item,
            vector=item,
            user=self.rows.index_select(0, user),
            user_fields=Tokens(self.user_tokens.index_select(0, user), self.user_weights.index_select(0, user)),
            context=_tokens(given, "context", item),
            statistics=unknown,
            aging=torch.stack([self.activity.index_select(0, user), self.popularity.index_select(0, item)], dim=1),
        )
        return (self.likes(None, candidates)[1:],)


class HistoryGraph(Graph):
    def __init__(self, ranker: Ranker, schema: Schema, visitor: Histories) -> None:
        super().__init__(ranker)
        self.reader, self.timeline = PastReader(schema), TensorTimeline(ranker, visitor)
        if NEXT not in self.model.learns:
            return
        keys, bias = item_keys(ranker)
        self.keys, self.bias = nn.Buffer(keys.T.contiguous()), nn.Buffer(bias)
        self.recommendable = nn.Buffer(torch.tensor(ranker.recommendable))
        self.memory = TensorMemory(ranker.memory, repeats=self.model.sizes.repeats) if ranker.memory else None
        self.blend, self.masks_seen = ranker.blend, ranker.seen_policy() == "exclude"
        listed = {
            "scores": "log P(next) of every item, by code; minus infinity for one that is not to be listed.",
            "top_items": "The codes of the k best items, best first; fewer if fewer can be listed.",
            "top_scores": "Their log P(next).",
        }
        self.outputs = listed | ({"top_likes": "Their calibrated P(like)."} if self.outputs else {}) | self.outputs

    def forward(self, given: Given) -> tuple[Tensor, ...]:
        past, learns = self.reader(given), self.model.learns
        future = self.timeline(past, self._user_fields(given))
        state = self.model.encode(future.history, self.vectors)
        answers, top = {}, torch.zeros(1, dtype=torch.int64)
        if NEXT in learns:
            scores = self._scores(past, state)
            k = given["k"].clamp(1, len(scores)).item()
            torch._check(k >= 1)
            torch._check(k <= len(scores))
            best, top = scores.topk(k)  # type: ignore[arg-type]
            listed = ((best > -math.inf) & (given["k"] > 0)).nonzero()[:, 0]
            answers = {"scores": scores, "top_items": top[listed], "top_scores": best[listed]}
        if LIKE in learns:
            # One pass of the head judges the list, with its context blank, and then the candidates.
            asked = given["candidates"].clamp(min=UNKNOWN)
            parts = _tokens(given, "context", asked)
            context = Tokens(*(torch.cat([part.new_zeros(top.shape[0], part.shape[1]), part]) for part in parts))
            likes = self.likes(state, self.timeline.candidates(future, torch.cat([top, asked]), context))
            answers["likes"] = likes[places(asked) + top.shape[0]]
            if NEXT in learns:
                answers["top_likes"] = likes[listed]
        return tuple(answers[name] for name in self.outputs)

    def _user_fields(self, given: Given) -> Tokens:
        if "user_tokens" in given:
            return Tokens(given["user_tokens"], given["user_weights"])
        shape = (1, sum(self.model.sizes.user_fields.slots))
        return Tokens(torch.zeros(shape, dtype=torch.int32), torch.zeros(shape))

    def _scores(self, past: Past, state: State) -> Tensor:
        query = self.model.query(state)[0].index_select(0, state.history.length - 1)
        scores = torch.addmm(self.bias, query, self.keys)[0]
        if self.memory is not None and self.blend is not None:
            scores = self.blend(self.memory(past, scores, self.recommendable))
        masked = ~self.recommendable
        if self.masks_seen:
            seen = ((past.kind <= int(Kind.FOLLOW_UP)) | (past.kind == int(Kind.UNDONE))).float()
            masked = masked | (torch.zeros_like(self.bias).index_add(0, past.item, seen) > 0)
        return (scores - scores.masked_fill(masked, -math.inf).logsumexp(0)).masked_fill(masked, -math.inf)


@torch.no_grad()
def item_keys(ranker: Ranker) -> tuple[Tensor, Tensor]:
    return ranker.model.keys(torch.arange(len(ranker.vectors)), ranker.vectors.clone())


def _tokens(given: Given, group: str, rows: Tensor) -> Tokens:
    if f"{group}_tokens" in given:
        return Tokens(given[f"{group}_tokens"], given[f"{group}_weights"])
    return Tokens(torch.zeros(rows.shape[0], 0, dtype=torch.int32), torch.zeros(rows.shape[0], 0))
