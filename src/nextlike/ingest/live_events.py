"""Events that were posted to the server. Serving and `update` both merge them into stored histories here."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nextlike.data.events import NO_TIME, SECOND, UNKNOWN, Events
from nextlike.data.fields import Array
from nextlike.ingest.dataset import shift_anonymous_users
from nextlike.ingest.logs.batches import RowBatch
from nextlike.ingest.logs.dedup import DedupIndex
from nextlike.ingest.logs.lines import UNKNOWN_LINES
from nextlike.ingest.logs.live_matching import LIVE_MARK, Origin
from nextlike.ingest.logs.matching import CombinedEvents
from nextlike.ingest.logs.merging import Merged, merge_events
from nextlike.ingest.logs.reader import read_batch
from nextlike.ingest.request_history import as_log, select_used_columns
from nextlike.ingest.schema import Schema
from nextlike.ingest.vocabulary import Vocabulary
from nextlike.parsing.table import TEXT, Table

TEXT_FIELDS = ("item", "rating", "event", "quantity", "basket")
_BLANK_MARKS = {"order": -1, "session": -1, "lines": UNKNOWN_LINES}  # any other mark is 0


class LiveEvent(NamedTuple):
    user: str
    item: str
    time: int | None = None  # on the scale of the log's times. None where that is no date, and the client gave none.
    stamped: bool = False  # the time is the server's
    rating: str | None = None
    event: str | None = None
    quantity: str | None = None
    basket: str | None = None


class StoredEvents(NamedTuple):
    """All of a model's events, or some users' only."""

    schema: Schema
    events: Events
    dedup: DedupIndex
    named: int  # the first user code that is anonymous
    repeats: bool  # whether users take an item again


def merge_live_events(stored: StoredEvents, live: Sequence[LiveEvent], users: Vocabulary, items: Vocabulary) -> Merged:
    """The stored events with the `live` ones among them, by the rules of a later log.

    Args:
        stored: What the model holds.
        live: In the order of their posting.
        users: Has the stored users' codes, and one for each user of `live`.
        items: The same for items.
    """
    earlier = shift_anonymous_users(stored.events, stored.named, len(users))
    user = users.codes([event.user for event in live])
    item = items.codes([event.item for event in live])
    table, log_schema = _tabulate(live, user, item, stored.schema)
    batch = RowBatch.whole(table)
    parsed = read_batch(batch, log_schema, _find_times(stored, earlier, live, user, item), funnels=False)
    rows = parsed.rows
    later = replace(parsed.events, users=earlier.users, user=user[rows], item=item[rows])

    origin = np.array([Origin.STAMPED if event.stamped else Origin.POSTED for event in live], np.int8)
    # A posted event has no line number, so its quantity is not added to that of its exported twin.
    given = {name: column[rows] for name, column in parsed.row_marks.items() if name != "lines"}
    given[LIVE_MARK] = origin[rows]
    marks = {}
    for name, column in ({LIVE_MARK: np.zeros(len(earlier), np.int8)} | stored.dedup.marks).items():
        blank = np.full(len(later), _BLANK_MARKS.get(name, 0), column.dtype)
        marks[name] = np.concatenate([column, given.get(name, blank)])
    combined = CombinedEvents(stored.schema, earlier, later, replace(stored.dedup, marks=marks), len(users))
    # With no time or order to tell by, an item that is posted again is taken again, if users do that.
    all_new = stored.repeats and not stored.schema.tells_by_time and stored.schema.roles.basket is None
    return merge_events(combined, applied=np.zeros(len(later), bool), all_new=all_new)


def _tabulate(live: Sequence[LiveEvent], user: Array, item: Array, schema: Schema) -> tuple[Table, Schema]:
    """Codes stand for the ids, so that two spellings of one id are one."""
    cells = {name: [getattr(event, name) for event in live] for name in TEXT_FIELDS}
    cells["item"] = list(map(str, item.tolist()))
    columns = {name: pa.array(texts, TEXT) for name, texts in cells.items() if any(texts)}
    table = Table("the store", columns, True, lambda row: f"event {row + 1}")
    table = replace(table, columns=select_used_columns(table, schema))
    table, log_schema = as_log(table, schema)
    user_column = [event.user for event in live] if log_schema.roles.session else list(map(str, user.tolist()))
    return replace(table, columns=table.columns | {"user": pa.array(user_column, TEXT)}), log_schema


def _find_times(
    stored: StoredEvents, earlier: Events, live: Sequence[LiveEvent], user: Array, item: Array
) -> Array | None:
    """Each event's time, or None if the log has no order. Without one, an event takes its user's next position."""
    schema = stored.schema
    if not schema.clock.columns:
        return np.arange(len(live)) * SECOND if schema.file_order else None
    time = np.array([NO_TIME if event.time is None else event.time for event in live], np.int64)
    is_untimed = time == NO_TIME
    if not is_untimed.any():
        return time
    origin = stored.dedup.marks.get(LIVE_MARK, np.zeros(len(earlier), np.int8))
    order = np.argsort(user, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(user[order])) + 1):
        own = slice(*earlier.offsets[user[rows[0]] : user[rows[0]] + 2])
        exported = origin[own] == Origin.EXPORTED.value
        untimed = rows[is_untimed[rows]]
        copies = _count_exported(earlier.item[own][exported].tolist(), item[untimed].tolist(), stored.repeats)
        if copies:
            time[untimed[:copies]] = earlier.time[own][exported][-copies:]
        _continue_positions(time, rows, live, last=int(earlier.time[own].max(initial=0)))
    return time


def _count_exported(exported: list[int], posted: list[int], repeats: bool) -> int:
    """How many of the first posted items end the exported history. One alone may as well be a repeat."""
    for start in range(max(len(exported) - len(posted), 0), len(exported)):
        count = len(exported) - start
        if exported[start] == posted[0] != UNKNOWN and exported[start:] == posted[:count]:
            return 0 if repeats and count == 1 else count
    return 0


def _continue_positions(time: Array, rows: Array, live: Sequence[LiveEvent], last: int) -> None:
    """Fill in the times of one user's `rows`. The lines of a basket share a position."""
    of_basket: dict[str | None, int] = {}
    for row in rows.tolist():
        basket = live[row].basket
        if time[row] == NO_TIME:
            time[row] = of_basket.get(basket, last + SECOND)
        if basket is not None:
            of_basket.setdefault(basket, int(time[row]))
        last = max(last, int(time[row]))
