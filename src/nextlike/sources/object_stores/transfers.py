"""Let code that reads and writes local files do so with objects.

A store has no locks. So a model is replaced only if it is still the version that was there when the command began.
"""

from __future__ import annotations

import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from nextlike.errors import NextlikeError
from nextlike.sources.object_stores.bucket import Bucket, is_object_url
from nextlike.sources.paths import expand_path, make_local_path

if TYPE_CHECKING:
    from obstore import ObjectMeta, PutMode, PutResult

_expected: dict[tuple[int, int, str], PutMode] = {}  # by process, thread and URL


@contextmanager
def local_copy(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a local file itself, or a temporary copy of an object. If there is no such object, there is no copy."""
    if not is_object_url(path):
        yield expand_path(path)
        return
    bucket = Bucket(str(path))
    with TemporaryDirectory(prefix="nextlike-") as folder:
        copy = Path(folder, "object")
        try:
            with copy.open("wb") as file, bucket.open(bucket.key) as content:
                shutil.copyfileobj(content, file)
        except FileNotFoundError:
            copy.unlink()
        yield copy


@contextmanager
def expecting_no_other_writer(url: str) -> Iterator[None]:
    """In this block, an upload to `url` is refused if anybody else has written it since the block began."""
    bucket = Bucket(url)
    found = bucket.find(bucket.key)
    holder = _name_holder(url)
    _expected[holder] = "create" if found is None else _get_version(found)
    try:
        yield
    finally:
        del _expected[holder]


@contextmanager
def uploading(url: str) -> Iterator[Path]:
    """Yield a temporary path to write. It is uploaded to `url` if the block succeeds."""
    with TemporaryDirectory(prefix="nextlike-") as folder:
        file = Path(folder, "object")
        yield file
        if _name_holder(url) in _expected:
            _upload_model(url, file)
        else:
            bucket = Bucket(url, for_upload=True)
            bucket.upload(bucket.key, file, mode="overwrite")


def _upload_model(url: str, file: Path) -> None:
    """A model may have taken hours, so one that cannot be stored is kept, until a later one is."""
    holder = _name_holder(url)
    kept = Path(f"{make_local_path(url)}.unsent")
    try:
        bucket = Bucket(url, for_upload=True)
        _expected[holder] = _get_version(bucket.upload(bucket.key, file, mode=_expected[holder]))
    except NextlikeError as error:
        shutil.move(file, kept)
        raise NextlikeError(f"{error} This command's model was not stored there, and is kept in {kept}.") from None
    with suppress(OSError):
        kept.unlink()


def _get_version(stored: ObjectMeta | PutResult) -> PutMode:
    if stored["version"] is None:
        return {"e_tag": stored["e_tag"]}
    return {"e_tag": stored["e_tag"], "version": stored["version"]}  # Google's store goes by the second


def _name_holder(url: str) -> tuple[int, int, str]:
    return os.getpid(), threading.get_ident(), url
