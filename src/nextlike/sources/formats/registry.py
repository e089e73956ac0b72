"""The registry of file formats. A file's content decides its format."""

from collections.abc import Iterator
from dataclasses import replace
from io import BufferedReader
from pathlib import PurePath

from nextlike.parsing.table import Table
from nextlike.sources.base import ReadHints
from nextlike.sources.formats import delimited, json_lines, parquet, ragged, workbook
from nextlike.sources.formats.base import FileFormat, InputFile

# The first format that recognises a file reads it. Binary formats come first, since the others decode the file to
# look at it. Delimited text takes whatever is left.
FORMATS: list[FileFormat] = [
    parquet.ParquetFormat(),
    workbook.WorkbookFormat(),
    json_lines.JsonFormat(),
    ragged.RaggedFormat(),
    delimited.DelimitedFormat(),
]


def read_stream(path: PurePath, stream: BufferedReader, hints: ReadHints) -> Iterator[Table]:
    """Read an open file of any format, gzipped or not, in pieces.

    Args:
        path: Names the file in messages. It is not opened.
        stream: The bytes. It need not be seekable, and the caller closes it.
        hints: What the caller knows about the data.
    """
    file = InputFile(path, stream, hints)
    file_format = next(candidate for candidate in FORMATS if candidate.recognises(file))
    for piece in file_format.read(file):
        yield replace(piece, notes=file.notes + piece.notes)
        file.notes.clear()
