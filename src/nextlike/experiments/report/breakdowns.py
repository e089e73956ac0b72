"""The numbers behind the report's charts."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nextlike.data.events import UNKNOWN, Events, Kind
from nextlike.data.fields import Array
from nextlike.evaluation import metrics
from nextlike.evaluation.evaluate import MethodResult
from nextlike.experiments.standings import Standings

GROUPS = 4
MIN_BIN_SIZE = 5  # labels; a rate from fewer is only noise

Points = tuple[Array, Array]  # x and y


class Group(NamedTuple):
    """The users or events whose amount, such as a history's length, is from `start` to `stop` - 1."""

    start: int
    stop: int

    def holds(self, amounts: Array) -> Array:
        return (self.start <= amounts) & (amounts < self.stop)

    @property
    def label(self) -> str:
        last = self.stop - 1
        return f"{self.start:,}\N{EN DASH}{last:,}" if last > self.start else f"{self.start:,}"


class Breakdown(NamedTuple):
    """A metric by group."""

    groups: list[str]
    sizes: list[int]
    values: dict[str, Array]  # each method's metric in each group, averaged over seeds


class LongTail(NamedTuple):
    """The data's skew, as in Figures 2 to 4 of the ARFM paper."""

    items_by_popularity: Points
    users_by_activity: Points
    popularity_by_activity: Points  # the mean popularity of the items of users with each number of events


def ndcg_by_history(standings: Standings) -> Breakdown:
    """NDCG by the length of the user's history."""
    lengths = _history_lengths(standings.test.listed.events)

    def mean_ndcg(result: MethodResult, group: Group) -> float:
        return float(result.ndcg[group.holds(lengths)].mean())

    return _break_down(standings, standings.ndcg, lengths, mean_ndcg)


def recall_by_popularity(standings: Standings) -> Breakdown:
    """The share of the held-out items that the lists found, by the item's popularity."""
    wanted = standings.test.wanted
    # A test file may name items that the model has never met.
    item_counts = np.pad(standings.item_counts, (0, wanted.shape[1] - len(standings.item_counts)))
    wanted_counts = item_counts[wanted.indices]

    def recall(result: MethodResult, group: Group) -> float:
        return float(group.holds(item_counts[result.hit_items]).sum() / group.holds(wanted_counts).sum())

    return _break_down(standings, standings.ndcg, wanted_counts, recall)


def auc_by_history(standings: Standings) -> Breakdown:
    """AUC by the length of the user's history."""
    lengths = _history_lengths(standings.test.before.events)
    return _auc_by(standings, lengths[standings.test.labelled.user])


def auc_by_popularity(standings: Standings) -> Breakdown:
    """AUC by the item's popularity."""
    return _auc_by(standings, standings.item_counts[standings.test.labelled.item])


def _history_lengths(events: Events) -> Array:
    return np.bincount(events.user[events.taken], minlength=events.users)


def _auc_by(standings: Standings, amounts: Array) -> Breakdown:
    liked = standings.test.labelled.label > 0

    def auc(result: MethodResult, group: Group) -> float:
        rows = group.holds(amounts)
        return metrics.like_metrics(liked[rows], result.like[rows]).get("auc", np.nan)

    return _break_down(standings, "auc", amounts, auc)


def _break_down(
    standings: Standings, metric: str, amounts: Array, measure: Callable[[MethodResult, Group], float]
) -> Breakdown:
    """Group by `amounts`, and `measure` in each group every method that has the metric."""
    groups = [Group(start, stop) for start, stop in pairwise(group_edges(amounts))]
    values = {}
    for name in standings.methods_with(metric):
        by_seed = [[measure(result, group) for group in groups] for result in standings.results[name]]
        values[name] = np.mean(by_seed, axis=0)
    sizes = [int(group.holds(amounts).sum()) for group in groups]
    return Breakdown([group.label for group in groups], sizes, values)


def group_edges(amounts: Array) -> Array:
    """Return where each group starts, and where the last one stops.

    The groups are of about equal size. An amount that fills a group alone shares it with no other.
    """
    starts = np.sort(amounts)[np.arange(GROUPS) * len(amounts) // GROUPS]
    tied = starts[1:][starts[1:] == starts[:-1]]
    after_ties = [amounts[amounts > amount].min() for amount in tied if amount < amounts.max()]
    return np.unique([*starts, *after_ties, amounts.max() + 1])


def bin_probabilities(liked: Array, probability: Array) -> Points:
    """Return the mean probability and the share of likes, in each of the bins that `ece` is made from."""
    bins = metrics.calibration_bins(probability)
    sizes = np.bincount(bins)
    kept = sizes >= min(MIN_BIN_SIZE, sizes.max())
    mean_probability = np.bincount(bins, probability)[kept] / sizes[kept]
    share_liked = np.bincount(bins, liked)[kept] / sizes[kept]
    return mean_probability, share_liked


def count_long_tail(events: Events, named_users: int) -> LongTail:
    """Count how the events are spread over the items and the named users. Later user codes are anonymous baskets."""
    is_counted = (events.taken | (events.kind == Kind.SHOWN)) & (events.user != UNKNOWN) & (events.item != UNKNOWN)
    popularity = np.bincount(events.item[is_counted])
    is_named = is_counted & (events.user < named_users)
    user = events.user[is_named]
    item = events.item[is_named]
    activity = np.bincount(user)
    activities, activity_group = np.unique(activity[user], return_inverse=True)
    mean_popularity = np.bincount(activity_group, popularity[item]) / np.bincount(activity_group)
    return LongTail(
        items_by_popularity=np.unique(popularity[popularity > 0], return_counts=True),
        users_by_activity=np.unique(activity[activity > 0], return_counts=True),
        popularity_by_activity=(activities, mean_popularity),
    )
