"""Rows that equal an earlier row in every cell."""

import numpy as np
import pandas as pd

from nextlike.data.fields import Array
from nextlike.parsing.distinct import factorize
from nextlike.parsing.groups import mark_changes, mark_firsts, number_groups
from nextlike.parsing.table import Table

_MULTIPLIER = np.int64(0x2545F4914F6CDD1D)  # any large odd number


def find_duplicate_rows(table: Table, owner: Array, item: Array, time: Array) -> Array:
    """Which rows repeat an earlier one. Cells are compared only where owner, item and time hash alike."""
    hashes = (owner * np.int64(item.max(initial=0) + 2) + item) * _MULTIPLIER + time
    sorted_hashes = np.sort(hashes)
    shared_hashes = sorted_hashes[~mark_changes(sorted_hashes)]
    is_duplicate = np.zeros(len(table), bool)
    if len(shared_hashes):
        candidates = np.flatnonzero(pd.Index(hashes).isin(shared_hashes))
        cell_codes = [factorize(column.take(candidates))[1] for column in table.columns.values()]
        is_duplicate[candidates] = ~mark_firsts(number_groups(*cell_codes))
    return is_duplicate
