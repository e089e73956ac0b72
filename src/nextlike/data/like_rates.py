"""Smoothed like rates of the items and of their columns, and what a history says of its user's own rate."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from nextlike.data.events import UNKNOWN, Events, Kind
from nextlike.data.fields import Array, Fields
from nextlike.data.histories import EventView

if TYPE_CHECKING:
    from nextlike.data.tensor_events import TensorEvents

# A rate is smoothed as if so many more likes, and as many other outcomes, had been both seen and expected.
PRIOR_COUNT = 2.0
COLUMN_PRIOR = 4.0  # likewise, for a value of a column
SWEEPS = 2  # over the users and then the items; more change nothing


class Outcomes(NamedTuple):
    """Masks over events. They come from each event alone, so a request's history has them as a stored one does."""

    trial: Any  # a chance to like an item: a rating, an impression, or the start of a funnel
    like: Any
    cart: Any  # in a funnel, a step beyond the view that is no like yet


def mark_outcomes(events: Events | TensorEvents) -> Outcomes:
    is_known = events.item != UNKNOWN
    is_graded = is_known & events.seen & (events.grade > -math.inf)
    is_shown = is_known & (events.kind == int(Kind.SHOWN))
    return Outcomes(
        trial=is_shown | (is_graded & (events.kind != int(Kind.FOLLOW_UP))),
        like=is_graded & (events.liked == 1),
        cart=is_graded & (events.liked == 0) & (events.level > 1),
    )


def compute_odds_ratio(likes: Any, trials: Any, expected_likes: Any, prior_count: float = PRIOR_COUNT) -> Any:
    """The smoothed odds of a like over the expected odds, for arrays or tensors."""
    others = (trials - likes).clip(min=0.0)  # a funnel can hold several likes
    like_ratio = (likes + prior_count) / (expected_likes + prior_count)
    other_ratio = (others + prior_count) / (trials - expected_likes + prior_count)
    return like_ratio / other_ratio


@dataclass(frozen=True)
class LikeRates:
    """A bias model without its users, who are judged by the history that comes with each request.

    The biases are in logits, and add up: an item's is what its raters and its columns do not explain.
    """

    item_bias: Array  # [items]
    column_bias: Array  # [items]: of all the item's columns together
    column_count: Array  # [items]: how common its columns' values are, as a log count less the usual one
    likes_per_trial: float
    carts_per_trial: float

    @classmethod
    def of(cls, view: EventView, item_fields: Fields) -> Self:
        """Count the events of `view`."""
        items = len(item_fields)
        likes = view.counts(lambda block: block.label == 1, "item", items)
        labels = view.counts(lambda block: block.labelled, "item", items)
        likes[UNKNOWN] = labels[UNKNOWN] = 0
        base = logit((likes.sum() + 0.5) / (labels.sum() + 1))
        columns = _split_columns(item_fields)

        item_bias = column_bias = np.zeros(items)
        for _ in range(SWEEPS):
            expected_likes = _count_expected_likes(view, base, item_bias + column_bias)
            raters_logit = logit((expected_likes + 1e-6) / (labels + 2e-6))
            column_bias = np.zeros(items)
            for column in columns:  # each on what the others left, so that a column's copy adds little
                expected_likes = labels * expit(raters_logit + column_bias)
                by_value = column.T
                odds = compute_odds_ratio(by_value @ likes, by_value @ labels, by_value @ expected_likes, COLUMN_PRIOR)
                column_bias += column @ np.log(odds)
            expected_likes = labels * expit(raters_logit + column_bias)
            item_bias = np.log(compute_odds_ratio(likes, labels, expected_likes))

        totals = np.zeros(len(Outcomes._fields))
        for block, kept in view.marked():
            totals += [np.count_nonzero(mask & kept) for mask in mark_outcomes(block)]
        total = Outcomes._make(totals.tolist())
        return cls(
            item_bias=item_bias.astype(np.float32),
            column_bias=column_bias.astype(np.float32),
            column_count=_measure_commonness(columns, labels).astype(np.float32),
            likes_per_trial=(min(total.like, total.trial) + 0.5) / (total.trial + 1),
            carts_per_trial=total.cart / (total.trial + 1),
        )

    def compute_expected_likes(self) -> Array:
        """[items]: the chance that an average user's trial ends in a like."""
        return expit(logit(self.likes_per_trial) + self.item_bias + self.column_bias).astype(np.float32)


def _split_columns(fields: Fields) -> list[sparse.csr_array]:
    """For each column, [items, tokens]: an item's tokens, with weights that sum to 1 if it has any."""
    columns = []
    for start, stop in pairwise([0, *accumulate(fields.layout.slots)]):
        weights = np.abs(fields.weights[:, start:stop])
        shares = weights / np.maximum(weights.sum(1, keepdims=True), 1e-12)
        row_starts = np.arange(len(fields) + 1) * (stop - start)
        entries = (shares.ravel(), fields.tokens[:, start:stop].ravel(), row_starts)
        columns.append(sparse.csr_array(entries, shape=(len(fields), fields.layout.tokens)))
    return columns


def _count_expected_likes(view: EventView, base: float, item_logits: Array) -> Array:
    """[items]: the likes that each would have if it were average, given who labelled it."""
    expected_likes = np.zeros(len(item_logits))
    chance_by_item = expit(base + item_logits)
    for block, kept in view.marked():
        labelled = kept & block.labelled & (block.item != UNKNOWN)
        if not labelled.any():
            continue
        item = block.item[labelled]
        user = block.user[labelled] - block.user[0]
        user_likes = np.bincount(user, block.label[labelled])
        user_bias = np.log(compute_odds_ratio(user_likes, np.bincount(user), np.bincount(user, chance_by_item[item])))
        expected_likes += np.bincount(item, expit(base + user_bias)[user], len(item_logits))
    return expected_likes


def _measure_commonness(columns: list[sparse.csr_array], labels: Array) -> Array:
    log_counts = np.zeros(len(labels))
    for column in columns:
        log_counts += column @ np.log1p(column.T @ labels) / len(columns)
    usual = log_counts @ labels / max(labels.sum(), 1)
    is_described = sum(column.sum(1) for column in columns) > 0
    return np.where(is_described, log_counts - usual, 0)
