"""Paths as users write them."""

import hashlib
import os
from pathlib import Path

from nextlike.errors import NextlikeError
from nextlike.urls import get_scheme, hide_password


def expand_path(path: str | os.PathLike[str]) -> Path:
    """The path, with a leading `~` replaced by the home folder. A URL is refused."""
    if get_scheme(path) is not None:
        raise NextlikeError(
            f"{hide_password(str(path))} cannot be used here. Data and results can be in postgresql://, sqlite:///, "
            "s3://, gs:// or az://, and models in the last three. Anything else must be a local file."
        )
    return Path(os.path.expanduser(path))  # noqa: PTH111  (Path.expanduser raises on a name such as "~$book.xlsx")


def resolve_path(path: str | os.PathLike[str]) -> Path:
    """The file that writing to `path` would change, with symbolic links followed."""
    return Path(os.path.realpath(expand_path(path)))  # Path.resolve raises RuntimeError on a loop of links


def identify_place(path: str | os.PathLike[str]) -> str:
    """A name that is the same for two spellings of one file, and for one URL with and without its password."""
    return str(resolve_path(path)) if get_scheme(path) is None else hide_password(str(path))


def make_local_path(path: str | os.PathLike[str]) -> Path:
    """The path that an output's lock and checkpoint are named after. For a URL it is in the user's cache folder."""
    if get_scheme(path) is None:
        return expand_path(path)
    folder = expand_path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "nextlike"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise NextlikeError(f"Cannot make {folder}: {error.strerror}. Set XDG_CACHE_HOME to another folder.") from None
    return folder / hashlib.sha256(os.fsencode(identify_place(path))).hexdigest()[:16]
