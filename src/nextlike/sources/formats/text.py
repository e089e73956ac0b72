"""Decode a text file into blocks of whole UTF-8 lines."""

import codecs
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from charset_normalizer import from_bytes

from nextlike.errors import NextlikeError
from nextlike.sources import pieces

MAX_LINE_BYTES = 16 * 2**20

_BYTE_ORDER_MARKS = {
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
}
_NUL_PADDING = re.compile(rb'(?<!\0)\0++(?=[,;\t|"\r\n])')  # fixed-width exports pad their cells so
_END_OF_FILE_MARK = b"\x1a"  # written by old Windows tools
_CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0e-\x19]")
_SNIFFED_BYTES = 1024
_MAX_CONTROL_CHARACTERS = 16  # among the sniffed bytes. With more, the file is binary.


@dataclass(frozen=True)
class Block:
    """Consecutive lines of a text file."""

    data: bytes  # UTF-8, with every line ended by \n
    first_line: int  # counted from 1
    is_last: bool

    def find_line(self, offset: int) -> int:
        """The number of the line that holds this byte of `data`."""
        return self.first_line + self.data.count(b"\n", 0, offset)


def read_text_blocks(
    name: str, head: bytes, read: Callable[[int], bytes], encoding: str | None, notes: list[str]
) -> Iterator[Block]:
    """Yield one or more blocks, each the size of a piece.

    Args:
        name: The file's name, for messages.
        head: The bytes that have already been read.
        read: Reads a given number of further bytes.
        encoding: The file's encoding, or None to detect it.
        notes: Gains a note if the encoding is a guess.
    """
    decoder = _Decoder(name, encoding, notes)
    line = 1
    unfinished_line = b""
    for chunk, is_last in _read_chunks(head, read):
        data = unfinished_line + decoder.convert_to_utf8(chunk, line, is_last)
        last_feed = data.rfind(b"\n")
        end = max(last_feed, data.rfind(b"\r", last_feed + 1, -1)) + 1  # a \r at the very end may be half of a \r\n
        if not is_last and len(data) - end <= MAX_LINE_BYTES:
            unfinished_line = data[end:]
            data = data[:end]
        if data or is_last:
            data = _normalise_lines(name, data, is_first=line == 1)
            block = Block(data, first_line=line, is_last=is_last)
            _check_line_lengths(name, block)
            yield block
            if not is_last:
                line += data.count(b"\n")


def _read_chunks(data: bytes, read: Callable[[int], bytes]) -> Iterator[tuple[bytes, bool]]:
    """Yield each chunk and whether it is the last. They end at line ends, so that detection sees whole characters."""
    size = pieces.PIECE_BYTES
    data += read(max(size - len(data), 0))
    following = read(size)
    carried = b""  # the start of a line, from before `data`
    while len(following) == size:
        last_feed = data.rfind(b"\n")
        end = max(last_feed, data.rfind(b"\r", last_feed + 1)) + 1 or len(data)
        yield b"".join([carried, memoryview(data)[:end]]), False  # in one copy
        carried = data[end:]
        data = following
        following = read(size)
    yield b"".join([carried, data, following]), True


class _Decoder:
    """Converts chunks to UTF-8. Unless it is named, the encoding is detected on the first chunk that is not ASCII."""

    def __init__(self, name: str, encoding: str | None, notes: list[str]) -> None:
        self._name = name
        self._encoding = encoding
        self._notes = notes
        self._decoder: codecs.IncrementalDecoder | None = None

    def convert_to_utf8(self, chunk: bytes, line: int, is_last: bool) -> bytes:
        if self._encoding in (None, "utf_8") and chunk.isascii():
            return chunk
        if not self._encoding:
            self._encoding = self._detect_encoding(chunk, is_last)
        try:
            if self._decoder is None:
                self._decoder = _make_decoder(self._encoding, chunk)
            text = self._decoder.decode(chunk, is_last)
            if line == 1:
                text = text.removeprefix("\ufeff")
            return text.encode()
        except LookupError:
            raise NextlikeError(
                f"Unknown encoding {self._encoding!r}. Use a name such as utf-8, cp1250 or shift_jis."
            ) from None
        except UnicodeError as error:
            line += chunk.count(b"\n", 0, getattr(error, "start", 0))
            raise NextlikeError(
                f"{self._name}, line {line}: the text is not {self._encoding}. Name its encoding with --encoding."
            ) from None

    def _detect_encoding(self, chunk: bytes, is_last: bool) -> str:
        # Valid UTF-8 is UTF-8. The library would take short lists, such as "20°C" or "iPhone壳", for Windows-1252.
        with suppress(UnicodeDecodeError):
            chunk.decode()
            return "utf_8"
        if not is_last and chunk.startswith(_BYTE_ORDER_MARKS["utf-16"]):
            return "utf_16"  # the chunk ends in half a character, which the library would reject
        match = from_bytes(chunk, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
        if match is None:
            raise _explain_binary(self._name)
        if match.encoding == "cp1252":
            note = "Read the text as Windows-1252. If letters look wrong, name the encoding with --encoding."
            self._notes.append(note)
        return match.encoding


def _make_decoder(encoding: str, first_chunk: bytes) -> codecs.IncrementalDecoder:
    "".encode(encoding)  # raises LookupError for the codecs that are not for text, such as hex
    name = codecs.lookup(encoding).name
    if name in _BYTE_ORDER_MARKS and not first_chunk.startswith(_BYTE_ORDER_MARKS[name]):
        name = f"{name}-le"  # the incremental decoder would insist on a mark
    return codecs.getincrementaldecoder(name)()


def _normalise_lines(name: str, data: bytes, is_first: bool) -> bytes:
    """End every line with one line feed, and refuse binary content."""
    if b"\0" in data:
        data = _NUL_PADDING.sub(b"", data)
    control_characters = _CONTROL_CHARACTER.findall(data, 0, _SNIFFED_BYTES) if is_first else []
    if b"\0" in data or len(control_characters) > _MAX_CONTROL_CHARACTERS:
        raise _explain_binary(name)
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    data = data.removesuffix(_END_OF_FILE_MARK)
    return data if data.endswith(b"\n") else data + b"\n"


def _check_line_lengths(name: str, block: Block) -> None:
    start = 0
    while start < len(block.data):
        end = block.data.rfind(b"\n", start, start + MAX_LINE_BYTES)
        if end < 0:
            raise NextlikeError(
                f"{name}, line {block.find_line(start)}: longer than the limit of {MAX_LINE_BYTES >> 20} MB. "
                "Give each row its own line."
            )
        start = end + 1


def _explain_binary(name: str) -> NextlikeError:
    return NextlikeError(
        f"{name} is binary, or text in an encoding other than UTF-8, UTF-16 and Windows-1252. "
        "Give CSV, TSV, JSON Lines, Parquet, Feather or xlsx, or name the encoding with --encoding."
    )
