"""What is written to the store and read from it.

Every change takes the next position, and writers take turns. So whoever has read up to a position has missed nothing
before it, and one number says what a model has learned.
"""

import json
import os
import time
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from nextlike.data.events import DAY
from nextlike.errors import NextlikeError
from nextlike.event_store.databases import Row, StoreUnavailable, open_database
from nextlike.event_store.entries import FORGOTTEN, MERGED, Head, Outcome, Posted, Removal
from nextlike.event_store.tables import STORE_VERSION, TABLES
from nextlike.ingest.hashing import hash_texts
from nextlike.ingest.live_events import LiveEvent
from nextlike.ingest.posted_items import PostedCell, PostedItem
from nextlike.parsing.table import TEXT

RETRY_DAYS = 7  # for so long after its posting, a deleted event is known again by its id
PRUNED_AT_ONCE = 2_000
_VALUES_AT_ONCE = 500
_EVENT_COLUMNS = "user_id, item_id, time, stamped, rating, event, quantity, basket"  # as in `LiveEvent`
_BETWEEN = "position > ? AND position <= ?"


@dataclass
class _Counters:
    position: int
    last_stamp: int

    def take_position(self) -> int:
        self.position += 1
        return self.position

    def take_stamp(self) -> int:
        """Later than any before it, though the machines' clocks differ."""
        self.last_stamp = max(read_clock(), self.last_stamp + 1)
        return self.last_stamp


def read_clock() -> int:
    return time.time_ns() // 1000


def hash_users(users: Sequence[str]) -> list[int]:
    """The hashes by which a model lists its forgotten users."""
    return hash_texts(pa.array(users, TEXT)).tolist() if users else []


class EventStore:
    """One connection. Use it from one thread at a time. Every method may raise `StoreUnavailable`.

    Attributes:
        name: The path or the URL, without its password.
    """

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self._database = open_database(location)
        self.name = self._database.name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """The next call connects again."""
        self._database.close()

    def create(self) -> None:
        """Make the file and the tables, unless they are there."""
        database = self._database
        try:
            self.read_head()
        except StoreUnavailable:
            database.close()
            database.may_create = True
            with database.writing():
                for table in TABLES:
                    database.execute("CREATE " + table.format(key=database.key_type))
                if not database.execute("SELECT id FROM nextlike_store"):
                    database.execute(
                        "INSERT INTO nextlike_store VALUES (?, ?, 0, 0)", [uuid.uuid4().hex, STORE_VERSION]
                    )
        finally:
            database.may_create = False

    def read_head(self) -> Head:
        rows = self._database.execute("SELECT id, position, version FROM nextlike_store")
        if not rows:
            raise StoreUnavailable(f"The table nextlike_store of {self.name} was emptied. Restart the server.")
        store_id, position, version = rows[0]
        if version > STORE_VERSION:
            raise NextlikeError(f"The store {self.name} was made by a newer nextlike. Upgrade nextlike to use it.")
        return Head(store_id, position)

    def add_events(self, requests: Sequence[Sequence[Posted]]) -> list[Outcome]:
        """Store the events of several requests together, but for retries and deleted users' old events."""
        everything = [posted for request in requests for posted in request]
        users = list({posted.event.user for posted in everything})
        hashes = dict(zip(users, hash_users(users), strict=True))
        keys = {posted: posted.make_retry_key() for posted in everything}
        dated_users = {hashes[posted.event.user] for posted in everything if posted.date is not None}
        rows: list[Row] = []
        outcomes = []
        with self._changing() as counters:
            now = read_clock()
            seen = self._find_keys("nextlike_events", keys.values())
            deleted_keys = self._find_keys("nextlike_deleted_keys", keys.values())
            deletion_times = self._read_deletion_times(dated_users)
            for request in requests:
                duplicates = deleted = 0
                for posted in request:
                    event, key, user_hash = posted.event, keys[posted], hashes[posted.event.user]
                    deletion_time = deletion_times.get(user_hash)
                    is_old = posted.date is not None and deletion_time is not None and posted.date <= deletion_time
                    if is_old or key in deleted_keys:
                        deleted += 1
                    elif key is not None and key in seen:
                        duplicates += 1
                    else:
                        seen.add(key)
                        stamp = counters.take_stamp() if event.stamped else event.time
                        fields = (event.user, event.item, stamp, int(event.stamped), *event[4:])
                        rows.append((counters.take_position(), now, user_hash, posted.id, key, *fields))
                outcomes.append(Outcome(len(request) - duplicates - deleted, duplicates, deleted))
            self._database.execute_many(f"INSERT INTO nextlike_events VALUES ({_list_marks(13)})", rows)
        return outcomes

    def merge(self, visitor: str, user: str) -> int:
        """Give the visitor's events to the user, and return their number. They count as posted now."""
        visitor_hash, user_hash = hash_users([visitor, user])
        with self._changing() as counters:
            query = "SELECT position FROM nextlike_events WHERE user_hash = ? ORDER BY position"
            moved = self._database.execute(query, [visitor_hash])
            if moved:
                self._insert_removals(counters, [visitor_hash], MERGED, counters.take_stamp(), account_hash=user_hash)
                rows = [(counters.take_position(), user_hash, user, position) for (position,) in moved]
                statement = "UPDATE nextlike_events SET position = ?, user_hash = ?, user_id = ? WHERE position = ?"
                self._database.execute_many(statement, rows)
        return len(moved)

    def forget(self, user_hashes: Collection[int], *, stamp: bool = True) -> tuple[int, int]:
        """Delete these users' events, and list them for models to forget. Returns the count and the last position.

        So too for the ids that they had as visitors, under which an export may have their events.
        """
        with self._changing() as counters:
            user_hashes = self._add_merged_visitors(user_hashes)
            counts = self._execute_in("SELECT count(*) FROM nextlike_events WHERE user_hash IN ({})", [*user_hashes])
            self._execute_in(
                "INSERT INTO nextlike_deleted_keys SELECT retry_key, posted FROM nextlike_events "
                "WHERE user_hash IN ({}) AND retry_key IS NOT NULL",
                [*user_hashes],
            )
            self._execute_in("DELETE FROM nextlike_events WHERE user_hash IN ({})", [*user_hashes])
            removal_time = counters.take_stamp() if stamp else 0
            self._insert_removals(counters, user_hashes, FORGOTTEN, removal_time)
        self._database.wipe_deleted()
        return sum(count for (count,) in counts), counters.position

    def put_items(self, items: Sequence[PostedItem]) -> int | None:
        """Store cells and stock. Returns the position of the last item with cells, if any has them."""
        with self._changing() as counters:
            query = "SELECT item_id, cells FROM nextlike_items WHERE item_id IN ({})"
            earlier = {row[0]: row[1] for row in self._execute_in(query, [each.item for each in items if each.cells])}
            described, stock = [], []
            for item, cells, in_stock in items:
                if in_stock is not None:
                    stock.append((item, counters.take_position(), int(in_stock)))
                if cells:
                    position = counters.take_position()
                    changes = {column: [text, position, read_clock()] for column, text in cells.items()}
                    earlier[item] = json.dumps(json.loads(earlier.get(item, "{}")) | changes)
                    described.append((item, position, earlier[item]))
            for table, column, rows in (("nextlike_items", "cells", described), ("nextlike_stock", "in_stock", stock)):
                self._database.execute_many(
                    f"INSERT INTO {table} VALUES (?, ?, ?) ON CONFLICT (item_id) "
                    f"DO UPDATE SET position = excluded.position, {column} = excluded.{column}",
                    rows,
                )
        return described[-1][1] if described else None

    def prune(self, learned: int, keep_days: int | None) -> bool:
        """Delete some of what is no longer needed, and return whether there may be more.

        Args:
            learned: Events after this position stay.
            keep_days: So do those that were posted within so many days. None keeps all.
        """
        now = read_clock()
        old = []
        if keep_days is not None:
            query = (
                f"SELECT position, posted FROM nextlike_events WHERE position <= ? ORDER BY 1 LIMIT {PRUNED_AT_ONCE}"
            )
            oldest = self._database.execute(query, [learned])
            old = [position for position, posted in oldest if posted < now - keep_days * DAY]
        with self._database.writing():
            self._execute_in("DELETE FROM nextlike_events WHERE position IN ({})", old)
            self._database.execute("DELETE FROM nextlike_deleted_keys WHERE posted < ?", [now - RETRY_DAYS * DAY])
        return bool(old)

    def advance_to(self, position: int) -> None:
        """Let later changes come after `position`, which a store restored from a backup may not have reached."""
        with self._changing() as counters:
            counters.position = max(counters.position, position)

    def read_events(self, after: int, until: int) -> list[LiveEvent]:
        query = f"SELECT {_EVENT_COLUMNS} FROM nextlike_events WHERE {_BETWEEN} ORDER BY position"
        return list(map(LiveEvent._make, self._database.execute(query, [after, until])))

    def read_latest_events(self, user_hashes: Sequence[int], after: int, most: int) -> list[LiveEvent]:
        """Up to `most` events of each of a few users, in the order of their posting."""
        of_user = (
            f"SELECT * FROM (SELECT position, {_EVENT_COLUMNS} FROM nextlike_events "
            f"WHERE user_hash = ? AND position > ? ORDER BY position DESC LIMIT {most}) AS latest"
        )
        values = [value for user_hash in user_hashes for value in (user_hash, after)]
        rows = self._database.execute(" UNION ALL ".join([of_user] * len(user_hashes)), values)
        return [LiveEvent._make(row[1:]) for row in sorted(rows, key=lambda row: row[0])]

    def read_active_users(self, after: int, until: int) -> list[int]:
        """The hash of the user of each event."""
        rows = self._database.execute(f"SELECT user_hash FROM nextlike_events WHERE {_BETWEEN}", [after, until])
        return [user_hash for (user_hash,) in rows]

    def read_removals(self, after: int, until: int) -> list[Removal]:
        query = f"SELECT * FROM nextlike_removals WHERE {_BETWEEN} ORDER BY position"
        return list(map(Removal._make, self._database.execute(query, [after, until])))

    def read_all_removals(self, until: int, learned: int) -> list[Removal]:
        """Every forgotten user, and the merges after the position `learned`."""
        query = "SELECT * FROM nextlike_removals WHERE position <= ? AND (reason = ? OR position > ?) ORDER BY position"
        return list(map(Removal._make, self._database.execute(query, [until, FORGOTTEN, learned])))

    def read_forgotten(self) -> list[Removal]:
        position = self.read_head().position
        return self.read_all_removals(position, learned=position)

    def read_cells(self, after: int) -> tuple[list[PostedCell], int]:
        """The items' cells that changed, and the position of the last change."""
        query = "SELECT item_id, cells, position FROM nextlike_items WHERE position > ? ORDER BY position"
        rows = self._database.execute(query, [after])
        changed = [
            PostedCell(item, column, text, posted)
            for item, cells, _ in rows
            for column, (text, position, posted) in json.loads(cells).items()
            if position > after
        ]
        return changed, rows[-1][2] if rows else after

    def read_stock(self, after: int) -> list[tuple[str, bool]]:
        query = "SELECT item_id, in_stock FROM nextlike_stock WHERE position > ? ORDER BY position"
        return [(item, bool(in_stock)) for item, in_stock in self._database.execute(query, [after])]

    @contextmanager
    def _changing(self) -> Iterator[_Counters]:
        with self._database.writing():
            rows = self._database.execute("SELECT position, last_stamp FROM nextlike_store")
            if not rows:
                self.read_head()  # which says what is wrong
            counters = _Counters(*rows[0])
            yield counters
            statement = "UPDATE nextlike_store SET position = ?, last_stamp = ?"
            self._database.execute(statement, [counters.position, counters.last_stamp])

    def _find_keys(self, table: str, keys: Collection[str | None]) -> set[str | None]:
        rows = self._execute_in(f"SELECT retry_key FROM {table} WHERE retry_key IN ({{}})", [*filter(None, keys)])
        return {key for (key,) in rows}

    def _read_deletion_times(self, user_hashes: Collection[int]) -> dict[int, int]:
        query = f"SELECT user_hash, max(time) FROM nextlike_removals WHERE reason = '{FORGOTTEN}'"
        rows = self._execute_in(query + " AND user_hash IN ({}) GROUP BY user_hash", [*user_hashes])
        return {user_hash: latest for user_hash, latest in rows if latest}

    def _add_merged_visitors(self, user_hashes: Collection[int]) -> set[int]:
        """These users, and the visitors who were merged into them. The store then no longer ties the two."""
        found: set[int] = set()
        accounts = [*user_hashes]
        while accounts:
            found.update(accounts)
            rows = self._execute_in("SELECT user_hash FROM nextlike_removals WHERE account_hash IN ({})", accounts)
            self._execute_in("UPDATE nextlike_removals SET account_hash = NULL WHERE account_hash IN ({})", accounts)
            accounts = [*{visitor for (visitor,) in rows} - found]
        return found

    def _insert_removals(
        self, counters: _Counters, user_hashes: Collection[int], reason: str, when: int, account_hash: int | None = None
    ) -> None:
        rows = [(counters.take_position(), user_hash, reason, when, account_hash) for user_hash in user_hashes]
        self._database.execute_many("INSERT INTO nextlike_removals VALUES (?, ?, ?, ?, ?)", rows)

    def _execute_in(self, statement: str, values: Row) -> list[Row]:
        """Run a statement that has `IN ({})` for the values, a few hundred at a time."""
        rows = []
        for start in range(0, len(values), _VALUES_AT_ONCE):
            some = values[start : start + _VALUES_AT_ONCE]
            rows += self._database.execute(statement.format(_list_marks(len(some))), some)
        return rows


def _list_marks(count: int) -> str:
    return ", ".join("?" * count)
