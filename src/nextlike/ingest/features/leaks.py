"""Find the columns that give a yes/no label away."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nextlike.data.fields import Array
from nextlike.ingest.features.guess import is_code
from nextlike.parsing.cell_errors import BadCell
from nextlike.parsing.distinct import factorize, spread
from nextlike.parsing.numbers import is_numeric, read_numbers
from nextlike.parsing.table import Table
from nextlike.parsing.times import detect_format, looks_like_time, read_times
from nextlike.parsing.values import blank_missing

MAX_ERROR_SHARE = 0.1  # of those made by always answering with the commoner label
MIN_ROWS_OF_EACH_LABEL = 10  # with fewer, a column can fit the label by chance


@dataclass(frozen=True)
class Leak:
    name: str
    how: str  # "by its value", "by a threshold" or "by being missing"
    accuracy: float  # out of fold
    perfect: bool  # no row contradicts the rule


class _Errors(NamedTuple):
    in_sample: int
    held_out: int


def find_leaks(table: Table, names: Sequence[str], label: Array) -> list[Leak]:
    """The columns that alone all but decide `label`, which is 1, 0, or -1 for a row with none."""
    labelled = label >= 0
    label = label[labelled].astype(np.int64)
    minority = np.bincount(label, minlength=2).min()
    if minority < MIN_ROWS_OF_EACH_LABEL:
        return []
    leaks = []
    for name in names:
        values, codes = factorize(blank_missing(table.columns[name].filter(labelled)))
        rules = {"by being missing": _errors_by_group(codes < 0, label)}
        ranks = _rank_values(name, values)
        if ranks is not None:
            rules["by a threshold"] = _errors_by_threshold(spread(ranks + 1, codes, 0), label)
        rules["by its value"] = _errors_by_group(codes + 1, label)
        passing = {how: errors for how, errors in rules.items() if errors.held_out <= MAX_ERROR_SHARE * minority}
        if passing:
            how = min(passing, key=passing.__getitem__)
            errors = passing[how]
            leaks.append(Leak(name, how, accuracy=1 - errors.held_out / len(label), perfect=errors.in_sample == 0))
    return leaks


def _rank_values(name: str, values: pa.Array) -> Array | None:
    """The values' order, if they have one. An id has none, even in a file that is sorted by its label."""
    if len(values) < 3 or is_code(name, values):
        return None
    try:
        if is_numeric(values[:100]):
            return np.unique(read_numbers(values)[0], return_inverse=True)[1]
        if looks_like_time(values):
            return np.unique(read_times(values, detect_format(values, name)), return_inverse=True)[1]
    except BadCell:
        pass  # the encoder reports it
    return None


def _count_labels(group: Array, label: Array, groups: int) -> Array:
    """[groups, 2]: how many rows of each group have each label."""
    return np.bincount(group * 2 + label, minlength=groups * 2).reshape(groups, 2)


def _errors_by_group(group: Array, label: Array) -> _Errors:
    """Errors of each group's majority: on all its rows, and leaving each row out in turn."""
    counts = _count_labels(group, label, int(group.max()) + 1)
    alone = counts.sum(axis=1) == 1
    counts = np.vstack([counts[~alone], counts[alone].sum(axis=0)])  # pooled, as the encoder pools them
    outvoted = counts - 1 <= counts[:, ::-1]
    return _Errors(in_sample=int(counts.min(axis=1).sum()), held_out=int(counts[outvoted].sum()))


def _errors_by_threshold(rank: Array, label: Array) -> _Errors:
    """Errors of the best cut: on all rows, and on each half when chosen on the other. Rank 0 is missing."""
    fold = np.random.default_rng(0).integers(2, size=len(label))
    errors = []
    for half in (fold == 0, fold == 1):
        counts = _count_labels(rank[half], label[half], int(rank.max()) + 1)
        below = np.cumsum(counts[1:], axis=0)
        by_cut = below + (below[-1] - below)[:, ::-1]  # [cut, direction]
        errors.append((by_cut[:, :, None] + counts[0]).ravel())  # and either answer for the missing
    first, second = errors
    held_out = first[_choose_cut(second)] + second[_choose_cut(first)]
    return _Errors(in_sample=int((first + second).min()), held_out=int(held_out))


def _choose_cut(errors: Array) -> int:
    """Of equally good cuts, the middle one leaves the widest margin."""
    best = np.flatnonzero(errors == errors.min())
    return int(best[len(best) // 2])
