"""Quoted cells of separated text. Arrow lets a stray quote swallow the rows after it, so they are checked first."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.errors import NextlikeError
from nextlike.parsing.findings import shortened
from nextlike.sources.formats.text import MAX_LINE_BYTES, Block

_OPENED = r'"[^"]*(?:""[^"]*)*'
QUOTED = _OPENED + '"'


def padding(separator: str) -> str:
    """A pattern for the spaces that may stand around a quoted cell."""
    return "" if separator == " " else " *"


@dataclass
class Quotes:
    """How one file quotes. What a block shows about that holds for the blocks after it."""

    name: str
    separator: str
    may_be_plain: bool  # whether a stray quote means that the file has no quoting
    plain: bool = False
    backslashed: bool = False  # as MySQL and Spark escape a quote
    notes: list[str] = field(default_factory=list)

    def whole_rows(self, blocks: Iterator[Block]) -> Iterator[tuple[Block, bool]]:
        """The blocks, cut anew outside quotes and fit for Arrow, and whether each has quoted cells."""
        block, is_first = next(blocks, None), True
        while block is not None:
            whole, following = self._completed(block, blocks)
            yield self._checked(whole, is_first)
            block, is_first = following or next(blocks, None), False

    def _completed(self, block: Block, blocks: Iterator[Block]) -> tuple[Block, Block | None]:
        """With the lines that finish its last row, and what is left of the block that they came from."""
        if self.plain or b'"' not in block.data or not self._ends_inside(block.data):
            return block, None
        parts, size = [block.data], 0
        for data, line in blocks:
            end, inside = 0, True
            while inside and end < len(data):
                start, end = end, data.find(b"\n", data.find(b'"', end)) + 1
                inside = self._ends_inside(b'"' + data[start:end])
            parts.append(data[:end])
            if not inside or (size := size + end) > MAX_LINE_BYTES:
                rest = Block(data[end:], line + data.count(b"\n", 0, end))
                return Block(b"".join(parts), block.first_line), rest if rest.data else None
        return Block(b"".join(parts), block.first_line), None

    @property
    def _cells(self) -> str:
        separator, pad = self._separator, padding(self.separator)
        return f'^(?:(?:{pad}{QUOTED}{pad}| *(?:[^ "{separator}\n][^{separator}\n]*)?)[{separator}\n])*'

    @property
    def _separator(self) -> str:
        return f"\\x{ord(self.separator):02x}"

    def _readings(self, data: bytes) -> Iterator[bytes]:
        if not self.backslashed:
            yield data
        yield data.replace(b'\\"', b'""')

    def _ends_inside(self, data: bytes) -> bool:
        opened = f"{self._cells}{padding(self.separator)}{_OPENED}$"
        for reading in self._readings(data):
            if _matches(reading, self._cells + "$"):
                return False
            if _matches(reading, opened):
                return True
        return False

    def _checked(self, block: Block, is_first: bool) -> tuple[Block, bool]:
        if self.plain or b'"' not in block.data:
            return block, False
        data = next((each for each in self._readings(block.data) if _matches(each, self._cells + "$")), None)
        if data is None:
            self._stop_quoting(block, is_first)
            return block, False
        self.backslashed |= data is not block.data
        if b' "' in data and padding(self.separator):  # Arrow sees a quote only as a cell's first character
            padded = f"(?m)(^|{self._separator}) *({QUOTED})"
            data = pc.replace_substring_regex(_as_one_value(data), padded, r"\1\2")[0].as_py()
        return Block(data, block.first_line), True

    def _stop_quoting(self, block: Block, is_first: bool) -> None:
        sound = pc.extract_regex(_as_one_value(next(self._readings(block.data))), f"(?P<sound>{self._cells})").field(0)
        offset = pc.binary_length(sound)[0].as_py()
        line = block.first_line + block.data.count(b"\n", 0, offset)
        if not self.may_be_plain:
            found = shortened(block.data[offset : block.data.find(b"\n", offset)].decode())
            raise NextlikeError(
                f"{self.name}, line {line}: the quote that opens {found} is not closed at the end of its cell. "
                'Close it, and write a quote inside a quoted cell twice ("").'
            )
        where = "" if is_first else f" from line {block.first_line} on"
        self.plain = True
        self.notes.append(f"Read quotes as plain text{where}, since line {line} has a stray one.")


def _matches(data: bytes, pattern: str) -> bool:
    return bool(pc.match_substring_regex(_as_one_value(data), pattern)[0].as_py())


def _as_one_value(data: bytes) -> pa.Array:
    """The bytes, uncopied, for Arrow's linear-time regular expressions."""
    offsets = pa.py_buffer(np.array([0, len(data)], dtype=np.int64))
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(data)])
