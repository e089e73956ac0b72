"""The registry of file formats. A file's content decides its format."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from io import BufferedReader
from pathlib import PurePath

from nextlike.parsing.table import Table
from nextlike.sources.base import ReadHints
from nextlike.sources.formats import delimited, feather, json_lines, parquet, ragged, workbook
from nextlike.sources.formats.base import FileFormat, InputFile, explain_read_errors

# The first format that recognises a file reads it. Binary formats come first, since the others decode the file to
# look at it. Delimited text takes whatever is left.
FORMATS: list[FileFormat] = [
    parquet.ParquetFormat(),
    feather.FeatherFormat(),
    workbook.WorkbookFormat(),
    json_lines.JsonFormat(),
    ragged.RaggedFormat(),
    delimited.DelimitedFormat(),
]


def read_stream(
    path: PurePath,
    stream: BufferedReader,
    hints: ReadHints,
    *,
    name: str | None = None,
    explain_errors: Callable[[], AbstractContextManager[None]] | None = None,
) -> Iterator[Table]:
    """Read an open file of any format, compressed or not, in pieces.

    Args:
        path: The file's path. It is not opened.
        stream: The bytes. It need not be seekable, and the caller closes it.
        hints: What the caller knows about the data.
        name: Names the file in messages. By default it is the last name of `path`.
        explain_errors: Turns the stream's errors into messages. By default they are those of a local file.
    """
    explain_errors = explain_errors or partial(explain_read_errors, path)
    file = InputFile(path, stream, hints, name or path.name, explain_errors)
    file_format = next(candidate for candidate in FORMATS if candidate.recognises(file))
    for piece in file_format.read(file):
        yield replace(piece, notes=file.notes + piece.notes)
        file.notes.clear()
