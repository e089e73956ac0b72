"""Temporary folders, in which a file is written before it is renamed into place.

A killed process leaves its folder behind. The next write to the same target removes it.
"""

import secrets
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from nextlike.sources.access import copy_access

SUFFIX = ".nextlike-tmp"
LOCK = "lock"
LOCK_MODE = 0o666  # a lock file holds no data, and any account must be able to take over one that was left behind
SECONDS_TO_LOCK = 3600  # far longer than a writer can take from making its folder to locking it


@contextmanager
def scratch_beside(target: Path) -> Iterator[Path]:
    """Yield a path in a new, locked folder beside `target`, and remove the folder afterwards.

    A folder is needed because safetensors makes a further temporary file beside the one that it is given.
    """
    folder = target.with_name(f"{_make_prefix(target)}.{secrets.token_hex(4)}{SUFFIX}")
    lock = FileLock(folder / LOCK, mode=LOCK_MODE)
    try:
        folder.mkdir()
        is_world_writable = target.parent.stat().st_mode & stat.S_IWOTH
        if not is_world_writable:
            copy_access(target.parent, folder)  # so that whoever writes here next can remove it after a kill
        with suppress(OSError):  # without locks the file can still be written, and its folder is never cleaned up
            lock.acquire()
        yield folder / "partial"
    finally:
        lock.release()
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def private_folder() -> Iterator[Path]:
    """A temporary folder that only this user can open. Any that a killed process left is removed first."""
    stem = Path(tempfile.gettempdir()) / "nextlike-log"
    remove_abandoned(stem)
    with scratch_beside(stem) as folder:
        folder.mkdir(mode=0o700)
        yield folder


def remove_abandoned(target: Path) -> None:
    """Remove the temporary folders that killed writers of `target` left."""
    with suppress(OSError):
        for folder in target.parent.glob(f".*{SUFFIX}"):
            if folder.name.startswith(_make_prefix(target)) and not folder.is_symlink():
                _remove_if_abandoned(folder)


def _remove_if_abandoned(folder: Path) -> None:
    """A writer locks its folder before it puts anything there, so content and a free lock mean that it has ended."""
    with suppress(OSError):  # includes the timeout on a lock that is held
        was_locked = any(entry.name != LOCK for entry in folder.iterdir())
        age = time.time() - folder.stat().st_mtime
        if was_locked or age > SECONDS_TO_LOCK:
            with FileLock(folder / LOCK, timeout=0):
                pass
            shutil.rmtree(folder)


def _make_prefix(target: Path) -> str:
    return f".{target.name[:40]}"  # cut, so that the folder's name stays within the file system's limit
