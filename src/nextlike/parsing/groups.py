"""Rows as numbered groups, so that nothing loops over rows."""

import numpy as np
import pandas as pd

from nextlike.data.fields import Array


def groups(*keys: Array) -> Array:
    """Number the rows from 0 by first appearance, alike where all keys are equal."""
    group: Array = pd.factorize(keys[0])[0]
    for key in keys[1:]:
        index, values = pd.factorize(key)
        group = pd.factorize(group * len(values) + index)[0]
    return group


def firsts(group: Array) -> Array:
    """Which rows are the first of their group, for groups numbered by first appearance."""
    return np.diff(np.maximum.accumulate(group), prepend=-1) > 0


def changes(*keys: Array) -> Array:
    """Which rows differ in some key from the row before."""
    changed = np.ones(len(keys[0]), bool)
    changed[1:] = np.logical_or.reduce([key[1:] != key[:-1] for key in keys])
    return changed


def stable_order(key: Array) -> Array:
    """A stable `argsort` of integers. Where key and row fit in 63 bits, a plain sort of both is many times faster."""
    bits, low = len(key).bit_length(), int(key.min(initial=0))
    if (int(key.max(initial=0)) - low).bit_length() + bits > 63:
        return np.argsort(key, kind="stable")
    packed = (key.astype(np.int64) - low) << bits | np.arange(len(key))
    packed.sort()
    return packed & (2**bits - 1)


def sorted_by(*keys: Array) -> Array:
    """The stable order by integer keys, the first foremost. A key sorts only the rows still tied, if they need it."""
    order = tied = np.arange(len(keys[0]))
    opens = tied == 0  # which of the tied places start a group
    for key in keys:
        values = key[order[tied]]
        if ((values[1:] < values[:-1]) & ~opens[1:]).any():
            within = stable_order(values)
            if opens[1:].any():
                within = within[stable_order(opens.cumsum()[within])]
            order = order.copy()
            order[tied], values = order[tied[within]], values[within]
        opens[1:] |= values[1:] != values[:-1]
        still = ~(opens & np.roll(opens, -1))
        tied, opens = tied[still], opens[still]
    return order
