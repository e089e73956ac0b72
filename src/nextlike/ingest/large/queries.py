"""The SQL that counts a large log's values, and sorts its rows into batches of whole histories.

Only ids and row numbers go through DuckDB. Sorting the other cells along with them takes several times as long.
"""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nextlike.data.fields import Array
from nextlike.ingest.large.database import LogDatabase
from nextlike.ingest.large.piece_files import PieceFiles
from nextlike.ingest.roles.roles import Roles
from nextlike.ingest.vocabulary import FLOATED
from nextlike.parsing.values import MISSING

# The sort key is one integer, which sorts faster than three: the piece, the batch, and the row number in the low bits.
_PIECE_SHIFT = 47
_BATCH_SHIFT = 31


class BatchCounts(NamedTuple):
    named: int  # batches of users' histories, which come first
    anonymous: int  # batches of visits that name no user


class PieceOrder(NamedTuple):
    """One piece's rows, sorted by batch and then by row number."""

    piece: int
    batch: Array
    row_number: Array


def count_values(database: LogDatabase, files: PieceFiles, name: str) -> pa.Table:
    """Each `value` of a column with its `count` and its `first_row`, in order of first appearance."""
    query = f"""
        SELECT {files.stored_name(name)} AS value, count(*) AS count, min(row_number) AS first_row
        FROM log GROUP BY value ORDER BY first_row
    """
    return pa.Table.from_batches(database.query(query, [name]))


def sort_into_batches(
    database: LogDatabase, files: PieceFiles, roles: Roles, guests: list[str], batches: BatchCounts
) -> Iterator[PieceOrder]:
    """Deal the users to batches by a hash of their ids.

    A row with no user goes with the only user of its session or order. Failing that it goes to an anonymous batch:
    beside just one of several users who share a visit, the reader would take it for theirs.
    """
    id_columns = [name for name in (roles.user, roles.session, roles.basket) if name]
    if roles.user and not batches.anonymous:
        rows = "log"
        batch = f"{_hash_id(files.stored_name(roles.user))} % {batches.named}"
    else:
        hashed = _hash_users_and_visits(database, files, roles, guests)
        find_visit_users = f"""
            CREATE TABLE visit_users AS
            SELECT visit_hash, min(user_hash) AS visit_user_hash FROM {hashed}
            GROUP BY visit_hash HAVING min(user_hash) = max(user_hash) AND count(user_hash) < count(*)
        """
        database.execute(find_visit_users, id_columns)
        rows = f"{hashed} LEFT JOIN visit_users USING (visit_hash)"
        named_batch = f"coalesce(user_hash, visit_user_hash) % {batches.named}"
        anonymous_batch = f"coalesce(visit_hash, row_number::UBIGINT) % {batches.anonymous} + {batches.named}"
        batch = f"coalesce({named_batch}, {anonymous_batch})"
    sort_key = f"(piece::BIGINT << {_PIECE_SHIFT}) | (({batch})::BIGINT << {_BATCH_SHIFT}) | row_number"
    chunks = database.query(f"SELECT {sort_key} AS sort_key FROM {rows} ORDER BY sort_key", id_columns)
    for piece, parts in groupby(_split_by_piece(chunks), key=itemgetter(0)):
        keys = np.concatenate([part for _, part in parts]) & (2**_PIECE_SHIFT - 1)
        yield PieceOrder(piece, batch=keys >> _BATCH_SHIFT, row_number=keys & (2**_BATCH_SHIFT - 1))


def _hash_users_and_visits(database: LogDatabase, files: PieceFiles, roles: Roles, guests: list[str]) -> str:
    """SQL for the log with a `user_hash` and a `visit_hash`, each null where a row has none."""
    database.register("missing_ids", pa.table({"id": MISSING}))
    database.register("missing_users", pa.table({"id": [*MISSING, *guests]}))

    def hash_unless_in(name: str | None, table: str) -> str:
        if name is None:
            return "NULL::UBIGINT"
        column = files.stored_name(name)
        return f"CASE WHEN {column} NOT IN (FROM {table}) THEN {_hash_id(column)} END"

    user = hash_unless_in(roles.user, "missing_users")
    session = hash_unless_in(roles.session, "missing_ids")
    order = hash_unless_in(roles.basket, "missing_ids")
    # The order's hash is inverted, since order 5 is not session 5.
    return f"(SELECT *, {user} AS user_hash, coalesce({session}, ~({order})) AS visit_hash FROM log)"


def _hash_id(column: str) -> str:
    """SQL for a hash of an id, equal for 14075 and 14075.0. The test spares most ids the slow pattern."""
    has_mark = f"contains({column}, '.') OR contains({column}, ',')"
    unfloated = rf"regexp_replace({column}, '{FLOATED.pattern}', '\1')"
    return f"hash(CASE WHEN {has_mark} THEN {unfloated} ELSE {column} END)"


def _split_by_piece(chunks: Iterator[pa.RecordBatch]) -> Iterator[tuple[int, Array]]:
    """Cut the sorted keys where the piece changes. Yields each part with its piece's number."""
    for chunk in chunks:
        keys = chunk["sort_key"].to_numpy()
        piece = keys >> _PIECE_SHIFT
        for part in np.split(keys, np.flatnonzero(piece[1:] != piece[:-1]) + 1):
            yield int(part[0] >> _PIECE_SHIFT), part
