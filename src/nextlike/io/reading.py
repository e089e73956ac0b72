"""Read a file or a frame as a table of text. A file's content decides its format, not its extension."""

import gzip
import os
import re
import zlib
from collections.abc import Collection
from dataclasses import replace
from io import BufferedIOBase, BytesIO
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa
from charset_normalizer import from_bytes

from nextlike.errors import NextlikeError
from nextlike.io.formats.delimited import MAX_LINE_BYTES, read_delimited
from nextlike.io.formats.frames import read_arrow, read_frame
from nextlike.io.formats.json_lines import read_json
from nextlike.io.paths import expanded
from nextlike.io.table import Table

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Any  # Any: a frame with the Arrow C stream interface

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_GZIP = b"\x1f\x8b"
_PARQUET = b"PAR1\x15"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON = re.compile(rb'\s*(?:\[\s*)?\{\s*["}]')
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]")
_NUL_PADDING = re.compile(rb'(?<!\0)\0++(?=[,;\t|"\r\n])')  # fixed-width exports end cells so
_FORMATS = "Give CSV, TSV, JSON Lines (any of them gzipped), Parquet or xlsx"


def read_table(
    source: Source, *, encoding: str | None = None, header: bool | None = None, known_names: Collection[str] = ()
) -> Table:
    """Read every cell of `source` as trimmed text, or raise NextlikeError.

    `header` says whether the first row of a text file or a sheet names the columns; None detects it. A first row that
    holds one of `known_names`, whatever its case and punctuation, is a header.
    """
    if not isinstance(source, str | os.PathLike):
        return read_frame(source)
    path = expanded(source)
    name = path.name
    data = _read_bytes(path)
    if data.startswith(_PARQUET) or (data.startswith(b"PAR1") and path.suffix == ".parquet"):
        return _read_parquet(name, data)
    if data.startswith(_WORKBOOKS):
        from nextlike.io.formats.workbook import read_workbook

        return read_workbook(name, data, header, known_names)

    data, notes = _as_utf8(name, data, encoding)
    data = _as_lines(name, data)
    is_json = _JSON.match(data) or {".json", ".jsonl", ".ndjson"} & set(path.suffixes[-2:])
    table = read_json(name, data) if is_json else read_delimited(name, data, header, known_names)
    return replace(table, notes=notes + table.notes)


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = _read_bounded(gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file)
    except FileNotFoundError:
        raise NextlikeError(f"There is no file {path}. Check the name and the folder.") from None
    except IsADirectoryError:
        raise NextlikeError(f"{path} is a folder. Name one file in it.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise NextlikeError(f"{path.name} is a damaged or cut-short gzip file. Copy or download it again.") from error
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise NextlikeError(f"Cannot read {path}: {reason}. Check the path and its permissions.") from error
    if not data:
        raise NextlikeError(f"{path.name} is empty. Check the export or the download that made it.")
    return data


def _read_bounded(stream: BufferedIOBase) -> bytes:
    """Stop early in text that is sure to be refused for a long line: a small gzip file can hold gigabytes of one."""
    content = BytesIO()
    block = stream.read(2**16)
    is_text = not block.startswith((_PARQUET, *_WORKBOOKS))
    while block:
        content.write(block)
        if is_text and len(block) > MAX_LINE_BYTES and b"\n" not in block and b"\r" not in block:
            break
        block = stream.read(4 * MAX_LINE_BYTES)
    return content.getvalue()


def _read_parquet(name: str, data: bytes) -> Table:
    from pyarrow import parquet

    try:
        table = parquet.ParquetFile(pa.BufferReader(data)).read()
    except (pa.ArrowException, OSError, ValueError) as error:
        raise NextlikeError(f"{name} is a damaged or cut-short Parquet file. Copy or export it again.") from error
    # pandas stores the row numbers of a filtered frame under such names.
    table = table.drop_columns([n for n in table.column_names if n.startswith("__index_level_")])
    return replace(read_arrow(name, table), typed=table)


def _as_utf8(name: str, data: bytes, encoding: str | None) -> tuple[bytes, list[str]]:
    notes = []
    if encoding is None:
        matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0)
        if not matches:
            raise _not_text(name)
        # Not .best(): it ranks valid UTF-8 below Windows-1252 when the text holds rare Chinese characters.
        encoding = min((fit for match in matches for fit in match.could_be_from_charset), key=_ENCODINGS.index)
        if encoding == "cp1252" and not data.isascii():
            notes.append("Read the text as Windows-1252. If letters look wrong, name the encoding with --encoding.")
    try:
        return data.decode(encoding).removeprefix("\ufeff").encode(), notes
    except LookupError:
        raise NextlikeError(f"Unknown encoding {encoding!r}. Use a name such as utf-8, cp1250 or shift_jis.") from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise NextlikeError(
            f"{name}, line {line}: the text is not {encoding}. Name its encoding with --encoding."
        ) from None


def _as_lines(name: str, data: bytes) -> bytes:
    """End every line with one line feed, and refuse what is not lines of text."""
    if b"\0" in data:
        data = _NUL_PADDING.sub(b"", data)
    if b"\0" in data or len(_CONTROL.findall(data, 0, 1024)) > 16:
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
            line = data.count(b"\n", 0, start) + 1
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
