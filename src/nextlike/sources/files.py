"""A local file as a source."""

import os
from collections.abc import Iterator
from pathlib import Path

from nextlike.parsing.table import Table
from nextlike.sources.base import ReadHints, SourceReader
from nextlike.sources.formats.base import explain_read_errors
from nextlike.sources.formats.registry import read_stream
from nextlike.sources.paths import expand_path


class FileReader(SourceReader):
    """Reads the file at a path. The path is never a glob: `ratings[1].csv` is that file."""

    def recognises(self, source: object) -> bool:
        return isinstance(source, str | os.PathLike)

    def read(self, source: str | os.PathLike[str], hints: ReadHints) -> Iterator[Table]:
        path = expand_path(source)
        with explain_read_errors(path):
            stream = path.open("rb")
        with stream:
            yield from read_stream(path, stream, hints)

    def describe(self, source: str | os.PathLike[str]) -> str:
        return os.fspath(source)

    def list_files(self, source: str | os.PathLike[str]) -> list[Path]:
        return [expand_path(source)]
