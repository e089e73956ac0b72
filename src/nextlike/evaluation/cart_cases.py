"""Held-out orders as carts to complete: to train the carts' ranker, and to score it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from nextlike.data.events import UNKNOWN, Events, spans
from nextlike.data.fields import Array, Fields
from nextlike.data.histories import EventView, Histories
from nextlike.data.orders import FULL_WEIGHT_SIZE, Orders
from nextlike.evaluation.ranker_fitting import FOLDS, RankerSample
from nextlike.ranking.carts import CartScoring, make_carts
from nextlike.ranking.chunking import map_chunks
from nextlike.ranking.pipeline import Request, rank
from nextlike.ranking.scorer import Scorer
from nextlike.signals.query import Query

LARGEST_ORDER = 50  # a larger one is no shopper's cart
TRAINING_SIZES = (1, 1, 1, 2, 3, 3, 5, 8)  # of carts, drawn with equal chances
MOST_CARTS_AN_ORDER = 4
PERSONAL_SHARE = 0.3  # of the training carts come with their customer's history


class CartCases(NamedTuple):
    carts: Events
    rest: sparse.csr_array  # [carts, items]: the other items of each cart's order
    user: Array  # [carts]: the customer

    @classmethod
    def draw(cls, orders: Orders, chosen: Array, cart_sizes: Array, items: int, rng: np.random.Generator) -> Self:
        """A cart of so many random items from each of the `chosen` orders."""
        starts = orders.starts
        lines, cart = spans(starts[chosen], starts[chosen + 1])
        item = orders.item[lines[np.lexsort((rng.random(len(lines)), cart))]]
        in_cart = np.arange(len(cart)) - cart.searchsorted(cart) < cart_sizes[cart]
        others = cart[~in_cart], item[~in_cart]
        rest = sparse.csr_array((np.ones(len(others[0]), np.float32), others), shape=(len(chosen), items))
        return cls(make_carts(len(chosen), cart[in_cart], item[in_cart]), rest, orders.user[chosen])

    @classmethod
    def for_training(cls, orders: Orders, most: int, items: int, rng: np.random.Generator) -> Self:
        usable = np.flatnonzero((orders.size > 1) & (orders.size <= LARGEST_ORDER))
        chosen = rng.permutation(usable.repeat(MOST_CARTS_AN_ORDER))[:most]
        sizes = np.minimum(rng.choice(TRAINING_SIZES, len(chosen)), orders.size[chosen] - 1)
        return cls.draw(orders, chosen, sizes, items, rng)

    @classmethod
    def for_test(cls, orders: Orders, cart_size: int, most: int, items: int) -> Self:
        rng = np.random.default_rng(0)
        usable = np.flatnonzero((orders.size > cart_size) & (orders.size <= LARGEST_ORDER))
        chosen = rng.permutation(usable)[:most]
        return cls.draw(orders, chosen, np.full(len(chosen), cart_size), items, rng)


def sample_carts(scoring: CartScoring, cases: CartCases, before: EventView, rng: np.random.Generator) -> RankerSample:
    """The candidates of each cart that has a target among them. `before` has the histories until the orders."""
    customers = np.where(rng.random(len(cases.user)) < PERSONAL_SHARE, cases.user, UNKNOWN)

    def sample_chunk(carts: Array, _: Histories) -> RankerSample:
        query = Query(before.select(customers[carts]))
        shortlist = scoring.make_shortlist(cases.carts.of_users(carts), query)[1]
        rest = cases.rest[carts]
        is_target = rest[np.arange(len(carts))[:, None], shortlist.items].toarray()
        targets = is_target * np.minimum(FULL_WEIGHT_SIZE / rest.sum(1), 1)[:, None]
        columns = shortlist.features, shortlist.log_probability, targets, cases.user[carts] % FOLDS
        return RankerSample._make(torch.from_numpy(column[is_target.any(1)]) for column in columns)

    return RankerSample.concatenate(map_chunks(sample_chunk, before.whole, customers, items=scoring.item_count))


def measure_precision(score: Callable[[Events, Query], Tensor], cases: CartCases, request: Request) -> float:
    """The share of the top k that is in the rest of the order, for carts with no customer."""
    items = cases.rest.shape[1]

    def count_hits(carts: Array, nobody: Histories) -> int:
        scorer = Scorer(partial(score, cases.carts.of_users(carts)), np.zeros(items), repeats=True)
        cart, item = cases.rest[carts].nonzero()
        targets = cart * np.int64(items) + item
        ranked = rank(scorer, nobody, request, held_out=targets)
        return int(np.isin(ranked.user * items + ranked.item, targets).sum())

    count = cases.carts.users
    no_histories = Histories(cases.carts[:0], Fields.blank(count), np.full(count, UNKNOWN))
    return sum(map_chunks(count_hits, no_histories, items=items)) / (request.k * count)
