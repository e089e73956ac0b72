"""The model file: one safetensors file, with its description as JSON in the header. Opening it runs no code."""

import json
import os
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.packing import Arrays
from nextlike.sources.access import explain_denial
from nextlike.sources.object_stores.transfers import local_copy
from nextlike.sources.writing import replacing
from nextlike.storage.migrations import migrate

FORMAT_VERSION = 2


def write_model(path: str | os.PathLike[str], description: dict[str, Any], arrays: Arrays) -> None:
    """Write a JSON `description` and named `arrays` to `path`, whole or not at all."""
    text = json.dumps(description)
    # A large log's constant columns are views of one row, and are stored so. safetensors copies none of the others.
    repeats = {name: len(array) for name, array in arrays.items() if _repeats_a_row(array)}
    arrays = {name: np.asarray(array[:1] if name in repeats else array, order="C") for name, array in arrays.items()}
    header = {"nextlike_format": str(FORMAT_VERSION), "description": text, "repeats": json.dumps(repeats)}
    header["checksum"] = _compute_checksum(header, arrays)
    with replacing(path) as temporary:
        try:
            save_file(arrays, temporary, header)
        except SafetensorError as error:
            raise OSError(str(error)) from error


def _repeats_a_row(array: Array) -> bool:
    return array.ndim > 0 and array.size > 0 and len(array) > 1 and array.strides[0] == 0


def read_model(path: str | os.PathLike[str]) -> tuple[dict[str, Any], Arrays]:
    """Return the file's description and arrays, migrated to today's format."""
    with local_copy(path) as file:
        return _read_file(file, path)


def _read_file(file: Path, path: str | os.PathLike[str]) -> tuple[dict[str, Any], Arrays]:
    """`path` names the file in messages."""
    try:
        if not file.is_file():
            raise NextlikeError(f"There is no model file {path}. Make one with: nextlike fit DATA -o {path}")
        file.open("rb").close()  # safetensors reports any failure to open as a missing file
        with safe_open(file, "np", backend="pread") as opened:
            header = opened.metadata() or {}
            _check_version(path, header.get("nextlike_format", ""))
            arrays = {name: opened.get_tensor(name) for name in opened.keys()}  # noqa: SIM118  (not a dict)
    except SafetensorError:
        with file.open("rb") as raw:
            is_ours = b'{"__metadata__"' in raw.read(32)
        raise (_explain_damage(path) if is_ours else _explain_foreign(path)) from None
    except PermissionError as error:
        raise explain_denial("read", path) from error
    except OSError as error:
        raise NextlikeError(
            f"Cannot read {path}: {error.strerror or error}. Check its name and permissions."
        ) from error
    if header.get("checksum") != _compute_checksum(header, arrays):
        raise _explain_damage(path)
    for name, rows in json.loads(header["repeats"]).items():
        arrays[name] = np.broadcast_to(arrays[name], (rows, *arrays[name].shape[1:]))
    description = json.loads(header["description"])
    version = int(header["nextlike_format"])
    try:
        migrate(version, description, arrays)
    except (KeyError, IndexError, TypeError) as error:
        raise explain_misfit(path, f"it lacks a part of format {version}") from error
    return description, arrays


def read_array(path: str | os.PathLike[str], name: str) -> Array | None:
    """Read one array and not the rest. None if there is no such model file, or it has no such array."""
    with local_copy(path) as file:
        if not file.is_file():
            return None
        try:
            with safe_open(file, "np", backend="pread") as opened:
                return opened.get_tensor(name)
        except SafetensorError:
            return None


def explain_misfit(path: object, problem: str) -> NextlikeError:
    """Return the error for an undamaged file whose contents are not what this version expects."""
    return NextlikeError(
        f"{path} does not fit this nextlike's model format: {problem}. Open it with the versions of nextlike and of "
        "the model that saved it, or fit the model again."
    )


def _check_version(path: object, version: str) -> None:
    if not version.isdecimal():
        raise _explain_foreign(path)
    if int(version) > FORMAT_VERSION:
        raise NextlikeError(
            f"{path} was saved by a newer nextlike, in format {version}; this one reads up to format "
            f"{FORMAT_VERSION}. Upgrade nextlike to open it."
        )


def _explain_foreign(path: object) -> NextlikeError:
    return NextlikeError(f"{path} is not a nextlike model file. Give a file that `nextlike fit` wrote.")


def _explain_damage(path: object) -> NextlikeError:
    return NextlikeError(f"The model file {path} is truncated or damaged. Copy it again, or fit the model again.")


def _compute_checksum(header: dict[str, str], arrays: Arrays) -> str:
    text = header.get("description", "") + header.get("repeats", "")
    checksum = zlib.crc32(text.encode())
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name}{array.dtype}{array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.ravel().data, checksum)
    return f"{checksum:08x}"
