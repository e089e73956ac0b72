"""PostgreSQL's types as Arrow's, so that a table gives the cells that a Parquet file of it would."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, types

from nextlike.parsing.table import TEXT

if TYPE_CHECKING:
    from psycopg import Connection
    from psycopg.pq.abc import PGresult

_ARROW_TYPES = {
    "bool": pa.bool_(),
    "int2": pa.int16(),
    "int4": pa.int32(),
    "int8": pa.int64(),
    "float4": pa.float32(),
    "float8": pa.float64(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
}
# Types that are printed in a way of their own, with the expression that gives a plainer type, and that type's name.
_CONVERSIONS = {
    "interval": ("extract(epoch FROM {})::float8", "float8"),
    "money": ("{}::numeric", "numeric"),
    "vector": ("{}::float4[]", "_float4"),
    "halfvec": ("{}::float4[]", "_float4"),
}
_DESCRIBE_TYPES = """
    SELECT t.oid, t.typname, e.typname, e.typcategory = 'C' OR e.typname IN ('json', 'jsonb')
    FROM pg_type t LEFT JOIN pg_type e ON e.typarray = t.oid WHERE t.oid = ANY(%s::oid[])
"""
_LIST_SEPARATOR = "\x1f"  # ASCII's unit separator
_MAX_DECIMAL_DIGITS = 38
_MODIFIER_OFFSET = 4  # PostgreSQL adds it to a type's modifier
_ORDINARY_TIME = r"^\d{4}-\d\d-\d\d( [\d:.]+([-+]\d\d(:\d\d)?)?)?$"
_NULL = pa.scalar(None, TEXT)


@dataclass(frozen=True)
class Column:
    """A column of a query.

    Attributes:
        name: As the query names it. It never goes into SQL.
        alias: Its name in the statement that wraps the query.
        expression: What that statement selects for it.
        kind: The Arrow type of its values. Types that Arrow lacks, such as uuid and json, are text.
        is_numeric_text: Whether it is a `numeric` of no fixed scale. That stays text, so that no digit is lost.
    """

    name: str
    alias: str
    expression: str
    kind: pa.DataType
    is_numeric_text: bool = False


def describe_columns(connection: Connection[Any], description: PGresult) -> list[Column]:
    """The columns of a prepared statement."""
    positions = range(description.nfields)
    oids = [description.ftype(position) for position in positions]
    type_rows = {oid: rest for oid, *rest in connection.execute(_DESCRIBE_TYPES, [oids])}
    zone = str(connection.info.timezone)
    columns = []
    for position, oid in zip(positions, oids, strict=True):
        name = (description.fname(position) or b"").decode()
        alias = f"c{position}"
        type_name, element_name, holds_records = type_rows[oid]
        template, type_name = _CONVERSIONS.get(type_name, ("{}", type_name))
        element_name = "float4" if type_name == "_float4" else element_name
        expression = template.format(alias)
        kind = _choose_type(element_name or type_name, description.fmod(position), zone)
        if holds_records:
            expression = f"to_json({expression})"
        elif element_name:
            expression = f"nullif(array_to_string({expression}, chr({ord(_LIST_SEPARATOR)})), '')"
            kind = pa.list_(kind)
        columns.append(Column(name, alias, expression, kind, is_numeric_text=type_name == "numeric" and kind == TEXT))
    return columns


def _choose_type(type_name: str, modifier: int, zone: str) -> pa.DataType:
    if type_name == "timestamptz":
        return pa.timestamp("us", zone)
    if type_name == "numeric" and modifier >= _MODIFIER_OFFSET:
        precision, scale = divmod(modifier - _MODIFIER_OFFSET, 2**16)
        if scale <= precision <= _MAX_DECIMAL_DIGITS:
            return pa.decimal128(precision, scale)
    return _ARROW_TYPES.get(type_name, TEXT)


def parse_rows(block: bytearray, columns: list[Column]) -> pa.Table:
    """Parse the output of `COPY ... (FORMAT csv)`."""
    names = [column.name for column in columns]
    if not block:
        return pa.table([pa.array([], column.kind) for column in columns], names=names)
    aliases = [column.alias for column in columns]
    texts = csv.read_csv(
        pa.BufferReader(pa.py_buffer(block)),
        csv.ReadOptions(column_names=aliases, block_size=len(block), use_threads=False),
        csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        csv.ConvertOptions(
            column_types=dict.fromkeys(aliases, TEXT),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    values = []
    for column in columns:
        text = texts[column.alias].combine_chunks()
        if column.is_numeric_text:
            text = _tidy_numeric(text)
        values.append(_parse_values(text, column.kind))
    return pa.table(values, names=names)


def _tidy_numeric(text: pa.Array) -> pa.Array:
    """Whole numbers are spelled as integers, as those of other sources are, so that ids match."""
    return pc.replace_substring_regex(_blank_where(text, pc.equal(text, "NaN")), r"\.0+$", "")


def _parse_values(text: pa.Array, kind: pa.DataType) -> pa.Array:
    if types.is_list(kind):
        lists = pc.split_pattern(text, _LIST_SEPARATOR)
        entries = _parse_values(lists.values, kind.value_type)
        return pa.ListArray.from_arrays(lists.offsets, entries, mask=lists.is_null())
    if types.is_boolean(kind):
        return pc.equal(text, "t")
    if types.is_decimal(kind):
        return _blank_where(text, pc.equal(text, "NaN")).cast(kind)
    try:
        return text.cast(kind)
    except pa.ArrowInvalid:  # infinity, or a year such as 1 BC, stands for a time that is not known
        return _blank_where(text, pc.invert(pc.match_substring_regex(text, _ORDINARY_TIME))).cast(kind)


def _blank_where(text: pa.Array, mask: pa.Array) -> pa.Array:
    return pc.if_else(mask, _NULL, text) if mask.true_count else text


def name_type(kind: pa.DataType) -> str:
    """The type of a column that holds results of this type, as PostgreSQL's `format_type` spells it."""
    if types.is_boolean(kind):
        return "boolean"
    if types.is_decimal(kind) or types.is_uint64(kind):
        return "numeric"
    if types.is_integer(kind):
        return "bigint"
    if types.is_floating(kind):
        return "double precision"
    if types.is_timestamp(kind):
        return "timestamp with time zone" if kind.tz else "timestamp without time zone"
    return "date" if types.is_date(kind) else "text"
