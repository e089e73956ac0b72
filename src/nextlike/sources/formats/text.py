"""Bytes in any encoding, as blocks of whole UTF-8 lines."""

import codecs
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from charset_normalizer import from_bytes

from nextlike.errors import NextlikeError
from nextlike.sources import pieces

MAX_LINE_BYTES = 16 * 2**20

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_BOMS = {"utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)}
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]")
_NUL_PADDING = re.compile(rb'(?<!\0)\0++(?=[,;\t|"\r\n])')  # fixed-width exports end cells so
_FORMATS = "Give CSV, TSV, JSON Lines (any of them gzipped), Parquet or xlsx"


class Block(NamedTuple):
    data: bytes  # UTF-8, with every line ended by \n
    first_line: int


def text_blocks(
    name: str, head: bytes, read: Callable[[int], bytes], encoding: str | None, notes: list[str]
) -> Iterator[Block]:
    """`head` has been read already. `notes` gains what is assumed on the way."""
    decoder, line, rest = _Decoder(name, encoding, notes), 1, b""
    for chunk, is_last in _chunks(head, read):
        data = rest + decoder.as_utf8(chunk, line, is_last)
        end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1  # a \r at the very end may be half of a \r\n
        if not is_last and len(data) - end <= MAX_LINE_BYTES:
            data, rest = data[:end], data[end:]
        if data or is_last:
            data = _as_lines(name, data, line)
            yield Block(data, line)
            line += 0 if is_last else data.count(b"\n")


def _chunks(data: bytes, read: Callable[[int], bytes]) -> Iterator[tuple[bytes, bool]]:
    """Cut at line ends where there are any, so that an encoding is never judged on half a character."""
    size = pieces.PIECE_BYTES
    data += read(max(size - len(data), 0))
    while len(following := read(size)) == size:
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1 or len(data)
        yield data[:end], False
        data = data[end:] + following
    yield data + following, True


class _Decoder:
    """Unless it is named, the encoding is settled by the first chunk that is not ASCII."""

    def __init__(self, name: str, encoding: str | None, notes: list[str]) -> None:
        self.name, self.encoding, self.notes = name, encoding, notes
        self.decoder: codecs.IncrementalDecoder | None = None
        self.opens = True

    def as_utf8(self, chunk: bytes, line: int, is_last: bool) -> bytes:
        opens, self.opens = self.opens, False
        if self.encoding in (None, "utf_8") and chunk.isascii():
            return chunk
        self.encoding = self.encoding or self._detected(chunk, is_last)
        try:
            self.decoder = self.decoder or _incremental(self.encoding, chunk)
            text = self.decoder.decode(chunk, is_last)
            return (text.removeprefix("\ufeff") if opens else text).encode()
        except LookupError:
            raise NextlikeError(
                f"Unknown encoding {self.encoding!r}. Use a name such as utf-8, cp1250 or shift_jis."
            ) from None
        except UnicodeError as error:
            line += chunk.count(b"\n", 0, getattr(error, "start", 0))
            raise NextlikeError(
                f"{self.name}, line {line}: the text is not {self.encoding}. Name its encoding with --encoding."
            ) from None

    def _detected(self, chunk: bytes, is_last: bool) -> str:
        if not is_last and chunk.startswith(_BOMS["utf-16"]):
            return "utf_16"  # its chunks do end in half a character
        matches = from_bytes(chunk, cp_isolation=_ENCODINGS, threshold=1.0)
        if not matches:
            raise _not_text(self.name)
        # Not .best(): it ranks valid UTF-8 below Windows-1252 when the text holds rare Chinese characters.
        encoding = min((fit for match in matches for fit in match.could_be_from_charset), key=_ENCODINGS.index)
        if encoding == "cp1252":
            self.notes.append(
                "Read the text as Windows-1252. If letters look wrong, name the encoding with --encoding."
            )
        return encoding


def _incremental(encoding: str, start: bytes) -> codecs.IncrementalDecoder:
    "".encode(encoding)  # refuses the codecs that are not for text, such as hex
    name = codecs.lookup(encoding).name
    unmarked = name in _BOMS and not start.startswith(_BOMS[name])
    return codecs.getincrementaldecoder(f"{name}-le" if unmarked else name)()


def _as_lines(name: str, data: bytes, first_line: int) -> bytes:
    """End every line with one line feed, and refuse what is not lines of text."""
    if b"\0" in data:
        data = _NUL_PADDING.sub(b"", data)
    if b"\0" in data or (first_line == 1 and len(_CONTROL.findall(data, 0, 1024)) > 16):
        raise _not_text(name)
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    data = data.removesuffix(b"\x1a")  # the end-of-file mark of old Windows tools
    if not data.endswith(b"\n"):
        data += b"\n"
    start = 0
    while start < len(data):
        end = data.rfind(b"\n", start, start + MAX_LINE_BYTES)
        if end < 0:
            line = first_line + data.count(b"\n", 0, start)
            raise NextlikeError(
                f"{name}, line {line}: longer than the limit of {MAX_LINE_BYTES >> 20} MB. Give each row its own line."
            )
        start = end + 1
    return data


def _not_text(name: str) -> NextlikeError:
    return NextlikeError(
        f"{name} is binary, or text in an encoding other than UTF-8, UTF-16 and Windows-1252. "
        f"{_FORMATS}, or name the encoding with --encoding."
    )
