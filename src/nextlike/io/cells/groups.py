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
