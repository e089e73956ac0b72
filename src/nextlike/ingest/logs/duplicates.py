"""Rows that equal an earlier row in every cell, and lines that a later export has in another state."""

import numpy as np
import pandas as pd

from nextlike.data.fields import Array
from nextlike.parsing.distinct import factorize
from nextlike.parsing.groups import mark_changes, mark_firsts, number_groups
from nextlike.parsing.table import FURTHER_UNIT, Table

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


def find_revised_rows(export: Array, line: Array, compared: Array) -> Array:
    """Which rows a later export has again. Those that it has in every cell were taken once before, so these changed.

    Args:
        export: `Table.export`.
        line: A hash of what tells a row's line from others, whatever its state.
        compared: Which rows may be revised, or revise another.
    """
    rows = np.flatnonzero(compared & (export != FURTHER_UNIT))
    rows = rows[pd.Series(line[rows]).duplicated(keep=False).to_numpy()]
    unit = pd.Series(rows).groupby([line[rows], export[rows]]).cumcount().to_numpy()
    latest = pd.Series(export[rows]).groupby([line[rows], unit]).transform("max").to_numpy()
    is_revised = np.zeros(len(export), bool)
    is_revised[rows] = export[rows] < latest
    return is_revised
