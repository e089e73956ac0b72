"""Copy and describe a file's permissions: its owner, group, mode and access control list."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

from nextlike.errors import NextlikeError
from nextlike.sources.paths import resolve_path

_ACCESS_LIST = "system.posix_acl_access"
_UNCHANGED = -1


def copy_access(source: Path, target: Path) -> None:
    """Give `target` the owner and permissions of `source`, as far as that is possible.

    Only root can change a file's owner, and some file systems have no modes. Neither is an error.
    """
    original = source.stat()
    _set_owner(target, group=original.st_gid)
    set_mode(target, stat.S_IMODE(original.st_mode))
    if sys.platform == "linux":
        with suppress(OSError):  # most files have none
            access_list = os.getxattr(source, _ACCESS_LIST)
            os.setxattr(target, _ACCESS_LIST, access_list, follow_symlinks=False)
    _set_owner(target, user=original.st_uid)  # last, since only the owner can change the rest


def set_mode(path: Path, mode: int) -> None:
    """`chmod`, except on a file system that has no modes, such as a USB stick or a network share."""
    with suppress(PermissionError):
        path.chmod(mode)


def _set_owner(path: Path, user: int = _UNCHANGED, group: int = _UNCHANGED) -> None:
    if sys.platform != "win32":
        with suppress(OSError):
            os.chown(path, user, group, follow_symlinks=False)


def describe_access(path: Path) -> str:
    """The file's owner, group and mode, such as "root:staff -rw-r-----"."""
    status = path.stat()
    try:
        owners = f"{path.owner()}:{path.group()}"
    except (KeyError, NotImplementedError):  # a container's accounts often have no names
        owners = f"{status.st_uid}:{status.st_gid}"
    return f"{owners} {stat.filemode(status.st_mode)}"


def explain_denial(verb: str, path: str | os.PathLike[str], obstacle: Path | None = None) -> NextlikeError:
    """Make the error for a file that this account has no permission to use.

    Args:
        verb: What was denied, such as "read".
        path: The file, as the user named it.
        obstacle: The file or folder whose permissions are shown. By default, the deepest visible part of `path`.
    """
    if obstacle is None:
        file = resolve_path(path)
        # Path.exists would raise inside a folder that cannot be searched.
        obstacle = next(part for part in (file, *file.parents) if os.path.exists(part))  # noqa: PTH110
    return NextlikeError(
        f"No permission to {verb} {path}: {obstacle} is {describe_access(obstacle)}. "
        "Run this as an account that may, or change its owner or permissions."
    )
