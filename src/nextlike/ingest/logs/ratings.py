"""A user who rates an item again has changed their mind, unless the log is of visits that are each rated."""

import numpy as np
import pandas as pd

from nextlike.data.events import pack_pairs
from nextlike.data.fields import Array
from nextlike.data.repeats import REPEAT_THRESHOLD, typical_share
from nextlike.ingest.logs.owners import read_ids
from nextlike.ingest.schema import Schema
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.groups import argsort_by, mark_changes
from nextlike.parsing.table import Table


def has_one_rating_a_pair(table: Table, schema: Schema) -> bool:
    """Whether a later rating replaces an earlier one.

    Not for rated orders, nor where third ratings are common, since people seldom change a rating twice.
    """
    roles = schema.roles
    if not schema.has_ratings or roles.basket or roles.strength or roles.user is None or roles.label is None:
        return False
    user = read_ids(table, roles.user).index
    item = read_ids(table, roles.item).index
    rated = (user >= 0) & (item >= 0) & (Distinct.of(table.columns[roles.label]).index >= 0)
    pairs = np.sort(pack_pairs(user[rated], item[rated]))
    third_ratings = pairs[2:][pairs[2:] == pairs[:-2]]
    ratings_by_user = np.bincount(user[rated])
    thirds_by_user = np.bincount(third_ratings >> 32, minlength=len(ratings_by_user))
    return typical_share(thirds_by_user, ratings_by_user, ratings_by_user > 1) < REPEAT_THRESHOLD


def find_replaced_ratings(user: Array, item: Array, time: Array, rated: Array) -> Array:
    """Which `rated` rows have a later rating by the same user of the same item. At one time, the later row is later."""
    replaced = np.zeros(len(user), bool)
    pair = pack_pairs(user, item)
    ordered = np.sort(pair[rated])
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if len(repeated):
        rows = np.flatnonzero(rated & pd.Index(pair).isin(repeated))
        rows = rows[argsort_by(pair[rows], time[rows])]
        replaced[rows[:-1]] = ~mark_changes(pair[rows])[1:]
    return replaced
