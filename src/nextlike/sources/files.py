"""Local files, folders and patterns as a source, and standard input."""

import os
import sys
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedReader, RawIOBase
from pathlib import Path, PurePath
from typing import Any

from pyarrow import fs

from nextlike.errors import NextlikeError
from nextlike.parsing.table import Table
from nextlike.sources.base import Part, ReadHints, SourceReader
from nextlike.sources.exports import read_parts
from nextlike.sources.folders import FoundFile, Store
from nextlike.sources.formats.base import explain_read_errors
from nextlike.sources.formats.registry import read_stream
from nextlike.sources.paths import expand_path

STANDARD_INPUT = "-"


class PartReader(SourceReader):
    """A reader of files, which has only to list them. `folders.find_parts` does that on any Arrow file system."""

    @abstractmethod
    def list_parts(self, source: Any) -> list[Part]: ...

    def read(self, source: Any, hints: ReadHints) -> Iterator[Table]:
        return read_parts(self.describe(source) or "the data", self.list_parts(source), hints)


class FileReader(PartReader):
    """Reads the file or the folder at a path, or the files that a pattern matches. `r[1].csv` is no pattern."""

    def recognises(self, source: object) -> bool:
        return isinstance(source, str | os.PathLike)

    def list_parts(self, source: str | os.PathLike[str]) -> list[Part]:
        return _LOCAL.find_parts(_spell_for_arrow(source))

    def describe(self, source: str | os.PathLike[str]) -> str:
        return os.fspath(source)

    def list_files(self, source: str | os.PathLike[str]) -> list[Path]:
        try:
            return [Path(file.path) for file in _LOCAL.find_files(_spell_for_arrow(source))]
        except NextlikeError:  # reading will say what is wrong
            return []


class StandardInputReader(SourceReader):
    """Reads standard input, for which `-` stands."""

    def recognises(self, source: object) -> bool:
        return isinstance(source, str) and source == STANDARD_INPUT

    def read(self, source: str, hints: ReadHints) -> Iterator[Table]:
        if sys.stdin is None or sys.stdin.isatty():
            raise NextlikeError("- stands for standard input, and nothing is piped in. Pipe data in, or name a file.")
        return read_stream(PurePath("standard input"), BufferedReader(_StandardInput()), hints)

    def describe(self, source: str) -> str:
        return source

    def list_files(self, source: str) -> list[Path]:
        return [Path("/dev/stdin")]  # which is the file itself, after `< log.csv`


class _StandardInput(RawIOBase):
    """Closing this, as a decompressor does, leaves standard input open."""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = sys.stdin.buffer.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


@dataclass(frozen=True)
class _LocalStore(Store):
    def find_files(self, path: str) -> list[FoundFile]:
        """A file that is named in full does not go through Arrow, which takes only names in UTF-8."""
        with self.explain_errors(path):
            is_file = Path(path).is_file()
        return [FoundFile(path, is_alone=True)] if is_file else super().find_files(path)

    @contextmanager
    def open(self, path: str) -> Iterator[BufferedReader]:
        """Python opens the file, because Arrow cannot open a pipe."""
        with self.explain_errors(path):
            stream = Path(path).open("rb")  # noqa: SIM115
        with stream:
            yield stream


_LOCAL = _LocalStore(fs.LocalFileSystem(), explain_read_errors)


def _spell_for_arrow(source: str | os.PathLike[str]) -> str:
    if not os.fspath(source):  # as an unset shell variable gives. It must not read the current folder.
        raise NextlikeError("A file's name is empty. Name a file or a folder.")
    path = expand_path(source).as_posix()
    has_scheme = ":" in path.partition("/")[0] and not Path(path).is_absolute()
    return f"./{path}" if has_scheme else path  # Arrow refuses what looks like a URI
