"""Parquet files."""

from collections.abc import Iterator

import pyarrow as pa

from nextlike.errors import NextlikeError
from nextlike.parsing.table import Table
from nextlike.sources.formats.base import FileFormat, InputFile
from nextlike.sources.formats.typed import drop_pandas_index, read_arrow_pieces
from nextlike.sources.pieces import piece_rows

_SIGNATURE = b"PAR1"
_FIRST_FIELD = b"\x15"  # the byte that follows the signature, and that text starting with "PAR1" lacks


class ParquetFormat(FileFormat):
    """Reads one Parquet file."""

    def recognises(self, file: InputFile) -> bool:
        expected = _SIGNATURE if ".parquet" in file.suffixes else _SIGNATURE + _FIRST_FIELD
        return file.head.startswith(expected)

    def read(self, file: InputFile) -> Iterator[Table]:
        return read_arrow_pieces(file.name, _read_tables(file))


def _read_tables(file: InputFile) -> Iterator[pa.Table]:
    from pyarrow import parquet

    try:
        opened = parquet.ParquetFile(file.open_seekable(), pre_buffer=False, buffer_size=2**16)
        size = piece_rows(len(opened.schema_arrow))
        if opened.metadata.num_rows < 2 * size:
            yield drop_pandas_index(opened.read())
        else:
            yield from (drop_pandas_index(pa.table(batch)) for batch in opened.iter_batches(size))
    except NextlikeError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise NextlikeError(f"{file.name} is a damaged or cut-short Parquet file. Copy or export it again.") from error
