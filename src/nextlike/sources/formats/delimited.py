"""Delimited text, such as CSV. The first rows settle the layout, then Arrow parses every column as text."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from nextlike.errors import NextlikeError
from nextlike.parsing.findings import format_count, quote_short
from nextlike.parsing.table import TEXT, NoRows, Table
from nextlike.sources.formats.base import EmptyFile, FileFormat, InputFile, describe_empty
from nextlike.sources.formats.dialect import (
    UNIT_SEPARATOR,
    detect_dialect,
    find_usual_width,
    replace_double_colons,
    sample_rows,
)
from nextlike.sources.formats.formulas import unguard_formulas
from nextlike.sources.formats.grid import Part, Row, build_tables, check_width, find_original_row
from nextlike.sources.formats.header import TableStart, find_table_start
from nextlike.sources.formats.last_line import refuse_cut_cell
from nextlike.sources.formats.quotes import QuoteChecker
from nextlike.sources.formats.siblings import check_ending, lacks_header
from nextlike.sources.formats.spelling import as_text
from nextlike.sources.formats.text import MAX_LINE_BYTES, Block


class DelimitedFormat(FileFormat):
    """Reads any text: a file with no separator is a list, of one column."""

    def recognises(self, file: InputFile) -> bool:
        return True

    def read(self, file: InputFile) -> Iterator[Table]:
        if not file.head:
            raise EmptyFile(describe_empty(file.name))
        try:
            for piece in _read_tables(file):
                yield piece
        except NoRows:
            check_ending(file.name, file.tail, file.hints.siblings)  # it may be cut inside its header
            raise
        refuse_cut_cell(piece, file.tail)
        check_ending(file.name, file.tail, file.hints.siblings)


def _read_tables(file: InputFile) -> Iterator[Table]:
    dialect = detect_dialect(file.name, file.peek_text())
    blocks = file.read_blocks()
    if dialect.has_double_colons:
        blocks = (replace(block, data=replace_double_colons(block.data)) for block in blocks)

    first_block = next(blocks)
    rows, offsets = sample_rows(first_block.data, dialect.separator, dialect.start)
    if not any(map(any, rows)):
        raise NoRows(file.name)
    check_width(file.name, max(map(len, rows)))
    start = find_table_start(rows, file.hints.known_names)
    min_width = 0
    if file.hints.siblings and lacks_header(rows, start, file.hints.siblings):
        start = TableStart(row=0, has_header=False, notes=[])
        min_width = len(file.hints.siblings.columns)
    first_row = rows[start.row]
    width = max(_count_fields(rows, start), min_width)
    header = _fit_header(first_row, width) if start.has_header else None

    body_offset = offsets[start.first_data_row]
    body = replace(first_block, data=first_block.data[body_offset:], first_line=first_block.find_line(body_offset))
    blocks = chain(iter([body]), blocks)  # iter() lets go of the block once it has been read

    # Tab and :: files are often written with no quoting.
    starts_with_quote = first_block.data.startswith(b'"', offsets[start.row])
    may_be_unquoted = dialect.separator in ("\t", UNIT_SEPARATOR) and not starts_with_quote
    notes = list(start.notes)
    checker = QuoteChecker(file.name, dialect.separator, may_be_unquoted=may_be_unquoted, notes=notes)
    parser = _Parser(file.name, dialect.separator, width=width, first_row_width=len(first_row))
    parts = parser.parse_blocks(checker.check(blocks), notes)
    return build_tables(file.name, header, parts, notes)


def _count_fields(rows: list[Row], start: TableStart) -> int:
    """The number of fields in a data row. A trailing separator may end the header alone, or every row but it."""
    first_row = rows[start.row]
    data_rows = [row for row in rows[start.first_data_row :] if any(row)]
    if not data_rows:
        return len(first_row)
    usual = find_usual_width([len(row) for row in data_rows])
    has_extra_names = any(first_row[usual:])
    has_extra_cells = any(any(row[len(first_row) :]) for row in data_rows)
    if start.has_header and (has_extra_names or has_extra_cells):
        return len(first_row)  # the rows that differ are then refused
    return usual


def _fit_header(row: Row, width: int) -> Row:
    padded = (row + [""] * width)[:width]
    names, _ = unguard_formulas(pa.array(padded, TEXT))
    return names.fill_null("").to_pylist()


@dataclass(frozen=True)
class _LineNumbers:
    """Maps a parsed row to its line in the file, without keeping a number for every row."""

    first_line: int
    skipped_rows: np.ndarray  # the blank rows that the parser left out
    line_breaks: np.ndarray  # a row's index, once for each line break inside its cells

    def find_line(self, row: int) -> int:
        breaks_above = int((self.line_breaks < row).sum())
        return self.first_line + find_original_row(row, self.skipped_rows) + breaks_above

    def __call__(self, row: int) -> str:
        return f"line {self.find_line(row)}"


@dataclass(frozen=True)
class _Parser:
    """Parses blocks of whole rows, and refuses a row with too many or too few fields."""

    name: str
    separator: str
    width: int  # the number of fields in a data row
    first_row_width: int  # any fields beyond these come from trailing separators, and must be empty

    def parse_blocks(self, blocks: Iterable[tuple[Block, bool]], notes: list[str]) -> Iterator[Part]:
        guarded_cells = 0
        for block, has_quotes in blocks:
            columns, lines = self._parse_block(block, has_quotes)
            self._check_trailing_fields(columns, lines)
            if b"'" in block.data:
                for position, column in enumerate(columns):
                    columns[position], count = unguard_formulas(column)
                    guarded_cells += count
            yield Part(columns, place=lines)
        if guarded_cells:
            notes.append(f"Removed the apostrophe that guards a formula from {format_count(guarded_cells, 'cell')}.")

    def _parse_block(self, block: Block, has_quotes: bool) -> tuple[list[pa.Array], _LineNumbers]:
        raw_columns, skipped_rows = self._call_arrow(block, has_quotes)
        line_breaks = [np.empty(0, dtype=np.int64)]
        if has_quotes and block.data.count(b"\n") > len(raw_columns[0]) + len(skipped_rows):
            row_numbers = np.arange(len(raw_columns[0]))
            line_breaks += [np.repeat(row_numbers, pc.count_substring(cells, "\n").to_numpy()) for cells in raw_columns]
        lines = _LineNumbers(block.first_line, np.array(skipped_rows, dtype=np.int64), np.concatenate(line_breaks))
        # Popping frees each raw column as soon as it has been copied.
        columns = [as_text(raw_columns.pop(0)) for _ in range(self.width)]
        return columns, lines

    def _call_arrow(self, block: Block, has_quotes: bool) -> tuple[list[pa.ChunkedArray], list[int]]:
        """The untrimmed columns, and the indices of the blank rows that were left out."""
        skipped_rows: list[int] = []
        ragged_rows: list[csv.InvalidRow] = []

        def skip_if_blank(row: csv.InvalidRow) -> str:
            if row.text.replace(self.separator, "").strip():
                ragged_rows.append(row)
                return "error"
            skipped_rows.append(row.number - 1)
            return "skip"

        names = [str(position) for position in range(self.width)]
        try:
            table = csv.read_csv(
                pa.BufferReader(block.data),
                # Arrow numbers the rows only when it runs on one thread.
                read_options=csv.ReadOptions(column_names=names, use_threads=False, block_size=MAX_LINE_BYTES),
                parse_options=csv.ParseOptions(
                    delimiter=self.separator,
                    quote_char='"' if has_quotes else False,
                    newlines_in_values=has_quotes,
                    ignore_empty_lines=False,
                    invalid_row_handler=skip_if_blank,
                ),
                convert_options=csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            )
        except pa.ArrowInvalid as error:
            if not ragged_rows:
                raise NextlikeError(
                    f"{self.name} has a row longer than the limit of {MAX_LINE_BYTES >> 20} MB. "
                    "Shorten its quoted text."
                ) from error
            row = ragged_rows[0]
            offset = 0 if row.number == 1 else block.data.find(f"\n{row.text}\n".encode()) + 1
            line = block.find_line(offset)
            raise self._explain_ragged(line, row.text, found=row.actual_columns, expected=self.width) from None
        return table.columns, skipped_rows

    def _check_trailing_fields(self, columns: list[pa.Array], lines: _LineNumbers) -> None:
        for column in columns[self.first_row_width :]:
            if column.null_count < len(column):
                row = pc.index(column.is_valid(), True).as_py()
                line = lines.find_line(row)
                raise self._explain_ragged(line, column[row].as_py(), found=self.width, expected=self.first_row_width)

    def _explain_ragged(self, line: int, content: str, found: int, expected: int) -> NextlikeError:
        cure = "Put quotes around a cell that holds the separator" if found > expected else "Complete the row"
        shown = quote_short(content.replace(UNIT_SEPARATOR, "::"))
        return NextlikeError(
            f"{self.name}, line {line}: found {format_count(found, 'field')} where the table has {expected}: "
            f"{shown}. {cure}, or delete the line."
        )
