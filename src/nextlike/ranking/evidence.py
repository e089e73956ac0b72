"""Facts about items that a reason may state: bought together, similar, trending and popular."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse

from nextlike.data.events import Events
from nextlike.data.fields import Array
from nextlike.ranking.ranker import Ranker

MOST_PARTNERS = 50
FEWEST_EVENTS = 5  # behind "often", "trending" or "popular"
TOGETHER_SHARE = 0.1  # of the partner's orders
TOGETHER_LIFT = 2.0
TOP_SHARE = 0.1  # of the catalogue: the popular items, and the most that are similar to one
TREND_WINDOW = 1 / 20  # of the time that the log covers
TREND_LIFT = 1.5


class Evidence:
    """Each item's partners are found when they are first asked for, and kept.

    Args:
        ranker: The model.
        events: Its stored events. There may be none.
        is_purchase: For each level of an event, whether it is a purchase.
    """

    def __init__(self, ranker: Ranker, events: Events, is_purchase: Array) -> None:
        self._ranker = ranker
        self._events = events
        self._is_purchase = is_purchase
        self._together: dict[int, list[int]] = {}
        self._similar: dict[int, list[int]] = {}

    def find_bought_together(self, item: int) -> list[int]:
        """The items whose orders often hold this one, the closest first."""
        return _remember(self._together, item, self._count_together)

    def find_similar(self, item: int) -> list[int]:
        """The item's nearest, by the cosine of their vectors."""
        return _remember(self._similar, item, self._compare_vectors)

    def is_trending(self, item: int, now: int) -> bool:
        """Whether its share of the events just before `now` is well above its earlier share."""
        counts = self._ranker.time_counts
        if counts is None:
            return False
        end = counts.find_end(now)
        edges = np.array([0, end - min(max(round(TREND_WINDOW * counts.bins), 1), end), end])
        earlier, recent = np.diff(counts.count_before(item, edges))
        all_earlier, all_recent = np.diff(counts.totals_before[edges])
        if recent < FEWEST_EVENTS or not all_earlier:
            return False
        expected = earlier * all_recent / all_earlier
        return bool(recent >= max(TREND_LIFT * expected, expected + 2 * np.sqrt(expected)))  # and more than chance

    @cached_property
    def is_popular(self) -> Array:
        """[items]"""
        counts = self._ranker.statistics.goods_counts
        least = np.quantile(counts[counts > 0], 1 - TOP_SHARE) if counts.any() else 0
        return np.asarray(counts >= max(least, FEWEST_EVENTS))

    @cached_property
    def _orders(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """Which goods each order holds, as [orders, items] and as its transpose."""
        events, is_goods = self._events, self._ranker.statistics.is_goods
        bought = events.in_history & self._is_purchase[events.level] & is_goods[events.item]
        orders, order = np.unique(events.basket_number[bought], return_inverse=True)
        contents = sparse.csr_array(
            (np.ones(len(order), bool), (order, events.item[bought])), (len(orders), len(is_goods))
        )
        return contents, contents.T.tocsr()

    def _count_together(self, item: int) -> list[int]:
        if not self._is_purchase.any():
            return []
        contents, by_item = self._orders
        own_orders = by_item.indices[by_item.indptr[item] : by_item.indptr[item + 1]]
        if len(own_orders) < FEWEST_EVENTS:
            return []
        order_counts = np.diff(by_item.indptr)
        together = np.bincount(contents[own_orders].indices, minlength=len(order_counts))
        together[item] = 0
        least_share = max(TOGETHER_SHARE, TOGETHER_LIFT * len(own_orders) / contents.shape[0])
        partners = np.flatnonzero(together >= np.maximum(least_share * order_counts, FEWEST_EVENTS))
        return _take_best(partners, together[partners] / np.sqrt(order_counts[partners]), MOST_PARTNERS)

    def _compare_vectors(self, item: int) -> list[int]:
        ranker = self._ranker
        closeness = (ranker.vectors @ ranker.vectors[item] / ranker.vector_lengths).numpy()
        closeness[item] = 0
        partners = np.flatnonzero(ranker.recommendable & (closeness > 0))
        most = np.clip(round(TOP_SHARE * ranker.recommendable.sum()), 1, MOST_PARTNERS)
        return _take_best(partners, closeness[partners], most)


def _remember(known: dict[int, list[int]], item: int, find: Callable[[int], list[int]]) -> list[int]:
    if item not in known:
        known[item] = find(item)
    return known[item]


def _take_best(items: Array, closeness: Array, most: int) -> list[int]:
    best = np.arange(len(items)) if len(items) <= most else np.argpartition(-closeness, most)[:most]
    return list(items[best[np.argsort(-closeness[best], kind="stable")]].tolist())
