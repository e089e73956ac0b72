"""Paths as users write them."""

import os
from pathlib import Path


def expand_path(path: str | os.PathLike[str]) -> Path:
    """The path, with a leading `~` replaced by the home folder."""
    return Path(os.path.expanduser(path))  # noqa: PTH111  (Path.expanduser raises on a name such as "~$book.xlsx")


def resolve_path(path: str | os.PathLike[str]) -> Path:
    """The file that writing to `path` would change, with symbolic links followed."""
    return Path(os.path.realpath(expand_path(path)))  # Path.resolve raises RuntimeError on a loop of links
