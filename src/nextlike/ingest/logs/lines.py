"""Which order lines each event was summed from, so that `update` can tell a new line from one exported again.

A line is known by a hash, its key. An event's digest is the sum of its lines' keys, so the digest of a one-line event
is that line's key. Only events of several lines need rows in the line table, and equal ones share their rows.
"""

import numpy as np
import pandas as pd

from nextlike.data.fields import Array

UNKNOWN_LINES = 0  # the digest of an event whose file lacked a column that tells lines apart
_TABLE_COLUMNS = ["digest", "key", "order", "count", "strength"]
_DIGEST = _TABLE_COLUMNS.index("digest")


def empty_line_table() -> Array:
    """Rows of int64 in the order of `_TABLE_COLUMNS`, with each strength as the bits of a float64."""
    return np.zeros((0, len(_TABLE_COLUMNS)), np.int64)


def join_line_tables(tables: list[Array]) -> Array:
    rows = pd.DataFrame(np.vstack(tables), columns=_TABLE_COLUMNS)
    return rows.drop_duplicates(["digest", "key"]).sort_values(["digest", "key"]).to_numpy()


def prune_line_table(table: Array, digests: Array) -> Array:
    """Keep the rows of the events with these digests."""
    return table[pd.Index(table[:, _DIGEST]).isin(digests)] if len(table) else table


def sum_lines(lines: pd.DataFrame) -> tuple[pd.DataFrame, Array]:
    """Each event's `digest` and `strength`, indexed by event, and the line table for those of several lines.

    `lines` has the columns event, key, order, count and strength, with one row for each distinct line of an event.
    """
    terms = pd.DataFrame(
        {
            "digest": lines["key"] * lines["count"],
            "strength": lines["strength"] * lines["count"],
            "count": lines["count"],
        }
    )
    totals = terms.groupby(lines["event"]).sum()
    of_event = totals.loc[lines["event"]]
    table = lines.assign(digest=of_event["digest"].to_numpy(), strength=lines["strength"].to_numpy().view(np.int64))
    table = table[of_event["count"].to_numpy() > 1]
    return totals, join_line_tables([table[_TABLE_COLUMNS].to_numpy(np.int64)])


def list_lines(table: Array, digest: Array, order: Array, strength: Array) -> pd.DataFrame:
    """The lines of events with these digests, orders and strengths, as `sum_lines` takes them. Events count from 0."""
    events = pd.DataFrame({"event": np.arange(len(digest)), "digest": digest})
    stored = pd.DataFrame(prune_line_table(table, digest), columns=_TABLE_COLUMNS)
    stored["strength"] = stored["strength"].to_numpy().view(np.float64)
    single = events.assign(key=digest, order=order, count=1, strength=strength.astype(np.float64))
    single = single[~events["digest"].isin(stored["digest"])]
    return pd.concat([single, events.merge(stored, on="digest")], ignore_index=True).drop(columns="digest")


def unite_lines(stored: pd.DataFrame, later: pd.DataFrame) -> pd.DataFrame:
    """Different lines add up, and a line in both counts as often as where it is most."""
    both = pd.concat([stored, later], ignore_index=True).sort_values("count", kind="stable")
    return both.drop_duplicates(["event", "key"], keep="last")
