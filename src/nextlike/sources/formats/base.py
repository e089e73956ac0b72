"""What a file format must provide. To add one, subclass `FileFormat` and list it in `registry.FORMATS`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from io import BufferedIOBase, BufferedReader
from pathlib import PurePath
from typing import TypeAlias

import pyarrow as pa

from nextlike.errors import NextlikeError
from nextlike.parsing.table import Table
from nextlike.sources.base import ReadHints
from nextlike.sources.formats.compression import decompress, explain_damage, open_only_member
from nextlike.sources.formats.text import Block, read_text_blocks

# Given a file's name, makes a context that turns the errors of its storage into messages.
ErrorExplainer: TypeAlias = Callable[[str], AbstractContextManager[None]]

_NEVER_EMPTY = {".parquet", ".feather", ".arrow", ".gz", ".bz2", ".xz", ".zst", ".zip"}  # even with no rows
_HEAD_BYTES = 8
_TAIL_BYTES = 4  # one character, in any encoding


class EmptyFile(NextlikeError):
    """A text file has no bytes."""


def describe_empty(name: str) -> str:
    """The refusal of a file with no bytes."""
    return f"{name} is empty. Check the export or the download that made it."


class InputFile:
    """An open file, decompressed if it is compressed. It may be a pipe, so its content can be taken only once.

    Attributes:
        name: The file's name, for messages.
        suffixes: Its last two extensions, such as {".jsonl", ".gz"}.
        hints: What the caller knows about the data.
        head: The first eight bytes, to recognise a binary format by.
        tail: The last bytes that have been read.
        notes: What was assumed while decoding, and is not yet on a piece.
    """

    def __init__(
        self,
        path: PurePath,
        stream: BufferedReader,
        hints: ReadHints,
        name: str,
        explain_errors: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self.name = name
        self.hints = hints
        self.tail = b""
        self.notes: list[str] = []
        self._explain_errors = explain_errors
        with explain_errors(), explain_damage(name, codec=None):
            stream, member = open_only_member(name, stream)
            self._stream, self._codec = decompress(name, stream)
        self.suffixes = set((PurePath(member) if member else path).suffixes[-2:])
        self._is_packed = bool(member or self._codec)
        self.head = self._read(_HEAD_BYTES)
        if not self.head and not self._is_packed and path.suffix in _NEVER_EMPTY:
            raise NextlikeError(describe_empty(name))
        self._blocks = read_text_blocks(self.name, self.head, self._read, hints.encoding, self.notes)
        self._peeked_blocks: list[Block] = []

    def read_bytes(self) -> bytes:
        """Take the whole content."""
        return self.head + self._read(-1)

    def open_seekable(self) -> BufferedIOBase | pa.NativeFile:
        """Take the content for random access. A pipe or a compressed file is loaded into memory for that."""
        if self._is_packed or not self._stream.seekable():
            return pa.BufferReader(self.read_bytes())
        self._stream.seek(0)
        return self._stream

    def peek_text(self) -> bytes:
        """The first block of text as UTF-8, to recognise a text format by. Binary content is refused."""
        if not self._peeked_blocks:
            self._peeked_blocks.append(next(self._blocks))
        return self._peeked_blocks[0].data

    def read_blocks(self) -> Iterator[Block]:
        """Take the content as blocks of whole UTF-8 lines."""
        if self._peeked_blocks:
            yield self._peeked_blocks.pop()
        yield from self._blocks

    def _read(self, size: int) -> bytes:
        with self._explain_errors(), explain_damage(self.name, self._codec):
            data = self._stream.read(size if size >= 0 else None)
        self.tail = (self.tail + data[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        return data


class FileFormat(ABC):
    """Reads one format of file."""

    @abstractmethod
    def recognises(self, file: InputFile) -> bool:
        """Whether the file is in this format. Judge by `file.head`, `file.suffixes` or `file.peek_text()`."""

    @abstractmethod
    def read(self, file: InputFile) -> Iterator[Table]:
        """Yield the rows in pieces, as `SourceReader.read` does."""


@contextmanager
def explain_read_errors(path: PurePath | str) -> Iterator[None]:
    """Turn the errors of finding, opening and reading the local `path` into messages for the user."""
    try:
        yield
    except FileNotFoundError:
        raise NextlikeError(f"There is no file {path}. Check the name and the folder.") from None
    except NextlikeError:
        raise
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise NextlikeError(f"Cannot read {path}: {reason}. Check the path and its permissions.") from error
