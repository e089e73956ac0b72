"""Excel workbooks."""

from collections.abc import Collection, Iterator

import fastexcel
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.errors import NextlikeError
from nextlike.parsing.table import NoRows, Table
from nextlike.parsing.values import to_numpy
from nextlike.sources.formats import grid
from nextlike.sources.formats.spelling import as_text

_NOISE = 5e-16  # beyond the 15 digits that Excel shows, so that =0.1+0.2 is 0.3


def read_workbook(name: str, data: bytes, known_names: Collection[str]) -> Iterator[Table]:
    try:
        columns, notes = _main_sheet(fastexcel.read_excel(data))
    except fastexcel.FastExcelError as error:
        raise NextlikeError(
            f"{name} is not a readable Excel workbook: it is cut short, has a password, or is some other archive. "
            "Save it again as .xlsx or CSV, or unpack it."
        ) from error
    grid.check_width(name, len(columns))
    heads = [column[: grid.SAMPLE_ROWS].fill_null("").to_pylist() for column in columns]
    rows = [list(row) for row in zip(*heads, strict=True)]
    if not any(map(any, rows)):
        raise NoRows(name)
    top = grid.find_top(rows, known_names)
    body = top.start + top.has_header
    names = rows[top.start] if top.has_header else None
    columns = [column[body:] for column in columns]
    return grid.build_tables(name, names, [(columns, lambda row: f"row {body + row + 1}")], notes + top.notes)


def _main_sheet(book: fastexcel.ExcelReader) -> tuple[list[pa.Array], list[str]]:
    """The visible sheet with the most cells, since a cover or a summary often comes first."""
    # skip_rows=0 keeps the empty rows at the top, so that row numbers match Excel's.
    sheets = [book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string") for title in book.sheet_names]
    sheet = max(sheets, key=lambda sheet: (sheet.visible == "visible", sheet.height * sheet.width))
    others = ", ".join(repr(other.name) for other in sheets if other is not sheet and other.height)
    notes = [f"Read the largest sheet, {sheet.name!r}, and not {others}. To read another, save it as its own file."]
    numbers = book.load_sheet(sheet.name, header_row=None, skip_rows=0, dtypes="float")
    pairs = zip(sheet.to_arrow().columns, numbers.to_arrow().columns, strict=True)
    columns = [_restore_decimals(as_text(texts), floats) for texts, floats in pairs]
    return columns, notes if others else []


def _restore_decimals(texts: pa.Array, floats: pa.Array) -> pa.Array:
    """fastexcel spells a number with nine decimals. Where that lost more than a formula's noise, spell it in full."""
    numbers = to_numpy(floats)
    rows = np.flatnonzero(np.isfinite(numbers) & (numbers != np.trunc(numbers)))
    rounded = to_numpy(texts.take(rows)).astype(np.float64)
    damaged = np.zeros(len(texts), bool)
    damaged[rows] = ~np.isclose(rounded, numbers[rows], rtol=_NOISE, atol=0)
    return pc.replace_with_mask(texts, pa.array(damaged), as_text(floats.filter(damaged)))
