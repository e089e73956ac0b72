"""Feather files, which are Arrow's own format, and Arrow streams."""

from collections.abc import Iterator

import pyarrow as pa

from nextlike.errors import NextlikeError
from nextlike.parsing.table import Table
from nextlike.sources.formats.base import FileFormat, InputFile
from nextlike.sources.formats.typed import read_arrow_batches

_FILE_SIGNATURE = b"ARROW1\0\0"
_STREAM_SIGNATURE = b"\xff\xff\xff\xff"


class FeatherFormat(FileFormat):
    """Reads one Arrow file, a batch at a time."""

    def recognises(self, file: InputFile) -> bool:
        return file.head.startswith((_FILE_SIGNATURE, _STREAM_SIGNATURE))

    def read(self, file: InputFile) -> Iterator[Table]:
        try:
            if file.head == _FILE_SIGNATURE:
                reader = pa.ipc.open_file(file.open_seekable())
                batches = (reader.get_batch(number) for number in range(reader.num_record_batches))
            else:
                reader = batches = pa.ipc.open_stream(file.open_seekable())
            yield from read_arrow_batches(file.name, reader.schema, map(_validate, batches))
        except NextlikeError:
            raise
        except (pa.ArrowException, OSError, ValueError) as error:
            raise NextlikeError(
                f"{file.name} is a damaged or cut-short Feather file. Copy or export it again."
            ) from error


def _validate(batch: pa.RecordBatch) -> pa.RecordBatch:
    batch.validate(full=True)  # Arrow trusts the file's offsets, and damaged ones would crash it
    return batch
