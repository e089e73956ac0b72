"""Refuse to write one kind of file over another. A mistyped `-o` should destroy nothing."""

import os
from enum import StrEnum
from typing import BinaryIO

from nextlike.errors import NextlikeError
from nextlike.sources.access import explain_denial
from nextlike.sources.paths import expanded


class FileKind(StrEnum):
    NOTHING = "nothing"
    MODEL = "a nextlike model"
    WEIGHTS = "another program's weights"
    DATABASE = "a database"
    ARCHIVE = "a workbook or an archive"
    OTHER = "other data"


_SIGNATURES = {
    b"SQLite format 3\0": FileKind.DATABASE,
    b"PK\x03\x04": FileKind.ARCHIVE,
    b"\xd0\xcf\x11\xe0": FileKind.ARCHIVE,
}
_SAFETENSORS_LONGEST_HEADER = 100_000_000


def identify_file(path: str | os.PathLike[str]) -> FileKind:
    """What a file holds, by its first bytes. A model counts as one even if it is damaged, or of a newer format."""
    file = expanded(path)
    try:
        if not file.is_file() or not file.stat().st_size:
            return FileKind.NOTHING
        with file.open("rb") as opened:
            return _identify_content(opened)
    except PermissionError as error:
        raise explain_denial("read", path) from error
    except OSError as error:
        raise NextlikeError(f"Cannot read {path}: {error.strerror or error}. Check its name.") from error


def _identify_content(file: BinaryIO) -> FileKind:
    start = file.read(32)
    for signature, kind in _SIGNATURES.items():
        if start.startswith(signature):
            return kind
    if not start[8:].startswith(b'{"__metadata__"'):
        return FileKind.OTHER
    header_length = int.from_bytes(start[:8], "little")
    file.seek(8)
    header = file.read(min(header_length, _SAFETENSORS_LONGEST_HEADER))
    is_cut_short = len(header) < header_length
    return FileKind.MODEL if is_cut_short or b'"nextlike_format"' in header else FileKind.WEIGHTS


def check_replaceable(path: str | os.PathLike[str], kind: FileKind, output: str) -> None:
    """Refuse unless `path` is absent, empty, or already of this `kind`. `output` is what would go there, in words."""
    found = identify_file(path)
    if found not in (FileKind.NOTHING, kind):
        raise NextlikeError(
            f"{path} holds {found}, and writing {output} there would destroy it. "
            "Choose another name, or delete the file first."
        )
