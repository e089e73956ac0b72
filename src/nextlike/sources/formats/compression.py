"""Compressed files: gzip, bzip2, xz, zstd, and a zip archive of one file. The first bytes tell which it is."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedReader, BytesIO
from typing import Any
from zipfile import BadZipFile, ZipFile

import pyarrow as pa

from nextlike.errors import NextlikeError
from nextlike.parsing.findings import format_list
from nextlike.sources.part_names import is_data_name, sort_key

_SIGNATURE_BYTES = 10
_ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")  # the second is that of an empty archive
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "xl/workbook.xml", "META-INF/manifest.xml"}
_ENCRYPTED = 0x1
_CODECS: dict[str, tuple[bytes, Callable[[BufferedReader], Any]]] = {
    "gzip": (rb"\x1f\x8b", lambda stream: gzip.GzipFile(fileobj=stream)),
    "bzip2": (rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)", bz2.BZ2File),
    "xz": (rb"\xfd7zXZ\x00", lzma.LZMAFile),
    "zstd": (rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", lambda stream: pa.CompressedInputStream(stream, "zstd")),
}


def decompress(name: str, stream: BufferedReader) -> tuple[Any, str | None]:
    """The content of a stream, and the name of its compression, or None if it has none."""
    head = stream.peek(_SIGNATURE_BYTES)
    for codec, (signature, open_codec) in _CODECS.items():
        if re.match(signature, head):
            with explain_damage(name, codec):
                return open_codec(stream), codec
    return stream, None


def open_only_member(name: str, stream: BufferedReader) -> tuple[BufferedReader, str | None]:
    """The one file in a zip archive, and its name. Any other stream, a workbook too, comes back with no name."""
    if not stream.peek(_SIGNATURE_BYTES).startswith(_ZIP_SIGNATURES):
        return stream, None
    if not stream.seekable():  # an archive's list of files is at its end
        stream = BufferedReader(BytesIO(stream.read()))
    try:
        archive = ZipFile(stream)
    except BadZipFile:
        archive = None  # the reader of workbooks says what is wrong
    if archive is None or _is_workbook(archive):
        stream.seek(0)
        return stream, None
    members = list_members(archive)
    if len(members) != 1:
        held = f"several files: {format_list(members)}. Give it as a .zip file, or unpack it"
        raise NextlikeError(f"{name} is a zip archive of {held if members else 'no data file. Check the export'}.")
    with explain_damage(name, "zip"):
        return open_member(name, archive, members[0]), members[0]


def list_members(archive: ZipFile) -> list[str]:
    """The names of the data files in an archive, in order."""
    if _is_workbook(archive):
        return []
    files = [name for name in archive.namelist() if not name.endswith("/")]
    members = [name for name in files if all(is_data_name(level) or level == "." for level in name.split("/"))]
    return sorted(members, key=sort_key)


def open_member(name: str, archive: ZipFile, member: str) -> BufferedReader:
    """Open one file of the archive called `name`."""
    cure = "Unpack it first."
    if archive.getinfo(member).flag_bits & _ENCRYPTED:
        raise NextlikeError(f"{name} has a password. {cure}")
    try:
        return BufferedReader(archive.open(member))  # type: ignore[arg-type]
    except NotImplementedError:
        raise NextlikeError(f"{name} is compressed by a method that Python cannot read. {cure}") from None


def _is_workbook(archive: ZipFile) -> bool:
    return not _WORKBOOK_MEMBERS.isdisjoint(archive.namelist())


@contextmanager
def explain_damage(name: str, codec: str | None) -> Iterator[None]:
    """Turn the errors of decompressing the file called `name` into a message."""
    try:
        yield
    except (EOFError, OSError, zlib.error, lzma.LZMAError, BadZipFile) as error:
        is_from_storage = isinstance(error, OSError) and (error.errno is not None or codec in (None, "zip"))
        if is_from_storage:
            raise
        raise NextlikeError(
            f"{name} is a damaged or cut-short {codec or 'zip'} file. Copy or download it again."
        ) from error
