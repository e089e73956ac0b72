"""Excel workbooks."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.errors import NextlikeError
from nextlike.parsing.findings import format_count
from nextlike.parsing.table import NoRows, Table
from nextlike.parsing.values import matches, to_numpy
from nextlike.sources.formats.base import FileFormat, InputFile
from nextlike.sources.formats.grid import Part, build_tables, check_width
from nextlike.sources.formats.header import SAMPLE_ROWS, find_table_start
from nextlike.sources.formats.spelling import as_text

_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx, .xls
_ROUNDING_ERROR = 5e-16  # beyond the 15 digits that Excel shows, so that =0.1+0.2 is 0.3
_CONVERTED_DATE = r"^(\d{4})-(\d\d)-(\d\d) "  # as fastexcel writes a cell that holds a date
_COULD_BE_A_MONTH = r"^\d{4}-\d\d-(?:0\d|1[0-2]) "
_TEXT_DATE = r"^\d\d?[-/.]\d\d?[-/.]\d\d"
_DAYS_AFTER_THE_TWELFTH = (r"^(?:1[3-9]|[23]\d)\D", r"^\d\d?\D(?:1[3-9]|[23]\d)\D")  # day first, month first
_EARLY_DAYS = 12 / 30  # the share of dates whose day could be a month
_MAX_CHANCE = 0.01


class WorkbookFormat(FileFormat):
    """Reads the visible sheet with the most cells, since a cover or a summary often comes first."""

    def recognises(self, file: InputFile) -> bool:
        return file.head.startswith(_SIGNATURES)

    def read(self, file: InputFile) -> Iterator[Table]:
        columns, notes = _read_largest_sheet(file)
        check_width(file.name, len(columns))
        column_samples = [column[:SAMPLE_ROWS].fill_null("").to_pylist() for column in columns]
        rows = [list(row) for row in zip(*column_samples, strict=True)]
        if not any(map(any, rows)):
            raise NoRows(file.name)

        start = find_table_start(rows, file.hints.known_names)
        header = rows[start.row] if start.has_header else None
        columns = [column[start.first_data_row :] for column in columns]
        for position, column in enumerate(columns):
            columns[position], swapped = _swap_back_dates(column)
            if swapped:
                title = header[position] if header else f"column {position + 1}"
                notes.append(
                    f"Swapped day and month back in {format_count(swapped, 'date')} of {title}: Excel had converted "
                    "only those that it could read the other way round."
                )
        body = Part(columns=columns, place=lambda row: f"row {start.first_data_row + row + 1}")
        return build_tables(file.name, header, [body], notes + start.notes)


def _read_largest_sheet(file: InputFile) -> tuple[list[pa.Array], list[str]]:
    """The sheet's columns as text, and a note that names the other sheets, if there are any."""
    import fastexcel

    try:
        book = fastexcel.read_excel(file.read_bytes())
        # skip_rows=0 keeps the empty rows at the top, so that row numbers match Excel's.
        sheets = [book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in book.sheet_names]
        largest = max(sheets, key=lambda sheet: (sheet.visible == "visible", sheet.height * sheet.width))
        texts = largest.to_arrow()
        numbers = book.load_sheet(largest.name, header_row=None, skip_rows=0, dtypes="float").to_arrow()
    except fastexcel.FastExcelError as error:
        raise NextlikeError(
            f"{file.name} is not a readable Excel workbook: it is cut short, has a password, or is some other archive. "
            "Save it again as .xlsx or CSV, or unpack it."
        ) from error

    pairs = zip(texts.columns, numbers.columns, strict=True)
    columns = [_restore_decimals(as_text(text), floats) for text, floats in pairs]
    others = ", ".join(repr(sheet.name) for sheet in sheets if sheet is not largest and sheet.height)
    note = f"Read the largest sheet, {largest.name!r}, and not {others}. To read another, save it as its own file."
    return columns, [note] if others else []


def _restore_decimals(texts: pa.Array, floats: pa.Array) -> pa.Array:
    """fastexcel rounds a number's text to nine decimals. Where that lost real digits, write the number in full."""
    numbers = to_numpy(floats)
    fractional_rows = np.flatnonzero(np.isfinite(numbers) & (numbers != np.trunc(numbers)))
    rounded = to_numpy(texts.take(fractional_rows)).astype(np.float64)
    lost_digits = np.zeros(len(texts), bool)
    lost_digits[fractional_rows] = ~np.isclose(rounded, numbers[fractional_rows], rtol=_ROUNDING_ERROR, atol=0)
    return pc.replace_with_mask(texts, pa.array(lost_digits), as_text(floats.filter(lost_digits)))


def _swap_back_dates(cells: pa.Array) -> tuple[pa.Array, int]:
    """Mend a column of dates that Excel opened in the other order of day and month, and count the cells changed.

    Excel then converts 3/4/2024 wrongly, and leaves 3/13/2024 as text. That split does not come about by chance.
    """
    is_converted = matches(cells, _CONVERTED_DATE)
    if not is_converted.any():
        return cells, 0
    converted = pc.unique(pc.utf8_slice_codeunits(cells.filter(is_converted), 0, len("2024-01-31 ")))
    texts = pc.unique(cells.filter(matches(cells, _TEXT_DATE)))
    texts_are_late = len(texts) and any(matches(texts, pattern).all() for pattern in _DAYS_AFTER_THE_TWELFTH)
    chance = _EARLY_DAYS ** len(converted) * (1 - _EARLY_DAYS) ** len(texts)
    if not texts_are_late or not matches(converted, _COULD_BE_A_MONTH).all() or chance > _MAX_CHANCE:
        return cells, 0
    swapped = pc.replace_substring_regex(cells, _CONVERTED_DATE, r"\1-\3-\2 ")
    return swapped, pc.not_equal(swapped, cells).true_count
