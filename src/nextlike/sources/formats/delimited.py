"""Separated text: find the dialect on the first rows, then parse every row with it pinned and every column as text."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from nextlike.errors import NextlikeError
from nextlike.parsing.findings import counted, shortened
from nextlike.parsing.table import NoRows, Table
from nextlike.sources.formats import grid
from nextlike.sources.formats.grid import Row
from nextlike.sources.formats.quotes import QUOTED, Quotes, padding
from nextlike.sources.formats.spelling import FORMULA, as_text
from nextlike.sources.formats.text import MAX_LINE_BYTES, Block

_SAMPLE_BYTES = 2**16
_UNIT = "\x1f"  # stands in for "::", since Arrow splits on one character; also the separator of a one-column list
_SEPARATORS = ("\t", _UNIT, ";", ",", "|")  # on a tie the first wins: commas and pipes often occur inside cells
_GUARDED = f"^'('*{FORMULA})"
_SEP_LINE = re.compile(rb'"?sep=([\t !#-~])"?[,; ]*\n', re.IGNORECASE)


@dataclass(frozen=True)
class _Text:
    name: str
    data: bytes  # UTF-8, with every line ended by \n
    separator: str
    quoting: bool = True
    first_line: int = 1

    def line_at(self, offset: int) -> int:
        return self.first_line + self.data.count(b"\n", 0, offset)

    def sample(self, start: int) -> tuple[list[Row], list[int]]:
        """The first rows from `start`, with the offset of each and of the row after the last."""
        separator = re.escape(self.separator)
        quoted = f"{padding(self.separator)}({QUOTED}){padding(self.separator)}"
        cell = re.compile(f"(?:{quoted}|([^{separator}\n]*))({separator}|\n)".encode())
        rows: list[Row] = []
        offsets = [start]
        row: Row = []
        for match in cell.finditer(self.data, start):
            text = match[1][1:-1].replace(b'""', b'"') if match[1] else match[2]
            row.append(text.decode().strip())
            if len(row) > grid.MAX_COLUMNS:
                return [*rows, row], [*offsets, match.end()]
            if match[3] == b"\n":
                rows.append(row)
                offsets.append(match.end())
                row = []
                if len(rows) >= (grid.SAMPLE_ROWS if match.end() - start < _SAMPLE_BYTES else 20):
                    break
        return rows, offsets


def read_delimited(name: str, blocks: Iterator[Block], known_names: Collection[str]) -> Iterator[Table]:
    text, start, double_colon = _with_separator(name, next(blocks).data)
    rows, offsets = text.sample(start)
    if not any(map(any, rows)):
        raise NoRows(name)
    grid.check_width(name, max(map(len, rows)))
    top = grid.find_top(rows, known_names)
    first, body = rows[top.start], top.start + top.has_header
    widths = [len(row) for row in rows[body:] if any(row)]
    width = _usual(widths) if widths else len(first)
    names = None
    if top.has_header:
        # A trailing separator may end the header alone, or every row but the header.
        if any(first[width:]) or any(any(row[len(first) :]) for row in rows[body:]):
            width = len(first)
        names = (first + [""] * width)[:width]

    if double_colon:
        blocks = (Block(_with_units(data), line) for data, line in blocks)
    blocks = chain(iter([Block(text.data[offsets[body] :], text.line_at(offsets[body]))]), blocks)
    # Tab and :: files are often written with no quoting.
    may_be_plain = text.separator in ("\t", _UNIT) and not text.data.startswith(b'"', offsets[top.start])
    notes = list(top.notes)
    parts = _parts(Quotes(name, text.separator, may_be_plain, notes=notes), blocks, width, len(first))
    return grid.build_tables(name, names and [re.sub(_GUARDED, r"\1", each) for each in names], parts, notes)


def _parts(quotes: Quotes, blocks: Iterator[Block], width: int, named: int) -> Iterator[grid.Part]:
    guards = 0
    for block, quoting in quotes.whole_rows(block for block in blocks if block.data):
        text = _Text(quotes.name, block.data, quotes.separator, quoting, block.first_line)
        columns, lines = _parse(text, width)
        for column in columns[named:]:
            if column.null_count < len(column):
                row = pc.index(column.is_valid(), True).as_py()
                raise _ragged(text, lines.line(row), width, named, column[row].as_py())
        if b"'" in text.data:
            columns, count = _without_formula_guards(columns)
            guards += count
        yield columns, lines
    if guards:
        quotes.notes.append(f"Removed the apostrophe that guards a formula from {counted(guards, 'cell')}.")


def _with_units(data: bytes) -> bytes:
    return data.replace(b"::", _UNIT.encode())


def _with_separator(name: str, data: bytes) -> tuple[_Text, int, bool]:
    """The text with the separator that splits its rows most evenly, its first row's offset, and whether that is ::."""
    if declared := _SEP_LINE.match(data):
        return _Text(name, data, declared[1].decode()), declared.end(), False
    content = re.search(rb"[^\s,;]", data)
    if content is None:
        raise NoRows(name)
    start = data.rfind(b"\n", 0, content.start()) + 1
    head = data[start : data.find(b"\n", start + 16 * _SAMPLE_BYTES) + 1 or None]
    samples = {
        separator: _Text(name, _with_units(head) if separator == _UNIT else head, separator)
        for separator in _SEPARATORS
    }
    evenness = {separator: _evenness(text.sample(0)[0]) for separator, text in samples.items()}
    separator = max(evenness, key=evenness.__getitem__)
    if not evenness[separator]:
        # Research data sets put spaces between ids, but a list of titles has spaces too.
        rows = _Text(name, head, " ").sample(0)[0]
        ids_only = len(rows) > 1 and all(re.search(r"\d", cell) for row in rows[1:] for cell in row if cell)
        separator = " " if ids_only and _evenness([list(filter(None, row)) for row in rows]) == 1 else _UNIT
    elif separator == _UNIT:
        return _Text(name, _with_units(data), separator), start, True
    return _Text(name, data, separator), start, False


def _evenness(rows: list[Row]) -> float:
    """The share of rows that have the usual number of fields, or 0 if this separator does not split the table."""
    widths = [len(row) for row in rows if any(row)]
    split = [width for width in widths if width > 1]
    if not split:
        return 0
    usual = _usual(split)
    # Titles may outnumber the rows of a tiny table.
    if 2 * len(split) < len(widths) and (len(split) < 2 or usual < 3 or widths[-len(split) :] != split):
        return 0
    # A title that happens to split like the rows does not count.
    start = next((i for i in range(len(widths)) if set(widths[i : i + 3]) == {usual}), 0)
    return widths[start:].count(usual) / len(widths)


def _usual(widths: list[int]) -> int:
    return Counter(widths).most_common(1)[0][0]


@dataclass(frozen=True)
class _Lines:
    """Maps a parsed row to its line, without keeping a number for every row."""

    first: int
    skipped: np.ndarray  # the blank records that the parser left out
    breaks: np.ndarray  # a row's index, once for each line break inside its cells

    def __call__(self, row: int) -> str:
        return f"line {self.line(row)}"

    def line(self, row: int) -> int:
        return self.first + grid.index_before_dropping(row, self.skipped) + int((self.breaks < row).sum())


def _parse(text: _Text, width: int) -> tuple[list[pa.Array], _Lines]:
    skipped: list[int] = []
    ragged: list[csv.InvalidRow] = []

    def skip_if_blank(row: csv.InvalidRow) -> str:
        if row.text.replace(text.separator, "").strip():
            ragged.append(row)
            return "error"
        skipped.append(row.number - 1)
        return "skip"

    names = [str(position) for position in range(width)]
    try:
        parsed = csv.read_csv(
            pa.BufferReader(text.data),
            # Rows are numbered only on one thread.
            csv.ReadOptions(column_names=names, use_threads=False, block_size=MAX_LINE_BYTES),
            csv.ParseOptions(
                delimiter=text.separator,
                quote_char='"' if text.quoting else False,
                newlines_in_values=text.quoting,
                ignore_empty_lines=False,
                invalid_row_handler=skip_if_blank,
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        ).columns
    except pa.ArrowInvalid as error:
        if not ragged:
            raise NextlikeError(
                f"{text.name} has a row longer than the limit of {MAX_LINE_BYTES >> 20} MB. Shorten its quoted text."
            ) from error
        row = ragged[0]
        line = text.line_at(0 if row.number == 1 else text.data.find(f"\n{row.text}\n".encode()) + 1)
        raise _ragged(text, line, row.actual_columns, width, row.text) from None

    breaks = [np.empty(0, dtype=np.int64)]
    if text.quoting and text.data.count(b"\n") > len(parsed[0]) + len(skipped):
        breaks += [np.repeat(np.arange(len(cells)), pc.count_substring(cells, "\n").to_numpy()) for cells in parsed]
    columns = [as_text(parsed.pop(0)) for _ in names]  # popping frees each raw column once it is copied
    return columns, _Lines(text.first_line, np.array(skipped, dtype=np.int64), np.concatenate(breaks))


def _ragged(text: _Text, line: int, found: int, expected: int, content: str) -> NextlikeError:
    cure = "Put quotes around a cell that holds the separator" if found > expected else "Complete the row"
    return NextlikeError(
        f"{text.name}, line {line}: found {counted(found, 'field')} where the table has {expected}: "
        f"{shortened(content.replace(_UNIT, '::'))}. {cure}, or delete the line."
    )


def _without_formula_guards(columns: list[pa.Array]) -> tuple[list[pa.Array], int]:
    """Undo the apostrophe that keeps `=cell` as text, so that our own CSV output gives the same ids back."""
    count = 0
    restored = []
    for column in columns:
        if pc.starts_with(column, "'").true_count:
            count += pc.match_substring_regex(column, _GUARDED).true_count
            column = as_text(pc.replace_substring_regex(column, _GUARDED, r"\1"))
        restored.append(column)
    return restored, count
