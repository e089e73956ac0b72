"""Where a file is written before it is renamed into place. What a kill leaves there is removed by the next write."""

import secrets
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from nextlike.sources.access import copy_access

SUFFIX, LOCK = ".nextlike-tmp", "lock"
LOCK_MODE = 0o666  # a lock file is empty, and one that a kill leaves must open for the next writer, whoever that is
SECONDS_TO_LOCK = 3600  # far longer than a writer can take from making its folder to locking it


@contextmanager
def scratch_beside(target: Path) -> Iterator[Path]:
    """A path in a folder of its own, since safetensors makes a further temporary file beside the one it is given."""
    folder = target.with_name(f"{_prefix(target)}.{secrets.token_hex(4)}{SUFFIX}")
    lock = FileLock(folder / LOCK, mode=LOCK_MODE)
    try:
        folder.mkdir()
        if not target.parent.stat().st_mode & stat.S_IWOTH:
            copy_access(target.parent, folder)  # so that whoever writes here next can remove it after a kill
        with suppress(OSError):  # on a disk without locks it can still be written, and is never taken for abandoned
            lock.acquire()
        yield folder / "partial"
    finally:
        lock.release()
        shutil.rmtree(folder, ignore_errors=True)


def remove_abandoned(target: Path) -> None:
    """A writer holds its folder's lock before it puts anything there, so a free lock means that it has ended."""
    with suppress(OSError):
        for folder in target.parent.glob(f".*{SUFFIX}"):
            if folder.name.startswith(_prefix(target)) and not folder.is_symlink():
                _remove_if_abandoned(folder)


def _remove_if_abandoned(folder: Path) -> None:
    with suppress(OSError):  # a lock that is held, among others
        was_locked = any(entry.name != LOCK for entry in folder.iterdir())
        if was_locked or time.time() - folder.stat().st_mtime > SECONDS_TO_LOCK:
            with FileLock(folder / LOCK, timeout=0):
                pass
            shutil.rmtree(folder)


def _prefix(target: Path) -> str:
    return f".{target.name[:40]}"
