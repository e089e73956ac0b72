"""The numbers behind the report's charts."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nextlike.data.events import UNKNOWN, Events, Kind
from nextlike.data.fields import Array
from nextlike.evaluation import metrics
from nextlike.evaluation.evaluate import Answers
from nextlike.experiments.standings import Standings

GROUPS = 4
FEWEST_IN_A_BIN = 5  # labels; a rate from fewer is only noise


class Breakdown(NamedTuple):
    groups: list[str]
    sizes: list[int]
    values: dict[str, Array]  # each method's figure in each group, averaged over seeds


def ndcg_by_history(standings: Standings) -> Breakdown:
    lengths = _history_lengths(standings.test.listed.events)
    return _breakdown(standings, "ndcg@10", lengths, lambda answers, within: answers.ndcg[within(lengths)].mean())


def recall_by_popularity(standings: Standings) -> Breakdown:
    counts = standings.item_counts
    wanted = counts[standings.test.wanted.indices]
    return _breakdown(
        standings, "ndcg@10", wanted, lambda answers, within: within(counts[answers.found]).sum() / within(wanted).sum()
    )


def auc_by_history(standings: Standings) -> Breakdown:
    return _auc_by(standings, _history_lengths(standings.test.before.events)[standings.test.labelled.user])


def auc_by_popularity(standings: Standings) -> Breakdown:
    return _auc_by(standings, standings.item_counts[standings.test.labelled.item])


def _history_lengths(events: Events) -> Array:
    return np.bincount(events.user[events.taken], minlength=events.users)


def _auc_by(standings: Standings, amounts: Array) -> Breakdown:
    def auc(answers: Answers, within: Callable[[Array], Array]) -> float:
        rows = within(amounts)
        return metrics.like_figures(standings.test.labelled.label[rows] > 0, answers.like[rows]).get("auc", np.nan)

    return _breakdown(standings, "auc", amounts, auc)


def _breakdown(
    standings: Standings, figure: str, amounts: Array, measure: Callable[[Answers, Callable[[Array], Array]], float]
) -> Breakdown:
    """Groups of about equal size, from the least amounts to the greatest. `measure` gets a test for its group."""
    edges = group_edges(amounts)

    def between(low: int, stop: int) -> Callable[[Array], Array]:
        return lambda values: (low <= values) & (values < stop)

    tests = [between(*pair) for pair in pairwise(edges)]
    values = {
        name: np.mean([[measure(answers, test) for test in tests] for answers in standings.answers[name]], axis=0)
        for name in standings.having(figure)
    }
    groups = [f"{low:,} to {stop - 1:,}" if stop - low > 1 else f"{low:,}" for low, stop in pairwise(edges)]
    return Breakdown(groups, [int(test(amounts).sum()) for test in tests], values)


def group_edges(amounts: Array) -> Array:
    """Where each group starts, and the last one stops. An amount that fills a group alone shares it with no other."""
    starts = np.sort(amounts)[np.arange(GROUPS) * len(amounts) // GROUPS]
    tied = starts[1:][starts[1:] == starts[:-1]]
    after_ties = [amounts[amounts > amount].min() for amount in tied if amount < amounts.max()]
    return np.unique([*starts, *after_ties, amounts.max() + 1])


def reliability(liked: Array, like: Array) -> tuple[Array, Array]:
    """The mean probability and the share of likes, in each of the bins that `ece` is made from."""
    bins = metrics.calibration_bins(like)
    sizes = np.bincount(bins)
    kept = sizes >= min(FEWEST_IN_A_BIN, sizes.max())
    return np.bincount(bins, like)[kept] / sizes[kept], np.bincount(bins, liked)[kept] / sizes[kept]


def long_tail(events: Events) -> list[tuple[Array, Array]]:
    """ARFM's Figures 2 to 4: items by popularity, users by activity, and their items' mean popularity by activity."""
    counted = (events.taken | (events.kind == Kind.SHOWN)) & (events.user != UNKNOWN) & (events.item != UNKNOWN)
    user, item = events.user[counted], events.item[counted]
    popularity, activity = np.bincount(item), np.bincount(user)
    levels, level = np.unique(activity[user], return_inverse=True)
    tallies = [np.unique(counts[counts > 0], return_counts=True) for counts in (popularity, activity)]
    return [*tallies, (levels, np.bincount(level, popularity[item]) / np.bincount(level))]
