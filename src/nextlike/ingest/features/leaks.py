"""Finding a column that gives a yes/no label away."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nextlike.data.fields import Array
from nextlike.ingest.features.guess import is_code
from nextlike.parsing.cell_errors import BadCell
from nextlike.parsing.distinct import distinct, spread
from nextlike.parsing.numbers import is_numeric, read_numbers
from nextlike.parsing.table import Table
from nextlike.parsing.times import format_of, looks_like_time, read_times
from nextlike.parsing.values import blank_missing

MOST_ERRORS = 0.1  # of those made by always answering with the commoner label
FEWEST_OF_EACH_LABEL = 10  # with fewer, a column can fit the label by chance


@dataclass(frozen=True)
class Leak:
    name: str
    how: str  # "by its value", "by a threshold" or "by being missing"
    accuracy: float  # out of fold
    perfect: bool  # no row contradicts the rule


def find_leaks(table: Table, names: Sequence[str], label: Array) -> list[Leak]:
    """The columns that alone all but decide `label`, which is 1, 0, or -1 for a row with none."""
    labelled = label >= 0
    label = label[labelled].astype(np.int64)
    minority = np.bincount(label, minlength=2).min()
    if minority < FEWEST_OF_EACH_LABEL:
        return []
    leaks = []
    for name in names:
        values, codes = distinct(blank_missing(table.columns[name].filter(labelled)))
        rules = {"by being missing": _errors_by_group(codes < 0, label)}
        if (ranks := _ranks(name, values)) is not None:
            rules["by a threshold"] = _errors_by_threshold(spread(ranks + 1, codes, 0), label)
        rules["by its value"] = _errors_by_group(codes + 1, label)
        passing = {how: errors for how, errors in rules.items() if errors[1] <= MOST_ERRORS * minority}
        if passing:
            how = min(passing, key=passing.__getitem__)
            contradictions, held_out_errors = passing[how]
            leaks.append(Leak(name, how, 1 - held_out_errors / len(label), contradictions == 0))
    return leaks


def _ranks(name: str, values: pa.Array) -> Array | None:
    """The values' order, if they have one. An id has none, even in a file that is sorted by its label."""
    if len(values) < 3 or is_code(name, values):
        return None
    try:
        if is_numeric(values[:100]):
            return np.unique(read_numbers(values)[0], return_inverse=True)[1]
        if looks_like_time(values):
            return np.unique(read_times(values, format_of(values, name)), return_inverse=True)[1]
    except BadCell:
        pass  # the encoder reports it
    return None


def _tally(group: Array, label: Array, groups: int) -> Array:
    return np.bincount(group * 2 + label, minlength=groups * 2).reshape(groups, 2)


def _errors_by_group(group: Array, label: Array) -> tuple[int, int]:
    """Errors of each group's majority: on all its rows, and leaving each row out in turn."""
    tally = _tally(group, label, int(group.max()) + 1)
    alone = tally.sum(axis=1) == 1
    tally = np.vstack([tally[~alone], tally[alone].sum(axis=0)])  # pooled, as the encoder pools them
    outvoted = tally - 1 <= tally[:, ::-1]
    return int(tally.min(axis=1).sum()), int(tally[outvoted].sum())


def _errors_by_threshold(rank: Array, label: Array) -> tuple[int, int]:
    """Errors of the best cut: on all rows, and on each half when chosen on the other. Rank 0 is missing."""
    fold = np.random.default_rng(0).integers(2, size=len(label))
    errors = []
    for half in (fold == 0, fold == 1):
        tally = _tally(rank[half], label[half], int(rank.max()) + 1)
        below = np.cumsum(tally[1:], axis=0)
        by_cut = below + (below[-1] - below)[:, ::-1]  # [cut, direction]
        errors.append((by_cut[:, :, None] + tally[0]).ravel())  # and either answer for the missing
    first, second = errors
    return int((first + second).min()), int(first[_middle_best(second)] + second[_middle_best(first)])


def _middle_best(errors: Array) -> int:
    """Of equally good cuts, the middle one leaves the widest margin."""
    best = np.flatnonzero(errors == errors.min())
    return int(best[len(best) // 2])
