"""The second stage: take each user's best items by the blend, describe them, and re-score them."""

import copy
import math
from typing import NamedTuple

import numpy as np
from torch import Tensor, nn

from nextlike.data.array_or_tensor import with_tensors
from nextlike.data.fields import Array, Fields
from nextlike.data.tensor_events import TensorEvents
from nextlike.models.base import Model
from nextlike.ranking.blend import Blend, lists_repeats
from nextlike.ranking.filtering import mask_seen_twin, resolve_seen
from nextlike.ranking.learned import CANDIDATES, CandidateFeatures, LearnedRanker, normalise_candidates
from nextlike.ranking.scoring import CatalogueScoring, Retrieved, list_retrieved_features
from nextlike.ranking.selection import top_k
from nextlike.signals import Signals
from nextlike.signals.describing import ItemTables, Profiles
from nextlike.signals.query import Query


class Shortlist(NamedTuple):
    """Each user's candidates, best first. The unknown item, which is never listed, fills the empty places."""

    items: Array  # [users, candidates]
    pairs: Array  # [users * candidates]: the same, each as user * columns + column
    log_probability: Array  # [users, candidates]: by the blend, among the candidates
    features: Array  # [users, candidates, features]


class SecondStage:
    """The candidates do not depend on a request's filters or its k, so neither does an item's score."""

    def __init__(self, model: Model, vectors: Tensor, item_counts: Array, signals: Signals, blend: Blend) -> None:
        sizes = model.sizes
        self.ordered = sizes.ordered
        repeats = lists_repeats(blend, repeats=sizes.repeats)
        self.seen = resolve_seen("auto", repeats=repeats)
        self.size = min(CANDIDATES, sizes.items)
        fields = Fields(model.item_tokens.cpu().numpy(), model.item_weights.cpu().numpy(), sizes.item_fields)
        items = ItemTables(fields, vectors.detach().cpu().numpy(), item_counts, sizes.ordered)
        self.features = CandidateFeatures(list_retrieved_features(blend, repeats=repeats), signals, items)
        self.ranker = None if blend.ranker is None else LearnedRanker(blend.ranker, self.features.names)

    def make_shortlist(
        self, scoring: CatalogueScoring, retrieved: Retrieved, scores: Tensor, query: Query
    ) -> Shortlist:
        """`scores` are the blend's, of what was `retrieved`."""
        events, all_scores = query.histories.events, scores.numpy().reshape(-1)
        columns, column_count = retrieved.columns, scores.shape[1]
        own = events.seen if self.seen == "exclude" else slice(0)
        own_pairs = (events.user * np.int64(column_count) + columns.locate(events.item))[own]
        own_scores = all_scores[own_pairs]
        all_scores[own_pairs] = -np.inf
        user, rank, column = top_k(scores, self.size)
        all_scores[own_pairs] = own_scores  # a request may still ask for them

        places = np.zeros((query.users, self.size), np.int64)
        places[user, rank - 1] = column
        pairs = (places + np.arange(0, scores.numel(), column_count)[:, None]).ravel()
        items = columns.to_items(places)
        log_probability = normalise_candidates(all_scores.take(pairs).reshape(items.shape))
        known = scoring.all_features(retrieved, pairs).T.reshape(*items.shape, -1)
        profiles = Profiles.of_query(query, ordered=self.ordered)
        return Shortlist(items, pairs, log_probability, self.features.compute(profiles, items, log_probability, known))

    def rescore(self, scores: Tensor, shortlist: Shortlist) -> Tensor:
        """Add the ranker's changes to [users, columns], in place."""
        assert self.ranker is not None
        changes = self.ranker.compute_changes(shortlist.features, shortlist.log_probability)
        scores.numpy().reshape(-1)[shortlist.pairs] += changes.ravel()
        return scores


class SecondStageTwin(nn.Module):
    """Both steps of `SecondStage` for one user, in operations that can be exported to ONNX."""

    def __init__(self, stage: SecondStage) -> None:
        super().__init__()
        assert stage.ranker is not None
        self.ordered, self.seen, self.size = stage.ordered, stage.seen, stage.size
        self.features = copy.copy(stage.features)
        self.features.describers = [with_tensors(describer) for describer in stage.features.describers]
        self.ranker = with_tensors(stage.ranker)

    def forward(self, scores: Tensor, known: Tensor, events: TensorEvents) -> Tensor:
        """It takes what `ScoringTwin` gives."""
        best_scores, items = mask_seen_twin(scores, events, self.seen).topk(self.size)
        items = items * (best_scores > -math.inf)
        log_probability = normalise_candidates(best_scores[None])
        profiles = Profiles.of_tensors(events, ordered=self.ordered)
        features = self.features.compute(profiles, items[None], log_probability, known.index_select(1, items).T[None])
        return scores.index_add(0, items, self.ranker.compute_changes(features, log_probability)[0])
