"""Cells that hold an object or a list of objects, as JSON or as Python prints them, parsed into columns of text."""

import ast
import json
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.fields import Array
from nextlike.parsing.cell_errors import make_cell_error
from nextlike.parsing.table import TEXT, Table
from nextlike.parsing.values import blank_missing, matches, to_numpy
from nextlike.sources.formats.grid import check_width
from nextlike.sources.formats.json_lines import parse_with_arrow, tabulate_records
from nextlike.sources.formats.spelling import as_text, join_texts
from nextlike.sources.formats.typed import flatten_structs

OBJECTS = r"""(?s)^(?:\[\s*)?\{\s*["'][^\n]*?["']\s*:.*\}\s*\]?$"""  # one or more


class Records(NamedTuple):
    fields: dict[str, pa.Array]  # text, with an entry for each object
    counts: Array  # of the objects in each row


def parse_records(table: Table, name: str) -> Records:
    """The objects in the column `name`, in order. Refuses a cell that holds anything else."""
    cells = blank_missing(table.columns[name]).fill_null("")
    cells = pc.replace_substring(cells, "}|{", "},{")  # as `spelling` joins the entries of a typed list
    lists = pc.if_else(matches(cells, r"^\["), cells, join_texts("[", cells, "]"))
    return _parse_quickly(table.name, lists) or _parse_one_by_one(table, name, lists)


def _parse_quickly(source_name: str, lists: pa.Array) -> Records | None:
    lines = join_texts('{"list":', pc.replace_substring(lists, "\n", " "), "}\n")
    text = pc.binary_join(pa.LargeListArray.from_arrays([0, len(lines)], lines), pa.scalar("", TEXT))
    parsed = parse_with_arrow(text[0].as_buffer().to_pybytes())
    if parsed is None or parsed.shape != (len(lists), 1):
        return None
    column = parsed["list"].combine_chunks()
    entries = column.flatten()
    if not pa.types.is_struct(entries.type) or entries.null_count:
        return None
    check_width(source_name, entries.type.num_fields)
    fields = flatten_structs(pa.Table.from_struct_array(entries))
    texts = {name: as_text(fields[name]) for name in fields.column_names}
    return Records(texts, to_numpy(pc.list_value_length(column)))


def _parse_one_by_one(table: Table, name: str, lists: pa.Array) -> Records:
    records: list[Any] = []
    counts = np.zeros(len(lists), np.int64)
    for row, text in enumerate(lists.to_pylist()):
        entries = _parse_list(text)
        if entries is None:
            problem = "is not a list of objects, as this column's cells are. Correct it, or leave the cell empty."
            raise make_cell_error(table, name, row, problem)
        records += entries
        counts[row] = len(entries)
    return Records(tabulate_records(table.name, records), counts)


def _parse_list(text: str) -> list[Any] | None:
    """None if the text is no list of objects."""
    for parse in (json.loads, ast.literal_eval):
        try:
            entries = parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        if isinstance(entries, list) and all(entry is None or isinstance(entry, dict) for entry in entries):
            return [entry for entry in entries if entry]
    return None
