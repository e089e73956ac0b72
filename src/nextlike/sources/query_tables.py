"""One table of the user's query: a view in DuckDB, over temporary Parquet files."""

import glob
from collections.abc import Collection, Iterator
from pathlib import Path

import duckdb
import pyarrow as pa
from pyarrow import parquet

from nextlike.parsing import names
from nextlike.parsing.table import TEXT, NoRows, Table

# Numbers with no leading zero, and few enough digits for their type to hold them all.
_INTEGER = r"0|-?[1-9]\d{0,17}"
_DECIMAL = r"-?(0|[1-9]\d{0,14})(\.\d+)?"


class QueryTable:
    """Copies `pieces` into `folder`, and makes them known to DuckDB as `name`. Typed columns keep their types.

    Attributes:
        notes: Those of the pieces.
    """

    def __init__(self, connection: duckdb.DuckDBPyConnection, name: str, pieces: Iterator[Table], folder: Path) -> None:
        self.notes: list[str] = []
        self._name = name
        folder.mkdir()
        files = []
        for number, rows in enumerate(self._convert(pieces)):
            path = folder / f"{number}.parquet"
            parquet.write_table(rows, path, use_dictionary=False, row_group_size=2**17)
            files.append(glob.escape(str(path)))
        self._rows = connection.read_parquet(files, union_by_name=True, hive_partitioning=False)
        self._rows.create_view(name)

    def type_numbers(self, columns: Collection[str]) -> None:
        """Make numbers of those of these columns, in lower case, that hold only numbers and are not ids."""
        expressions = []
        for name, kind in zip(self._rows.columns, self._rows.types, strict=True):
            column = _quote(name)
            is_candidate = name.lower() in columns and str(kind) == "VARCHAR" and not _is_id(name)
            number_type = self._find_number_type(column) if is_candidate else None
            expressions.append(f"{column}::{number_type} AS {column}" if number_type else column)
        self._rows.project(", ".join(expressions)).create_view(self._name, replace=True)

    def _find_number_type(self, column: str) -> str | None:
        for number_type, pattern in (("BIGINT", _INTEGER), ("DOUBLE", _DECIMAL)):
            others = self._rows.filter(f"NOT regexp_full_match({column}, '{pattern}')")
            if not others.limit(1).fetchall():
                return number_type
        return None

    def _convert(self, pieces: Iterator[Table]) -> Iterator[pa.Table]:
        try:
            for piece in pieces:
                self.notes += piece.notes
                yield piece.typed if isinstance(piece.typed, pa.Table) else pa.table(piece.columns)
        except NoRows as empty:
            if not empty.header:
                raise
            yield pa.table({name: pa.array([], TEXT) for name in empty.header})


def _is_id(name: str) -> bool:
    return names.is_id_name(name) or any(name in role for role in (names.USER, names.ITEM, names.BASKET, names.SESSION))


def _quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
