"""Read a file or a frame as a table of text. A file's content decides its format, not its extension."""

import gzip
import os
import re
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from io import BufferedIOBase
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa

from nextlike.errors import NextlikeError
from nextlike.parsing.table import NoRows, Table
from nextlike.sources.formats.delimited import read_delimited
from nextlike.sources.formats.frames import read_frame, read_parquet
from nextlike.sources.formats.json_lines import read_json
from nextlike.sources.formats.last_line import refuse_cut_cell
from nextlike.sources.formats.text import text_blocks
from nextlike.sources.paths import expanded
from nextlike.sources.pieces import column_or_blank

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Any  # Any: a frame with the Arrow C stream interface

_GZIP = b"\x1f\x8b"
_PARQUET = b"PAR1\x15"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON = re.compile(rb'\s*(?:(?:\[\s*)?\{\s*["}]|\[\s*\]\s*$)')
_JSON_LINES = {".jsonl", ".ndjson"}


def read_pieces(source: Source, *, encoding: str | None = None, known_names: Collection[str] = ()) -> Iterator[Table]:
    """Read every cell of `source` as trimmed text, in at least one piece, or raise NoRows or NextlikeError.

    Each piece has the columns of those before it, and no note is on two of them. A first row that holds one of
    `known_names`, whatever its case and punctuation, is a header.
    """
    if isinstance(source, str | os.PathLike):
        pieces = _read_file(expanded(source), encoding, known_names)
    elif isinstance(source, list | tuple) and not source:
        raise NoRows("the list")
    else:
        pieces = read_frame(source)
    names: dict[str, None] = {}
    for piece in pieces:
        names |= dict.fromkeys(piece.columns)
        yield replace(piece, columns={name: column_or_blank(piece, name) for name in names})


def _read_file(path: Path, encoding: str | None, known_names: Collection[str]) -> Iterator[Table]:
    name, suffixes = path.name, set(path.suffixes[-2:])
    with _explaining_failure(path):
        file = path.open("rb")

    last_bytes = b""

    def read(size: int = -1) -> bytes:
        nonlocal last_bytes
        with _explaining_failure(path):
            data = stream.read(size)
        last_bytes = (last_bytes + data[-4:])[-4:]
        return data

    with file:
        with _explaining_failure(path):
            stream: BufferedIOBase = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file
        head = read(len(_PARQUET))
        if not head and suffixes & _JSON_LINES:
            raise NoRows(name)  # the format has no header, so this is how it says "no rows"
        if not head:
            raise NextlikeError(f"{name} is empty. Check the export or the download that made it.")
        if head == _PARQUET or (head.startswith(b"PAR1") and path.suffix == ".parquet"):
            yield from read_parquet(
                name, file if stream is file and file.seekable() else pa.BufferReader(head + read())
            )
        elif head.startswith(_WORKBOOKS):
            from nextlike.sources.formats.workbook import read_workbook

            yield from read_workbook(name, head + read(), known_names)
        else:
            notes: list[str] = []
            blocks = text_blocks(name, head, read, encoding, notes)
            first = next(blocks)
            is_json = bool(_JSON.match(first.data) or suffixes & {".json", *_JSON_LINES})
            blocks = chain(iter([first]), blocks)
            del first
            for piece in read_json(name, blocks) if is_json else read_delimited(name, blocks, known_names):
                yield replace(piece, notes=notes + piece.notes)
                notes.clear()
            if not is_json:
                refuse_cut_cell(piece, last_bytes)


@contextmanager
def _explaining_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise NextlikeError(f"There is no file {path}. Check the name and the folder.") from None
    except IsADirectoryError:
        raise NextlikeError(f"{path} is a folder. Name one file in it.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise NextlikeError(f"{path.name} is a damaged or cut-short gzip file. Copy or download it again.") from error
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise NextlikeError(f"Cannot read {path}: {reason}. Check the path and its permissions.") from error
