"""Someone with no history gets what newcomers take now. The network knows only what users ever took first."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from nextlike.data.events import UNKNOWN
from nextlike.data.fields import Array
from nextlike.data.tensor_events import TensorEvents
from nextlike.data.time_counts import TimeCounts
from nextlike.signals.buyers import Buyers
from nextlike.signals.query import Query

USUAL_SHARE = 0.02  # of the probability stays with the usual scores, which order the items that nobody took lately


def score_visitors(scores: Tensor, query: Query, buyers: Buyers) -> Tensor:
    """Replace the visitors' rows of [users, items], in place.

    A user with features keeps the usual scores, which read them. So does a request about the past, since the buyers
    are counted at the newest time.
    """
    if query.users == 1 and len(query.interactions.user):  # the usual request
        return scores
    is_visitor = ~query.histories.fields.weights.any(1) & (query.now > buyers.newest)
    is_visitor[query.interactions.user] = False
    rows = torch.from_numpy(np.flatnonzero(is_visitor))
    if len(rows):
        scores[rows] = _mix(scores[rows], torch.tensor(buyers.visitor_shares))
    return scores


def find_usual_requests(query: Query, buyers: Buyers | None) -> Array:
    """[users]: who gets the usual blend even for a list of new items.

    Someone with no history has nothing to exclude. And the blend of new items reads the buyers of the newest time,
    which a request that names an earlier one must not know.
    """
    has_no_history = np.bincount(query.interactions.user, minlength=query.users) == 0
    asked = query.histories.asked
    if asked is None or buyers is None:
        return has_no_history
    return has_no_history | (asked.given & (query.now <= buyers.newest))


def find_indexed_requests(query: Query, counts: TimeCounts | None) -> Array:
    """[users]: whom an index serves. It knows neither what newcomers take nor the trends of earlier times."""
    has_history = np.bincount(query.interactions.user, minlength=query.users) > 0
    return has_history & ~find_past_requests(query, counts)


def find_past_requests(query: Query, counts: TimeCounts | None) -> Array:
    """[users]: who is asked about before the newest of the counted events."""
    if query.histories.asked is None or counts is None:
        return np.zeros(query.users, bool)
    return counts.is_past(query.now)


class VisitorsTwin(nn.Module):
    """`score_visitors` for one user, in operations that can be exported to ONNX."""

    def __init__(self, buyers: Buyers) -> None:
        super().__init__()
        self.shares = nn.Buffer(torch.tensor(buyers.visitor_shares))
        self.newest = buyers.newest

    def forward(self, scores: Tensor, events: TensorEvents, user_weights: Tensor) -> Tensor:
        interactions = (events.taken & (events.item != UNKNOWN)).sum()
        is_visitor = (interactions == 0) & (events.now > self.newest)
        if user_weights.shape[1]:
            is_visitor = is_visitor & (user_weights.abs().sum() == 0)
        return torch.where(is_visitor, _mix(scores, self.shares), scores)


def _mix(scores: Tensor, shares: Tensor) -> Tensor:
    probability = USUAL_SHARE * scores.softmax(-1) + (1 - USUAL_SHARE) * shares
    return probability.clamp(min=1e-30).log().masked_fill(scores == -math.inf, -math.inf)
