"""Run the user's query over files and frames, with DuckDB.

DuckDB never reads the user's files, since its guesses would turn `007` into 7. Our readers copy each table that the
query names to temporary Parquet files, and DuckDB can reach nothing else.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, TypeAlias

import duckdb
import pyarrow as pa

from nextlike.errors import NextlikeError
from nextlike.parsing.findings import format_list
from nextlike.parsing.table import Table
from nextlike.sources.base import Part
from nextlike.sources.duckdb_session import DuckDBSession
from nextlike.sources.formats.typed import read_arrow_batches
from nextlike.sources.part_names import find_shared_path, find_stem
from nextlike.sources.query_tables import QueryTable
from nextlike.sources.scratch import private_folder

PartsReader: TypeAlias = Callable[[str, Sequence[Part]], Iterator[Table]]

ALL_DATA = "data"
MEMORY_MB = 1000
_RESULT = "the query's result"


def name_tables(parts: Sequence[Part]) -> dict[str, list[Part]]:
    """The parts of each table, by the name of a file, of an export's parts or of a folder. `data` has them all."""
    folders: dict[str, list[Part]] = defaultdict(list)
    files: dict[str, list[Part]] = defaultdict(list)
    for part in parts:
        if part.folder:
            folders[find_stem(part.folder)].append(part)
        paths = filter(None, [find_shared_path(part) or part.path, part.path if part.is_alone else None])
        for name in dict.fromkeys(map(find_stem, paths)):
            files[name].append(part)
    tables = {ALL_DATA: list(parts)} | folders | files
    return {name: own_parts for name, own_parts in tables.items() if name}


def run_query(sql: str, tables: Mapping[str, Sequence[Part]], read_parts: PartsReader) -> Iterator[Table]:
    """Yield the result in pieces. Only the `tables` that the query names are read, by `read_parts`."""
    try:
        with private_folder() as folder, closing(_connect(folder)) as session:
            connection = session.connection
            tree = _parse(connection, sql)
            loaded = []
            for number, name in enumerate(_list_table_names(tree)):
                known_name = _find_table(name, tables)
                if known_name is not None:
                    pieces = read_parts(known_name, tables[known_name])
                    loaded.append(QueryTable(connection, name, pieces, folder / str(number)))
            schema, batches = session.stream(session.run(lambda: _bind(connection, sql, tree, loaded)))
            notes = [note for table in loaded for note in table.notes]
            for piece in read_arrow_batches(_RESULT, schema, batches):
                piece.notes.extend(notes)
                notes.clear()
                yield piece
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        raise _explain_failure(error, tables) from error


def _connect(folder: Path) -> DuckDBSession:
    # On one thread the rows come in the same order each time, so a seed or a checkpoint holds.
    session = DuckDBSession(folder / "spill", threads=1, memory_mb=MEMORY_MB)
    connection = session.connection
    connection.execute("SET TimeZone = 'UTC'")
    connection.execute("SET allowed_directories = [?]", [str(folder)])
    connection.execute("SET enable_external_access = false")
    return session


def _parse(connection: duckdb.DuckDBPyConnection, sql: str) -> Any:
    """The query's syntax tree. Anything but one SELECT is refused."""
    statements = connection.extract_statements(sql)
    if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
        raise NextlikeError("--sql takes one SELECT query, such as 'select * from orders join lines using (order_id)'.")
    [(tree,)] = connection.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()
    return json.loads(tree)


def _walk(tree: Any) -> Iterator[dict[str, Any]]:
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            yield node
            pending += node.values()
        elif isinstance(node, list):
            pending += node


def _list_table_names(tree: Any) -> list[str]:
    nodes = [node for node in _walk(tree) if node.get("type") == "BASE_TABLE"]
    return list({node["table_name"].lower(): node["table_name"] for node in nodes}.values())


def _find_table(name: str, tables: Mapping[str, object]) -> str | None:
    """The table that a query means: `order_lines`, "order-lines" and 'order-lines.csv' are the same."""
    for spelling in (name, find_stem(Path(name))):
        for normalise in (str, _as_identifier):
            found = [known for known in tables if normalise(known) == normalise(spelling)]
            if len(found) == 1:
                return found[0]
    return None


def _as_identifier(name: str) -> str:
    return re.sub(r"\W+", "_", name).strip("_").casefold()


def _bind(
    connection: duckdb.DuckDBPyConnection, sql: str, tree: Any, tables: Sequence[QueryTable]
) -> duckdb.DuckDBPyRelation:
    """The query on text. If it calculates, as `quantity > 0` does, the columns of numbers that it names are typed."""
    try:
        return connection.sql(sql)
    except duckdb.BinderException:
        named = {node["column_names"][-1].lower() for node in _walk(tree) if node.get("type") == "COLUMN_REF"}
        for table in tables:
            table.type_numbers(named)
        return connection.sql(sql)


def _explain_failure(error: Exception, tables: Mapping[str, object]) -> NextlikeError:
    reason = " ".join(re.split(r"\n\n|\n\s*Candidate functions|\nLINE", str(error))[0].split()).rstrip(".")
    known_tables = f"The tables are {format_list(tables, most=40)}."
    if isinstance(error, duckdb.PermissionException):
        return NextlikeError(f"--sql reads only the data that is given, as tables. {known_tables}")
    if "Table with name" in reason:
        return NextlikeError(f"--sql failed. {reason.partition('!')[0]}. {known_tables}")
    cure = " A text file's columns are text: cast them, as in day::date." if "VARCHAR" in reason else ""
    return NextlikeError(f"--sql failed. {reason}.{cure}")
