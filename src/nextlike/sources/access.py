"""Who may use a file: its owner, group, mode and access control list."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

from nextlike.errors import NextlikeError
from nextlike.sources.paths import resolved

_ACCESS_LIST = "system.posix_acl_access"


def copy_access(source: Path, target: Path) -> None:
    """As far as this account may, and the disk can: only root gives a file away, and a USB stick has no modes."""
    original = source.stat()
    _set_owner(target, -1, original.st_gid)
    set_mode(target, stat.S_IMODE(original.st_mode))
    if sys.platform == "linux":
        with suppress(OSError):  # most files have none
            os.setxattr(target, _ACCESS_LIST, os.getxattr(source, _ACCESS_LIST), follow_symlinks=False)
    _set_owner(target, original.st_uid, -1)


def set_mode(path: Path, mode: int) -> None:
    with suppress(PermissionError):  # USB sticks and network shares have no modes
        path.chmod(mode)


def _set_owner(path: Path, user: int, group: int) -> None:
    if sys.platform != "win32":
        with suppress(OSError):
            os.chown(path, user, group, follow_symlinks=False)


def describe_access(path: Path) -> str:
    """Such as "root:staff -rw-r-----"."""
    status = path.stat()
    try:
        owners = f"{path.owner()}:{path.group()}"
    except (KeyError, NotImplementedError):  # a container's accounts often have no names
        owners = f"{status.st_uid}:{status.st_gid}"
    return f"{owners} {stat.filemode(status.st_mode)}"


def explain_denial(verb: str, path: str | os.PathLike[str], obstacle: Path | None = None) -> NextlikeError:
    """The error for a file that this account may not `verb`. The `obstacle` is by default the last part in sight."""
    if obstacle is None:
        file = resolved(path)
        obstacle = next(each for each in (file, *file.parents) if os.path.exists(each))  # noqa: PTH110  (Path's raises)
    return NextlikeError(
        f"No permission to {verb} {path}: {obstacle} is {describe_access(obstacle)}. "
        "Run this as an account that may, or change its owner or permissions."
    )
