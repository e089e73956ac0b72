"""Check the quotes of delimited text before Arrow parses it.

Arrow has no strict mode: an unclosed quote silently swallows the rows after it. So each block is first matched against
the grammar of CSV, which also shows where its last whole row ends.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.errors import NextlikeError
from nextlike.parsing.findings import quote_short
from nextlike.sources.formats.text import MAX_LINE_BYTES, Block

_UNCLOSED = r'"[^"]*(?:""[^"]*)*'
_QUOTED = _UNCLOSED + '"'


class Grammar:
    """Regular expressions for the parts of delimited text. Python's `re` and Arrow's RE2 both read them."""

    def __init__(self, separator: str) -> None:
        escaped = f"\\x{ord(separator):02x}"
        padding = "" if separator == " " else " *"
        bare_cell = f' *(?:[^ "{escaped}\n][^{escaped}\n]*)?'  # a quote further in, as in 7" single, is plain text
        cell = f"(?:{padding}{_QUOTED}{padding}|{bare_cell})"
        self.leading_rows = f"^(?:(?:{cell}{escaped})*{cell}\n)*"
        self.leading_cells = f"^(?:{cell}[{escaped}\n])*"
        self.unfinished_row = f"{self.leading_cells}{padding}{_UNCLOSED}$"
        self.padded_quote = f"(?m)(^|{escaped}){padding}({_QUOTED})"
        self.any_cell = f"(?:{padding}(?P<quoted>{_QUOTED}){padding}|(?P<bare>[^{escaped}\n]*))(?P<end>{escaped}|\n)"


class QuoteChecker:
    """Checks the blocks of one file. What a block shows about the file's quoting holds for the blocks after it.

    Args:
        name: The file's name, for messages.
        separator: The character between cells.
        may_be_unquoted: Whether a stray quote means that the file has no quoting. Otherwise it is an error.
        notes: Gains a note if so.
    """

    def __init__(self, name: str, separator: str, may_be_unquoted: bool, notes: list[str]) -> None:
        self._name = name
        self._grammar = Grammar(separator)
        self._may_be_unquoted = may_be_unquoted
        self._notes = notes
        self._is_unquoted = False
        self._uses_backslashes = False

    def check(self, blocks: Iterable[Block]) -> Iterator[tuple[Block, bool]]:
        """Yield blocks of whole rows, each with whether Arrow should interpret its quotes."""
        unfinished_row = b""
        is_first = True
        for block in blocks:
            first_line = block.first_line - unfinished_row.count(b"\n")
            block = replace(block, data=unfinished_row + block.data, first_line=first_line)
            unfinished_row = b""
            has_quotes = not self._is_unquoted and b'"' in block.data
            if has_quotes:
                rows, unfinished_row = self._split_after_last_row(block, is_first)
                block = replace(block, data=rows)
            if block.data:
                yield block, has_quotes and not self._is_unquoted
                is_first = False

    def _split_after_last_row(self, block: Block, is_first: bool) -> tuple[bytes, bytes]:
        """The block's whole rows, quoted as Arrow expects, and the start of a row that the next block finishes."""
        for uses_backslashes in (True,) if self._uses_backslashes else (False, True):
            data = _unescape(block.data) if uses_backslashes else block.data
            rest = _substitute(self._grammar.leading_rows, "", data)
            may_go_on = not block.is_last and len(rest) <= MAX_LINE_BYTES
            if not rest or (may_go_on and _matches(self._grammar.unfinished_row, rest)):
                self._uses_backslashes = uses_backslashes
                end = len(data) - len(rest)
                return self._remove_padding(data[:end]), block.data[end:]
        self._handle_stray_quote(block, is_first)
        return block.data, b""

    def _remove_padding(self, data: bytes) -> bytes:
        """Arrow sees a quote only as the first character of a cell."""
        return _substitute(self._grammar.padded_quote, r"\1\2", data) if b' "' in data else data

    def _handle_stray_quote(self, block: Block, is_first: bool) -> None:
        data = _unescape(block.data) if self._uses_backslashes else block.data
        offset = len(data) - len(_substitute(self._grammar.leading_cells, "", data))
        line = block.find_line(offset)
        if not self._may_be_unquoted:
            cell = block.data[offset : block.data.find(b"\n", offset)].decode()
            raise NextlikeError(
                f"{self._name}, line {line}: the quote that opens {quote_short(cell)} is not closed at the end of its "
                'cell. Close it, and write a quote inside a quoted cell twice ("").'
            )
        self._is_unquoted = True
        where = "" if is_first else f" from line {block.first_line} on"
        self._notes.append(f"Read quotes as plain text{where}, since line {line} has a stray one.")


def _unescape(data: bytes) -> bytes:
    """MySQL and Spark put a backslash before a quote. Arrow's `escape_char` would drop every other backslash too."""
    return data.replace(b'\\"', b'""')


def _matches(pattern: str, data: bytes) -> bool:
    return bool(pc.match_substring_regex(_wrap(data), pattern)[0].as_py())


def _substitute(pattern: str, replacement: str, data: bytes) -> bytes:
    return pc.replace_substring_regex(_wrap(data), pattern, replacement)[0].as_py()


def _wrap(data: bytes) -> pa.Array:
    """The bytes as an array of one value, without a copy. Arrow's regular expressions take linear time."""
    offsets = pa.py_buffer(np.array([0, len(data)], dtype=np.int64))
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(data)])
