"""The second stage: take each user's best items by the blend, describe them, and re-score them."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from nextlike.data.fields import Array, Fields
from nextlike.data.tensor_events import TensorEvents
from nextlike.models.base import Model
from nextlike.ranking.blend import Blend
from nextlike.ranking.filtering import mask_seen_twin, resolve_seen
from nextlike.ranking.learned import CANDIDATES, CandidateFeatures, LearnedRanker, normalise_candidates
from nextlike.ranking.scoring import CatalogueScoring, Retrieved, list_retrieved_features
from nextlike.ranking.selection import top_k
from nextlike.signals import Signals
from nextlike.signals.describing import ItemTables, Profiles
from nextlike.signals.query import Query


class Shortlist(NamedTuple):
    """Each user's candidates, best first. The unknown item, which is never listed, fills the empty places."""

    items: Tensor  # [users, candidates]
    log_probability: Tensor  # [users, candidates]: by the blend, among the candidates
    features: Tensor  # [users, candidates, features]


class SecondStage(nn.Module):
    """The candidates do not depend on a request's filters or its k, so neither does an item's score."""

    def __init__(self, model: Model, vectors: Tensor, item_counts: Array, signals: Signals, blend: Blend) -> None:
        super().__init__()
        sizes = model.sizes
        self.ordered = sizes.ordered
        self.seen = resolve_seen("auto", repeats=sizes.repeats)
        self.size = min(CANDIDATES, sizes.items)
        fields = Fields(model.item_tokens.cpu().numpy(), model.item_weights.cpu().numpy(), sizes.item_fields)
        items = ItemTables(fields, vectors.cpu(), torch.from_numpy(item_counts).float(), sizes.ordered)
        self.features = CandidateFeatures(list_retrieved_features(blend, repeats=sizes.repeats), signals, items)
        self.ranker = None if blend.ranker is None else LearnedRanker(blend.ranker, self.features.names)

    def make_shortlist(
        self, scoring: CatalogueScoring, retrieved: Retrieved, scores: Tensor, query: Query
    ) -> Shortlist:
        """`scores` are the blend's, of what was `retrieved`."""
        events, all_scores = query.histories.events, scores.numpy()
        own = np.nonzero(events.seen)[0] if self.seen == "exclude" else slice(0)
        own_pairs = events.user[own], events.item[own]
        own_scores = all_scores[own_pairs]
        all_scores[own_pairs] = -np.inf
        user, rank, item = top_k(scores, self.size)
        all_scores[own_pairs] = own_scores  # a request may still ask for them

        items = np.zeros((query.users, self.size), np.int64)
        items[user, rank - 1] = item
        pairs = (items + np.arange(query.users)[:, None] * scores.shape[1]).ravel()
        log_probability = normalise_candidates(torch.from_numpy(all_scores.take(pairs).reshape(items.shape)))
        known = scoring.all_features(retrieved, pairs).T.unflatten(0, items.shape)
        profiles = Profiles.of_query(query, ordered=self.ordered)
        candidates = torch.from_numpy(items)
        return Shortlist(
            candidates, log_probability, self.features.forward(profiles, candidates, log_probability, known)
        )

    def rescore(self, scores: Tensor, shortlist: Shortlist) -> Tensor:
        """Add the ranker's changes to [users, items], in place."""
        assert self.ranker is not None
        return scores.scatter_add_(
            1, shortlist.items, self.ranker.forward(shortlist.features, shortlist.log_probability)
        )

    def forward(self, scores: Tensor, known: Tensor, events: TensorEvents) -> Tensor:
        """Both steps for one user, in operations that can be exported to ONNX. It takes what `ScoringTwin` gives."""
        assert self.ranker is not None
        best_scores, items = mask_seen_twin(scores, events, self.seen).topk(self.size)
        items = items * (best_scores > -math.inf)
        log_probability = normalise_candidates(best_scores[None])
        profiles = Profiles.of_tensors(events, ordered=self.ordered)
        features = self.features(profiles, items[None], log_probability, known.index_select(1, items).T[None])
        return scores.index_add(0, items, self.ranker(features, log_probability)[0])
