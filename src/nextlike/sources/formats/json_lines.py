"""JSON Lines: one object a line. A file that is one array of objects is read too.

Arrow parses the lines wherever each key keeps one type. It cannot read `7` and `"007"` into one column, or an array,
so the standard library's parser, which is several times slower, takes those.
"""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from nextlike.errors import NextlikeError
from nextlike.parsing.findings import quote_short
from nextlike.parsing.table import TEXT, NoRows, Table
from nextlike.parsing.values import to_numpy
from nextlike.sources.formats.base import FileFormat, InputFile
from nextlike.sources.formats.grid import check_width, find_original_row
from nextlike.sources.formats.spelling import objects_as_text
from nextlike.sources.formats.text import MAX_LINE_BYTES, Block
from nextlike.sources.formats.typed import convert_arrow, flatten_structs, make_table

_LINES_SUFFIXES = {".jsonl", ".ndjson"}
_JSON_START = re.compile(rb'\s*(?:(?:\[\s*)?\{\s*["}]|\[\s*\]\s*$)')  # an object, an array of objects, or []
_SAMPLE_BYTES = 2**16
_MAX_SAMPLE_KEYS = 1000
_MAX_EXACT_FLOAT = 2**53
_CURE = 'Write one object on each line, such as {"user": "u1", "item": "i1"}.'


class JsonFormat(FileFormat):
    """Reads JSON objects, with a column for each key."""

    def recognises(self, file: InputFile) -> bool:
        if file.suffixes & _LINES_SUFFIXES:
            return True  # even if empty: the format has no header, so that is how it says "no rows"
        return bool(file.head) and (".json" in file.suffixes or bool(_JSON_START.match(file.peek_text())))

    def read(self, file: InputFile) -> Iterator[Table]:
        blocks = (block for block in file.read_blocks() if not block.data.isspace())
        has_rows = False
        for block in blocks:
            if not has_rows and block.data.lstrip().startswith(b"["):
                whole_text = b"".join([block.data, *(later.data for later in blocks)])
                records = _parse_json(file.name, whole_text, block.first_line)
                yield _convert_records(file.name, records, place=lambda row: f"record {row + 1}")
            else:
                yield _read_lines(file.name, block)
            has_rows = True
        if not has_rows:
            raise NoRows(file.name)


def _read_lines(name: str, block: Block) -> Table:
    place = _number_lines(block)
    table = _parse_with_arrow(block.data)
    if table is not None:
        return convert_arrow(name, table, place)
    numbered_lines = enumerate(block.data.split(b"\n"), block.first_line)
    records = [_parse_json(name, line, number) for number, line in numbered_lines if line.strip()]
    return _convert_records(name, records, place)


def _number_lines(block: Block) -> Callable[[int], str]:
    """`Table.place` for the block's objects, between which there may be blank lines."""
    lines = pc.list_flatten(pc.split_pattern(pa.array([block.data], TEXT), "\n"))
    is_blank = pc.equal(pc.ascii_trim_whitespace(lines), "")
    blank_lines = np.flatnonzero(to_numpy(is_blank))
    first_line = block.first_line  # the function must not keep the block's text alive
    return lambda row: f"line {first_line + find_original_row(row, blank_lines)}"


def _parse_with_arrow(data: bytes) -> pa.Table | None:
    """The objects as a table, or None if Arrow cannot read them exactly."""
    sample_end = data.find(b"\n", _SAMPLE_BYTES) + 1 or len(data)
    try:
        sample = _call_arrow(data[:sample_end], schema=None)
        if sample.flatten().num_columns > _MAX_SAMPLE_KEYS:
            return None  # ids serve as keys: count them before a column is built for each
        # Text that looks like a time stays text, with its offset.
        time_keys = [field.name for field in sample.schema if pa.types.is_timestamp(field.type)]
        table = _call_arrow(data, schema=pa.schema(dict.fromkeys(time_keys, pa.string())))
    except pa.ArrowException:
        return None
    if any(map(_may_hold_rounded_ids, flatten_structs(table).columns)):
        return None
    keys_in_order = dict.fromkeys(sample.column_names + table.column_names)
    return table.select(list(keys_in_order))


def _call_arrow(data: bytes, schema: pa.Schema | None) -> pa.Table:
    return pyarrow.json.read_json(
        pa.BufferReader(data),
        read_options=pyarrow.json.ReadOptions(block_size=MAX_LINE_BYTES),
        parse_options=pyarrow.json.ParseOptions(explicit_schema=schema),
    )


def _may_hold_rounded_ids(column: pa.ChunkedArray) -> bool:
    """Arrow makes floats of all of a key's integers if one value has a fraction."""
    if not pa.types.is_floating(column.type):
        return False
    largest = pc.max(pc.abs(column)).as_py() or 0
    return bool(largest >= _MAX_EXACT_FLOAT)


def _parse_json(name: str, text: bytes, first_line: int) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        reason = getattr(error, "msg", error)
        raise NextlikeError(f"{name}, line {line}: not valid JSON ({reason}). {_CURE}") from None


def _convert_records(name: str, records: list[Any], place: Callable[[int], str]) -> Table:
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            raise NextlikeError(f"{name}, {place(row)}: {quote_short(json.dumps(record))} is no object. {_CURE}")
    records = [_flatten_record(record) for record in records]
    keys = list(dict.fromkeys(key for record in records for key in record))
    check_width(name, len(keys))
    columns = [objects_as_text(record.get(key) for record in records) for key in keys]
    return make_table(name, keys, columns, place)


def _flatten_record(record: dict[str, Any]) -> dict[str, Any]:
    """As `pandas.json_normalize` does, but without making floats of the ids of a key that is sometimes missing."""
    flat = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat.update({f"{key}.{inner_key}": cell for inner_key, cell in _flatten_record(value).items()})
        else:
            flat[key] = value
    return flat
