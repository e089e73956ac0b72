"""Tell from their timing whether a column's values are the steps of a funnel, whatever they are called."""

from dataclasses import dataclass

import numpy as np

from nextlike.data.fields import Array
from nextlike.parsing.clocks import HOUR
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.groups import argsort_by, mark_changes

MAX_EVENT_TYPES = 12
_MAX_GAP = HOUR  # some logs give only the hour
_MIN_SUCCESSIONS = 5
_MIN_PRECEDED = 0.5  # the share of a step's occurrences that must have the earlier step beside them
_MIN_IN_ORDER = 0.9  # and of those, the share in which the earlier step comes first
_MAX_CONVERSION = 0.95  # a step that nearly always follows tells nothing apart
_NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Funnel:
    steps: list[str]  # the commonest event type, and then those that follow it, from the commonest to the rarest
    successions: set[tuple[str, str]]  # the pairs of an earlier and a later step


def find_funnel(types: Distinct, pair: Array, time: Array, *, allow_ties: bool) -> Funnel | None:
    """The funnel, if most events of the rarer types closely follow one of the commonest.

    Args:
        types: Each row's event type.
        pair: A number for each row's user and item, or -1.
        time: Each row's time.
        allow_ties: Whether an event at the same time as another may follow it.
    """
    first_times = _find_first_times(types, pair, time)
    occurs = first_times != _NEVER
    counts = occurs.sum(axis=0)

    def follows(later: int, earlier: int) -> bool:
        has_both = occurs[:, later] & occurs[:, earlier]
        if has_both.sum() < max(_MIN_SUCCESSIONS, _MIN_PRECEDED * counts[later]):
            return False
        delay = first_times[has_both, later] - first_times[has_both, earlier]
        is_in_order = delay >= 0 if allow_ties else delay > 0
        return bool(is_in_order.mean() >= _MIN_IN_ORDER and counts[later] <= _MAX_CONVERSION * counts[earlier])

    opener, *others = np.argsort(-counts, kind="stable").tolist()
    followers = [code for code in others if follows(code, opener)]
    if not followers or counts[followers].sum() < counts[others].sum() / 2:
        return None
    steps = [opener, *followers]
    words = types.values.to_pylist()
    successions = {(words[first], words[second]) for first in steps for second in steps if follows(second, first)}
    return Funnel([words[code] for code in steps], successions)


def _find_first_times(types: Distinct, pair: Array, time: Array) -> Array:
    """[runs, types]. A run is a user's events on one item, up to a long pause."""
    rows = np.flatnonzero((types.index >= 0) & (pair >= 0))
    rows = rows[argsort_by(pair[rows], time[rows])]
    opens_run = mark_changes(pair[rows])
    opens_run[1:] |= np.diff(time[rows]) > _MAX_GAP
    first_times = np.full((opens_run.sum(), len(types)), _NEVER)
    np.minimum.at(first_times, (opens_run.cumsum() - 1, types.index[rows]), time[rows])
    return first_times
