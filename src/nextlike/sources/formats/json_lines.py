"""JSON Lines: one object a line. A file that is one array of objects is read too."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from nextlike.errors import NextlikeError
from nextlike.parsing.findings import shortened
from nextlike.parsing.table import TEXT, NoRows, Table
from nextlike.sources.formats import grid
from nextlike.sources.formats.frames import read_arrow, typed_table
from nextlike.sources.formats.spelling import objects_as_text
from nextlike.sources.formats.text import MAX_LINE_BYTES, Block

_CURE = 'Write one object on each line, such as {"user": "u1", "item": "i1"}.'


def read_json(name: str, blocks: Iterator[Block]) -> Iterator[Table]:
    found = False
    for data, line in (block for block in blocks if not block.data.isspace()):
        if not found and data.lstrip().startswith(b"["):
            records = _loads(name, b"".join([data, *(block.data for block in blocks)]), line)
            yield _read_records(name, records, lambda row: f"record {row + 1}")
        else:
            yield _read_lines(name, data, line)
        found = True
    if not found:
        raise NoRows(name)


def _read_lines(name: str, data: bytes, first_line: int) -> Table:
    lines = pc.list_flatten(pc.split_pattern(pa.array([data], TEXT), "\n"))
    filled = pc.not_equal(pc.ascii_trim_whitespace(lines), "").to_numpy(zero_copy_only=False)
    blank = np.flatnonzero(~filled)
    del lines

    def place(row: int) -> str:
        return f"line {grid.index_before_dropping(row, blank) + first_line}"

    if (table := _parse_uniform(data)) is not None:
        return read_arrow(name, table, place)
    records = [_loads(name, line, number) for number, line in enumerate(data.split(b"\n"), first_line) if line.strip()]
    return _read_records(name, records, place)


def _parse_uniform(data: bytes) -> pa.Table | None:
    """Arrow's fast parser, or None where it is not exact: a key whose type varies, or an integer that it rounds."""

    def parse(text: bytes, schema: pa.Schema | None) -> pa.Table:
        blocks = pyarrow.json.ReadOptions(block_size=MAX_LINE_BYTES)
        return pyarrow.json.read_json(pa.BufferReader(text), blocks, pyarrow.json.ParseOptions(explicit_schema=schema))

    try:
        head = parse(data[: data.find(b"\n", 2**16) + 1 or None], None)
        if head.flatten().num_columns > 1000:
            return None  # ids serve as keys: count them before a column is built for each
        # Text that looks like a time stays text, with its offset.
        times = [field.name for field in head.schema if pa.types.is_timestamp(field.type)]
        table = parse(data, pa.schema(dict.fromkeys(times, pa.string())))
    except pa.ArrowException:
        return None
    for column in table.columns:
        if pa.types.is_floating(column.type) and (pc.max(pc.abs(column)).as_py() or 0) >= 2**53:
            return None
    return table.select(list(dict.fromkeys(head.column_names + table.column_names)))


def _loads(name: str, text: bytes, first_line: int) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        raise NextlikeError(f"{name}, line {line}: not valid JSON ({getattr(error, 'msg', error)}). {_CURE}") from None


def _read_records(name: str, records: list[Any], place: Callable[[int], str]) -> Table:
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            raise NextlikeError(f"{name}, {place(row)}: {shortened(json.dumps(record))} is no object. {_CURE}")
    records = [_flattened(record) for record in records]
    keys = list(dict.fromkeys(key for record in records for key in record))
    grid.check_width(name, len(keys))
    return typed_table(name, keys, [objects_as_text(record.get(key) for record in records) for key in keys], place)


def _flattened(record: dict[str, Any]) -> dict[str, Any]:
    flat = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat.update({f"{key}.{inner}": cell for inner, cell in _flattened(value).items()})
        else:
            flat[key] = value
    return flat
