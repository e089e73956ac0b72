"""Group and sort rows by integer keys, without a Python loop over the rows."""

import numpy as np
import pandas as pd

from nextlike.data.fields import Array

_INT64_BITS = 63


def number_groups(*keys: Array) -> Array:
    """Give rows whose keys are all equal one number, counting from 0 in order of first appearance.

    Example:
        number_groups(np.array([7, 7, 3, 7]), np.array([1, 2, 1, 1]))  # [0, 1, 2, 0]
    """
    group: Array = pd.factorize(keys[0])[0]
    for key in keys[1:]:
        codes, values = pd.factorize(key)
        group, _ = pd.factorize(group * len(values) + codes)
    return group


def mark_firsts(group: Array) -> Array:
    """A mask of the first row of each group. Groups must be numbered as `number_groups` does."""
    highest_so_far = np.maximum.accumulate(group)
    return np.diff(highest_so_far, prepend=-1) > 0


def mark_changes(*keys: Array) -> Array:
    """A mask of the rows that differ in some key from the row before. The first row does."""
    changed = np.ones(len(keys[0]), bool)
    changed[1:] = np.logical_or.reduce([key[1:] != key[:-1] for key in keys])
    return changed


def argsort_stable(key: Array) -> Array:
    """The same as `np.argsort(key, kind="stable")` for integers, and usually many times faster."""
    lowest = int(key.min(initial=0))
    key_bits = (int(key.max(initial=0)) - lowest).bit_length()
    row_bits = len(key).bit_length()
    if key_bits + row_bits > _INT64_BITS:
        return np.argsort(key, kind="stable")
    # With the row number in its low bits, every key is unique, so NumPy's fast unstable sort will do.
    packed = ((key.astype(np.int64) - lowest) << row_bits) | np.arange(len(key))
    packed.sort()
    return packed & (2**row_bits - 1)


def argsort_by(*keys: Array) -> Array:
    """The indices that sort the rows by the first key, then by the second, and so on. Ties keep their order.

    Unlike `np.lexsort`, it sorts by a key only the rows that are still tied, and only if they are out of order.
    """
    order = np.arange(len(keys[0]))
    tied = order  # the positions in `order` whose rows equal a neighbour in every key so far
    starts_run = tied == 0  # which of those positions start a run of equal rows
    for key in keys:
        values = key[order[tied]]
        is_out_of_order = (values[1:] < values[:-1]) & ~starts_run[1:]
        if is_out_of_order.any():
            permutation = _sort_within_runs(values, starts_run)
            order = order.copy()  # at first it is the same array as `tied`
            order[tied] = order[tied[permutation]]
            values = values[permutation]
        starts_run[1:] |= values[1:] != values[:-1]
        ends_run = np.roll(starts_run, -1)
        is_still_tied = ~(starts_run & ends_run)
        tied = tied[is_still_tied]
        starts_run = starts_run[is_still_tied]
    return order


def _sort_within_runs(values: Array, starts_run: Array) -> Array:
    by_value = argsort_stable(values)
    if not starts_run[1:].any():
        return by_value
    run_numbers = starts_run.cumsum()[by_value]
    return by_value[argsort_stable(run_numbers)]
