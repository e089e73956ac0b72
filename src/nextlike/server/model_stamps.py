"""Tell cheaply whether a model has been replaced, on a disk or in an object store."""

import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from nextlike.errors import NextlikeError
from nextlike.sources.object_stores.bucket import Bucket, is_object_url
from nextlike.sources.paths import expand_path

OBJECT_POLL_SECONDS = 5.0  # a store charges for each request


class Stamp(NamedTuple):
    """Differs after any write, rename or change of permissions. It is empty for a model that cannot be reached."""

    modified: float = 0
    version: object = None


def make_stamp_reader(path: str | Path) -> Callable[[], Stamp]:
    return _ObjectStamps(str(path)) if is_object_url(path) else partial(_read_file_stamp, expand_path(path))


def _read_file_stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
    except OSError:
        return Stamp()
    return Stamp(status.st_mtime, version=(status.st_ctime, status.st_ino, status.st_size))


class _ObjectStamps:
    def __init__(self, url: str) -> None:
        self._bucket = Bucket(url)
        self._stamp = Stamp()
        self._asked = -math.inf

    def __call__(self) -> Stamp:
        if time.monotonic() - self._asked >= OBJECT_POLL_SECONDS:
            try:
                found = self._bucket.find(self._bucket.key)
            except NextlikeError:  # the attempt to load it says what is wrong
                found = None
            self._stamp = Stamp(found["last_modified"].timestamp(), found["e_tag"]) if found else Stamp()
            self._asked = time.monotonic()
        return self._stamp
