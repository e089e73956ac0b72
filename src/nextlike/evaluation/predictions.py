"""A model's or a baseline's lists and likes for held-out events. Lists come from the pipeline that serves them."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from nextlike.data.events import spans
from nextlike.data.fields import Array
from nextlike.data.histories import Histories
from nextlike.evaluation.holdout import Holdout
from nextlike.ranking.chunking import map_chunks
from nextlike.ranking.network import EncodedUsers
from nextlike.ranking.pipeline import Request, rank
from nextlike.ranking.ranker import Ranker
from nextlike.ranking.scorer import Scorer


class MarkedLists(NamedTuple):
    """An entry for every listed item. A user's are adjacent, and in order of rank."""

    user: Array  # a row of `Holdout.listed`
    rank: Array
    item: Array
    hit: Array  # whether it is among the user's held-out items

    @classmethod
    def concatenate(cls, chunks: list[Self]) -> Self:
        return cls._make(np.concatenate(column) for column in zip(*chunks, strict=True))

    def cut(self, k: int) -> Self:
        """The first k of each list."""
        kept = self.rank <= k
        return type(self)._make(column[kept] for column in self)


def predict_lists(scorer: Scorer, holdout: Holdout, request: Request) -> MarkedLists:
    """A baseline's lists. The request's users are the rows of `holdout.listed`."""

    def list_chunk(users: Array, histories: Histories) -> MarkedLists:
        return _rank_and_mark(scorer, histories, users, holdout, request)

    return MarkedLists.concatenate(map_chunks(list_chunk, holdout.listed, items=holdout.items))


def predict_model_lists(
    ranker: Ranker, holdout: Holdout, request: Request, user_states: Array | None = None
) -> MarkedLists:
    """As `predict_lists`, for a model."""

    def list_chunk(users: Array, encoded: EncodedUsers) -> MarkedLists:
        return _rank_and_mark(ranker.make_scorer(encoded), encoded.histories, users, holdout, request)

    return MarkedLists.concatenate(ranker.map_encoded(list_chunk, holdout.listed, user_states=user_states, scored=True))


def like_logits(ranker: Ranker, holdout: Holdout) -> Array:
    """The calibrated logit of each labelled event."""
    labelled = holdout.labelled
    return ranker.like_logits(holdout.before, labelled.user, labelled.item, labelled.context)


def predict(
    ranker: Ranker, holdout: Holdout, request: Request, *, lists: bool, likes: bool
) -> tuple[MarkedLists | None, Array | None]:
    """A model's lists and like probabilities, where they are asked for. A history that both need is encoded once."""
    if not likes:
        return predict_model_lists(ranker, holdout, request) if lists else None, None
    if not lists:
        return None, expit(like_logits(ranker, holdout))

    user_states = ranker.user_states(holdout.listed)
    has_list = np.isin(holdout.labelled.user, holdout.listed_users)
    shared, others = holdout.labelled[has_list], holdout.labelled[~has_list]
    row = np.searchsorted(holdout.listed_users, shared.user)
    logits = np.empty(len(has_list), np.float32)
    logits[has_list] = ranker.like_logits(holdout.listed, row, shared.item, shared.context, user_states)
    logits[~has_list] = ranker.like_logits(holdout.before, others.user, others.item, others.context)
    return predict_model_lists(ranker, holdout, request, user_states), expit(logits)


def _rank_and_mark(
    scorer: Scorer, histories: Histories, users: Array, holdout: Holdout, request: Request
) -> MarkedLists:
    """`histories` are those of the `users`, who are rows of `holdout.listed`."""
    wanted = holdout.wanted
    entries, row = spans(wanted.indptr[users], wanted.indptr[users + 1])
    item = wanted.indices[entries]
    held_out = (row * holdout.items + item)[item < holdout.items]
    ranked = rank(scorer, histories, request.for_users(users), held_out=held_out)
    hit = np.isin(ranked.user * holdout.items + ranked.item, held_out, kind="sort")
    return MarkedLists(users[ranked.user], ranked.rank, ranked.item, hit)
