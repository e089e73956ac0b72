"""Put a folder in place whole or not at all, and only over an earlier export."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nextlike.errors import NextlikeError
from nextlike.parsing.findings import format_list
from nextlike.sources.access import copy_access
from nextlike.sources.paths import expand_path

MANIFEST, FORMAT_KEY = "manifest.json", "nextlike_export"
IGNORED_FILES = {"__pycache__", ".DS_Store"}


@contextmanager
def replacing_folder(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty folder to fill. It becomes `path` if the block succeeds, and is removed if it fails."""
    target = Path(os.path.realpath(expand_path(path)))
    hidden_name = f".{target.name[:40]}.{secrets.token_hex(4)}"
    new = target.parent / f"{hidden_name}.tmp"
    old = target.parent / f"{hidden_name}.old"
    try:
        _check_replaceable(target, path)
        new.mkdir()
        if target.exists():
            shutil.copymode(target, new)
        yield new
        _check_replaceable(target, path)  # something may have been put there meanwhile
        try:
            if target.exists():
                _keep_access(target, new)
                target.rename(old)
            new.rename(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)
        shutil.rmtree(old, ignore_errors=True)
    except OSError as error:
        raise NextlikeError(
            f"Cannot export to {path}: {error.strerror or error}. The folder above it must exist and be writable."
        ) from error
    finally:
        shutil.rmtree(new, ignore_errors=True)


def _keep_access(old: Path, new: Path) -> None:
    """A file that the old export lacks is treated as its manifest was."""
    for file in new.iterdir():
        originals = [each for each in (old / file.name, old / MANIFEST) if each.is_file()]
        if originals:
            copy_access(originals[0], file)
    copy_access(old, new)


def _check_replaceable(target: Path, given: object) -> None:
    if not target.exists():
        return
    if not target.is_dir():
        raise NextlikeError(f"{given} is a file, and an export is a folder. Give a new name.")
    if target == Path.cwd():
        raise NextlikeError(f"{given} is the current folder, which an export would replace. Name a folder in it.")
    present = {file.name for file in target.iterdir()}
    foreign = sorted(present - _list_exported(target) - IGNORED_FILES)
    if foreign:
        raise NextlikeError(
            f"{given} holds {format_list(foreign, 5)}, which no export wrote, and an export replaces the whole folder. "
            "Name a new or empty folder."
        )


def _list_exported(folder: Path) -> set[str]:
    """The files that the folder's manifest names, if it is an export's."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        return set(manifest["files"]) if manifest[FORMAT_KEY] else set()
    except (OSError, ValueError, KeyError, TypeError):
        return set()
