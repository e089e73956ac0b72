"""An object, a folder of objects or a pattern as a source. The rules are those of local files."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any, BinaryIO

from pyarrow import fs

from nextlike.sources.base import Part
from nextlike.sources.files import PartReader
from nextlike.sources.folders import Store
from nextlike.sources.formats.base import explain_read_errors
from nextlike.sources.object_stores.bucket import Bucket, is_object_url
from nextlike.urls import hide_password

if TYPE_CHECKING:
    from obstore import ObjectMeta

BLOCK_BYTES = 8 * 2**20


class ObjectReader(PartReader):
    """Reads from `s3://`, `gs://` or `az://`."""

    def recognises(self, source: object) -> bool:
        return is_object_url(source)

    def list_parts(self, source: str) -> list[Part]:
        store, path = _open_store(source)
        return store.find_parts(path)

    def list_objects(self, source: str) -> list[str]:
        """The URLs of the objects that the source reads, so that no output is written over them."""
        store, path = _open_store(source)
        return [store.prefix + file.path for file in store.find_files(path)]

    def describe(self, source: str) -> str:
        return hide_password(source)


def _open_store(url: str) -> tuple[Store, str]:
    """The URL's bucket, and its path there."""
    scheme, separator, path = url.partition("://")
    return _ObjectStore(_Listing(Bucket(url)), explain_read_errors, prefix=scheme + separator), path


class _Listing:
    """As much of an Arrow file system as finding files takes. A path is the bucket's name, a slash and a key.

    Attributes:
        objects: Each object that has been found, by its path, as it was then.
    """

    def __init__(self, bucket: Bucket) -> None:
        self.bucket = bucket
        self.objects: dict[str, ObjectMeta] = {}

    def get_file_info(self, target: str | fs.FileSelector) -> Any:
        if isinstance(target, fs.FileSelector):
            return self._list_entries(target.base_dir)
        key = target.partition("/")[2]
        found = self.bucket.find(key) if key else None
        if found:
            self.objects[target] = found
        if found and found["size"]:  # some programs mark a folder with an empty object
            return fs.FileInfo(target, fs.FileType.File)
        if self._list_entries(target):
            return fs.FileInfo(target, fs.FileType.Directory)
        return fs.FileInfo(target, fs.FileType.File if found else fs.FileType.NotFound)

    def _list_entries(self, folder: str) -> list[fs.FileInfo]:
        name, _, key = folder.partition("/")
        subfolders, objects = self.bucket.list_folder(key)
        files = {f"{name}/{each['path']}": each for each in objects if each["path"] not in (key, *subfolders)}
        self.objects |= files
        entries = [fs.FileInfo(f"{name}/{subfolder}", fs.FileType.Directory) for subfolder in subfolders]
        return entries + [fs.FileInfo(path, fs.FileType.File) for path in files]


@dataclass(frozen=True)
class _ObjectStore(Store):
    @contextmanager
    def open(self, path: str) -> Iterator[io.BufferedReader]:
        listing: _Listing = self.filesystem
        with self.explain_errors(self.prefix + path):
            if path not in listing.objects:
                raise FileNotFoundError(path)
        with TemporaryFile() as copy:
            raw = _ObjectFile(listing.bucket, listing.objects[path], copy)
            file: io.BufferedReader = io.BufferedReader(raw)
            with file:
                yield file


class _ObjectFile(io.RawIOBase):
    """A seekable object. Each block is fetched once, when it is first read, and must be of the version that was listed.

    The blocks are kept in a temporary file, because Parquet is read a little of each column at a time.
    """

    def __init__(self, bucket: Bucket, listed: ObjectMeta, copy: BinaryIO) -> None:
        self._bucket = bucket
        self._listed = listed
        self._copy = copy
        self._fetched: set[int] = set()
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._listed["size"]}
        if origins[whence] + offset < 0:
            raise OSError("cannot seek before the start")  # as a file does, which zipfile relies on
        self._position = origins[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        size = self._listed["size"]
        if self._position >= size:
            return 0
        start = self._position - self._position % BLOCK_BYTES
        stop = min(start + BLOCK_BYTES, size)
        if start not in self._fetched:
            self._copy.seek(start)
            self._copy.write(self._bucket.read_range(self._listed, start, stop))
            self._fetched.add(start)
        self._copy.seek(self._position)
        data = self._copy.read(min(len(buffer), stop - self._position))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
