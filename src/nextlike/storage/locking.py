"""Let one writer at a time change a file, among threads and processes."""

import errno
import os
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from nextlike.errors import NextlikeError
from nextlike.sources.object_stores.bucket import is_object_url
from nextlike.sources.object_stores.transfers import expecting_no_other_writer
from nextlike.sources.paths import make_local_path, resolve_path
from nextlike.sources.scratch import LOCK_MODE

LONGEST_NAME = 60  # characters; at four bytes each, the lock's name still fits in 255
NO_LOCKS = (errno.ENOLCK, errno.ENOTSUP)  # what a network disk without locks answers

_held: set[tuple[int, int, Path]] = set()  # by process, thread and lock file


@contextmanager
def locked(path: str | os.PathLike[str], notify: Callable[[str], None]) -> Iterator[None]:
    """Wait until nobody else holds `path`, and tell `notify` if that takes time. A thread may lock it again.

    The lock is an empty file beside it, and ends with its process. That of an object is on this machine, so writers
    on other machines do not wait: of two that overlap, the one that ends later is refused.
    """
    lock_file = _get_lock_path(path)
    holder = (os.getpid(), threading.get_ident(), lock_file)
    if holder in _held:
        yield
        return
    lock = FileLock(lock_file, mode=LOCK_MODE)
    try:
        _acquire(lock, path, notify)
        _held.add(holder)
        with expecting_no_other_writer(str(path)) if is_object_url(path) else nullcontext():
            yield
    finally:
        _held.discard(holder)
        if lock.is_locked:
            # Removed while it is held. Whoever has it open sees that it is gone, and makes a new one.
            with suppress(OSError):
                lock_file.unlink()
        lock.release()


def is_locked(path: str | os.PathLike[str]) -> bool:
    """Whether somebody holds `path` just now."""
    lock_file = _get_lock_path(path)
    try:
        if lock_file.exists():
            with FileLock(lock_file, timeout=0, mode=LOCK_MODE):
                pass
    except OSError as error:
        return isinstance(error, Timeout)
    return False


def _get_lock_path(path: str | os.PathLike[str]) -> Path:
    target = resolve_path(make_local_path(path))
    name = target.name
    if len(name) > LONGEST_NAME:
        name = f"{name[: LONGEST_NAME - 8]}{zlib.crc32(os.fsencode(name)):08x}"
    return target.parent / f".{name}.lock"


def _acquire(lock: FileLock, path: str | os.PathLike[str], notify: Callable[[str], None]) -> None:
    try:
        try:
            lock.acquire(timeout=0)
        except Timeout:
            notify(f"waiting for another update, forget or fit of {path}")
            lock.acquire()
    except OSError as error:
        if error.errno not in NO_LOCKS:
            raise NextlikeError(
                f"Cannot lock {path} with {lock.lock_file}: {error.strerror or error}. "
                "If nothing else is writing the model, delete that lock file."
            ) from error
        notify(f"the disk of {path} has no locks, so let only one command at a time write it")
