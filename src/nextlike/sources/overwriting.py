"""Refuse to write one kind of file over another. A mistyped `-o` should destroy nothing."""

import os
from enum import StrEnum
from typing import BinaryIO

from nextlike.errors import NextlikeError
from nextlike.sources.access import explain_denial
from nextlike.sources.object_stores.bucket import Bucket, is_object_url
from nextlike.sources.paths import expand_path


class FileKind(StrEnum):
    """What a file holds. The values complete the sentence "The file holds ..."."""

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
# A safetensors file, as a model is, starts with the length of its JSON header and then that header.
_LENGTH_BYTES = 8
_MAX_HEADER_BYTES = 100_000_000


def identify_file(path: str | os.PathLike[str]) -> FileKind:
    """Tell what a file holds from its first bytes. A damaged model, or one of a newer format, is still a model."""
    if is_object_url(path):
        return _identify_object(str(path))
    file = expand_path(path)
    try:
        if not file.is_file() or not file.stat().st_size:
            return FileKind.NOTHING
        with file.open("rb") as opened:
            return _identify_content(opened)
    except PermissionError as error:
        raise explain_denial("read", path) from error
    except OSError as error:
        raise NextlikeError(f"Cannot read {path}: {error.strerror or error}. Check its name.") from error


def _identify_object(url: str) -> FileKind:
    bucket = Bucket(url)
    try:
        with bucket.open(bucket.key) as content:
            return _identify_content(content)
    except FileNotFoundError:
        return FileKind.NOTHING


def _identify_content(file: BinaryIO) -> FileKind:
    start = file.read(32)
    if not start:
        return FileKind.NOTHING
    for signature, kind in _SIGNATURES.items():
        if start.startswith(signature):
            return kind
    if not start[_LENGTH_BYTES:].startswith(b'{"__metadata__"'):
        return FileKind.OTHER
    header_length = int.from_bytes(start[:_LENGTH_BYTES], "little")
    header = start[_LENGTH_BYTES:] + file.read(min(header_length, _MAX_HEADER_BYTES))
    is_cut_short = len(header) < header_length
    return FileKind.MODEL if is_cut_short or b'"nextlike_format"' in header else FileKind.WEIGHTS


def check_replaceable(path: str | os.PathLike[str], kind: FileKind, output: str) -> None:
    """Refuse to write over a file of another kind.

    Args:
        path: The file to be written. It may be absent or empty.
        kind: The kind of file that may be replaced.
        output: What would be written, for the message, such as "a model".
    """
    found = identify_file(path)
    if found not in (FileKind.NOTHING, kind):
        raise NextlikeError(
            f"{path} holds {found}, and writing {output} there would destroy it. "
            "Choose another name, or delete the file first."
        )
