"""What the stages need of a method, be it a fitted model or a baseline."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from nextlike.data.fields import Array
from nextlike.ranking.columns import Candidates
from nextlike.signals.query import Query


class Likes(NamedTuple):
    """An entry for each pair of a user and an item."""

    logit: Array  # calibrated
    dislike: Array  # 0, or more if the user disliked the item's neighbours


class Scorer(NamedTuple):
    score: Callable[[Query], Tensor]  # a new [users, items]; minus infinity for what cannot be recommended
    item_counts: Array  # each item's interactions in training
    repeats: bool  # whether a user's own items are listed by default
    likes: Callable[[Array, Array], Likes] | None = None  # for pairs of the query's users and items
    # In a catalogue with an index: the candidates, with the given pairs among them, and their scores. A user whom the
    # index does not serve has no finite score. If it serves nobody, the result is None.
    score_candidates: Callable[[Query, Array], tuple[Candidates, Tensor] | None] | None = None
