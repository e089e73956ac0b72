"""The tensor twin of the stacked like, for ONNX."""

import numpy as np
import torch
from torch import Tensor, nn

from nextlike.data.like_rates import PRIOR_COUNT, compute_odds_ratio, mark_outcomes
from nextlike.data.statistics import ALL_FOLDS, PRIOR_EVENTS, Statistics
from nextlike.data.tensor_events import TensorEvents
from nextlike.ranking.like_stack import MILD_DISLIKE, NEIGHBOUR_SHRINKAGE, LikeStack


class LikeStackTwin(nn.Module):
    """`HistorySummary` and `LikeStack.combine` for one user, in operations that can be exported to ONNX."""

    def __init__(self, stack: LikeStack, statistics: Statistics) -> None:
        super().__init__()
        self.has_funnels, self.weights = stack.has_funnels, stack.weights
        self.carts_per_trial = stack.rates.carts_per_trial
        self.mean, self.deviation, _ = map(float, statistics.typical)
        item_features = {name: getattr(stack.rates, name) for name in ("item_bias", "column_bias", "column_count")}
        every_item = np.arange(len(stack.neighbours))
        self.item_logits = nn.Buffer(torch.tensor(stack.combine(item_features)))
        self.item_means = nn.Buffer(torch.tensor(statistics.of_items(every_item, ALL_FOLDS)[:, 0]))
        self.expected_likes = nn.Buffer(torch.tensor(stack.expected_likes))
        self.neighbours = nn.Buffer(torch.tensor(stack.neighbours))
        self.similarity = nn.Buffer(torch.tensor(stack.similarity))

    def forward(self, events: TensorEvents, item: Tensor) -> tuple[Tensor, Tensor]:
        """What the stack adds to each item's logit, and its `Evidence.dislike`."""
        outcomes = mark_outcomes(events)
        trial, like, cart = (mask.float() for mask in outcomes)
        trials = trial.sum()
        expected_likes = (trial * self.expected_likes.index_select(0, events.item)).sum()
        features = {
            "user_bias": compute_odds_ratio(like.sum(), trials, expected_likes).log(),
            "newcomer": (trials == 0).float(),
        }

        if self.has_funnels:
            features["user_carts"] = ((cart.sum() + PRIOR_COUNT) / (trials * self.carts_per_trial + PRIOR_COUNT)).log()
            features["user_trials"] = (trials + 1).log() / 2
            for name, values in (("own_events", events.seen.float()), ("own_carts", cart), ("own_likes", like)):
                features[name] = (self._sum_over_neighbours(events, values, item) + 1).log()
            dislike = torch.zeros_like(item, dtype=torch.float32)
        else:
            is_rated = outcomes.trial & events.seen
            rated = is_rated.float()
            grade = torch.where(is_rated, ((events.grade - self.mean) / self.deviation).clamp(-6.0, 6.0), 0)
            residual = rated * (grade - self.item_means.index_select(0, events.item))
            residual = residual - rated * residual.sum() / (rated.sum() + PRIOR_EVENTS)
            event_dislike = (-grade - MILD_DISLIKE).clamp(min=0.0) * (1 - like)
            total_weight = self._sum_over_neighbours(events, rated, item) + NEIGHBOUR_SHRINKAGE
            features["similar_ratings"] = self._sum_over_neighbours(events, residual, item) / total_weight
            dislike = self._sum_over_neighbours(events, event_dislike, item) / total_weight

        logits = self.item_logits.index_select(0, item)
        for name, values in features.items():
            logits = logits + self.weights.get(name, 0.0) * values
        return logits, dislike

    def _sum_over_neighbours(self, events: TensorEvents, values: Tensor, item: Tensor) -> Tensor:
        by_item = torch.zeros_like(self.item_logits).index_add(0, events.item, values)
        neighbours = self.neighbours.index_select(0, item).long()
        return (by_item[neighbours] * self.similarity.index_select(0, item)).sum(1)
