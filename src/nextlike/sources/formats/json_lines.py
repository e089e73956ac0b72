"""JSON Lines: one object a line. Arrays, and objects over several lines, are read too.

Arrow parses the lines wherever each key keeps one type. It cannot read `7` and `"007"` into one column, or an array,
so the standard library's parser, which is several times slower, takes those.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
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
from nextlike.sources.formats.json_documents import (
    CURE,
    MAX_DEPTH,
    explain_bad_json,
    explain_depth,
    flatten_record,
    list_rows,
    read_values,
    unwrap,
)
from nextlike.sources.formats.spelling import objects_as_text
from nextlike.sources.formats.text import MAX_LINE_BYTES, Block
from nextlike.sources.formats.typed import convert_arrow, make_table

_LINES_SUFFIXES = {".jsonl", ".ndjson"}
_JSON_START = re.compile(rb'\s*(?:(?:\[\s*)?\{\s*["}]|\[\s*\]\s*$)')  # an object, an array of objects, or []
_SAMPLE_BYTES = 2**16
_MAX_SAMPLE_KEYS = 1000
_MAX_EXACT_FLOAT = 2**53
_WHOLE_LINE = re.compile(rb"\s*\{[^\n]*\}[ \t]*\n\s*\S")  # an object on one line, with more after it


class JsonFormat(FileFormat):
    """Reads JSON objects, with a column for each key."""

    def recognises(self, file: InputFile) -> bool:
        if file.suffixes & _LINES_SUFFIXES:
            return True  # even if empty: the format has no header, so that is how it says "no rows"
        return bool(file.head) and (".json" in file.suffixes or bool(_JSON_START.match(file.peek_text())))

    def read(self, file: InputFile) -> Iterator[Table]:
        blocks = file.read_blocks()
        first = next(blocks)
        is_lines = bool(_WHOLE_LINE.match(first.data))
        blocks = chain(iter([first]), blocks)  # iter() lets go of the block once it has been read
        del first
        if is_lines:
            yield from (_read_lines(file.name, block) for block in blocks if not block.data.isspace())
        else:
            yield from _read_documents(file.name, blocks)


def _read_documents(name: str, blocks: Iterator[Block]) -> Iterator[Table]:
    batches = read_values(name, blocks)
    first = next(batches, [])
    second = next(batches, None) if len(first) == 1 else []
    if second is None:
        first = list_rows(first[0])
    wrapped = unwrap(name, first[0]) if second is None and len(first) == 1 else None
    notes = []
    if wrapped:
        key, first = wrapped
        notes.append(f"Read the objects under {quote_short(key)}.")
    start = 0
    for records in filter(None, chain([first, second], batches)):
        table = _convert_records(name, records, place=_number_records(start))
        yield replace(table, notes=notes if start == 0 else [])
        start += len(records)
    if start == 0:
        raise NoRows(name)


def _number_records(start: int) -> Callable[[int], str]:
    return lambda row: f"record {start + row + 1}"


def _read_lines(name: str, block: Block) -> Table:
    place = _number_lines(block)
    table = parse_with_arrow(block.data)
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


def parse_with_arrow(data: bytes) -> pa.Table | None:
    """The objects as a table, or None if Arrow cannot read them exactly."""
    sample_end = data.find(b"\n", _SAMPLE_BYTES) + 1 or len(data)
    try:
        sample = _call_arrow(data[:sample_end], schema=None)
        if _count_keys(sample.schema) > _MAX_SAMPLE_KEYS:
            return None  # ids serve as keys: count them before a column is built for each
        table = _call_arrow(data, schema=pa.schema(_list_time_fields(sample.schema)))
    except (pa.ArrowException, RecursionError):
        return None
    if not all(_is_exact(chunk, depth=1) for column in table.columns for chunk in column.chunks):
        return None
    keys_in_order = dict.fromkeys(sample.column_names + table.column_names)
    return table.select(list(keys_in_order))


def _call_arrow(data: bytes, schema: pa.Schema | None) -> pa.Table:
    return pyarrow.json.read_json(
        pa.BufferReader(data),
        read_options=pyarrow.json.ReadOptions(block_size=MAX_LINE_BYTES),
        parse_options=pyarrow.json.ParseOptions(explicit_schema=schema),
    )


def _count_keys(fields: Iterable[pa.Field]) -> int:
    kinds = (field.type.value_type if pa.types.is_list(field.type) else field.type for field in fields)
    return sum(_count_keys(kind) if pa.types.is_struct(kind) else 1 for kind in kinds)


def _list_time_fields(fields: pa.Schema | pa.StructType) -> list[pa.Field]:
    """The fields that hold times, at any depth, as text: a time keeps its offset so."""
    as_text = [field.with_type(_replace_times(field.type)) for field in fields]
    return [field for field, given in zip(as_text, fields, strict=True) if field != given]


def _replace_times(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_list(kind):
        return pa.list_(_replace_times(kind.value_type))
    if pa.types.is_struct(kind):
        # Arrow still infers the fields that are left out, and would refuse a fraction in a field named as whole.
        time_fields = _list_time_fields(kind)
        return pa.struct(time_fields) if time_fields else kind
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _is_exact(values: pa.Array, depth: int) -> bool:
    """Arrow makes floats of all of a key's integers if one value has a fraction. Too deep a value is refused later."""
    if depth > MAX_DEPTH:
        return False
    if pa.types.is_list(values.type):
        return _is_exact(values.flatten(), depth + 1)
    if pa.types.is_struct(values.type):
        return all(_is_exact(field, depth + 1) for field in values.flatten())
    return not pa.types.is_floating(values.type) or (pc.max(pc.abs(values)).as_py() or 0) < _MAX_EXACT_FLOAT


def _parse_json(name: str, text: bytes, first_line: int) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise explain_bad_json(name, error, first_line) from None


def _convert_records(name: str, records: list[Any], place: Callable[[int], str]) -> Table:
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            raise NextlikeError(f"{name}, {place(row)}: {quote_short(json.dumps(record))} is no object. {CURE}")
    columns = tabulate_records(name, records)
    return make_table(name, list(columns), list(columns.values()), place)


def tabulate_records(name: str, records: list[dict[str, Any]]) -> dict[str, pa.Array]:
    """A column of text for each key of the objects. `name` is the source's, for messages."""
    records = [flatten_record(name, record) for record in records]
    keys = list(dict.fromkeys(key for record in records for key in record))
    check_width(name, len(keys))
    try:
        return {key: objects_as_text(record.get(key) for record in records) for key in keys}
    except RecursionError:
        raise explain_depth(name) from None
