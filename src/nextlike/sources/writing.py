"""Write results, and put any file or object in place whole or not at all."""

import gzip
import logging
import os
import stat
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa

from nextlike.errors import NextlikeError
from nextlike.sources.access import copy_access, describe_access, explain_denial, set_mode
from nextlike.sources.databases.registry import check_table_writable, is_database_url, write_table
from nextlike.sources.formats.grid import name_columns
from nextlike.sources.formats.spelling import from_pandas
from nextlike.sources.formats.writers import WRITERS, write_delimited
from nextlike.sources.object_stores.bucket import is_object_url
from nextlike.sources.object_stores.transfers import uploading
from nextlike.sources.overwriting import FileKind, check_replaceable
from nextlike.sources.paths import resolve_path
from nextlike.sources.scratch import remove_abandoned, scratch_beside

TABLE_SUFFIXES = (*WRITERS, ".csv.gz", ".tsv.gz", ".jsonl.gz")

_BATCH_ROWS = 2**18


def write_frames(
    frames: Iterable[pd.DataFrame],
    path: str | os.PathLike[str] | None,
    *,
    id_columns: Collection[str] = ("user", "item"),
) -> list[str]:
    """Write frames as one table, a frame at a time, and return notes for the user.

    Args:
        frames: Frames that have the same columns.
        path: Its extension, one of `TABLE_SUFFIXES`, chooses the format. None writes CSV to standard output. It may
            be the URL of an object, or of a database's table.
        id_columns: The columns that JSON carries as strings, since many of its readers round long integers.

    Example:
        notes = write_frames([lists], "lists.csv.gz")
    """
    batches = _convert_to_batches(frames)
    if path is None:
        with _explain_write_errors("to standard output"):
            return write_delimited(batches, _StandardOutput(), id_columns)
    if is_database_url(path):
        write_table(batches, str(path))
        return []

    check_writable(path, TABLE_SUFFIXES)
    name = os.fspath(path).lower()
    uncompressed_name = name.removesuffix(".gz")
    write = next(writer for suffix, writer in WRITERS.items() if uncompressed_name.endswith(suffix))
    with replacing(path) as temporary, temporary.open("wb") as file:
        if name == uncompressed_name:
            return write(batches, file, id_columns)
        # Level 1 is many times faster than the default. With no name or time stored, equal results give equal bytes.
        with gzip.GzipFile(filename="", mode="wb", compresslevel=1, fileobj=file, mtime=0) as compressed:
            return write(batches, compressed, id_columns)


def _convert_to_batches(frames: Iterable[pd.DataFrame]) -> Iterator[pa.RecordBatch]:
    """Empty frames are skipped, since their types cannot be trusted. If all are empty, the last gives the header."""
    batch = pa.record_batch({})
    has_rows = False
    for frame in frames:
        names = [str(label) for label in frame.columns]
        columns = [_decode_categories(from_pandas(values)) for _, values in frame.items()]
        batch = pa.record_batch(name_columns(names, columns))
        for start in range(0, len(batch), _BATCH_ROWS):
            has_rows = True
            yield batch.slice(start, _BATCH_ROWS)
    if batch.num_columns and not has_rows:
        yield batch


def _decode_categories(column: pa.Array) -> pa.Array:
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


class _StandardOutput:
    """Writes UTF-8 to standard output, whatever the locale is."""

    def write(self, data: bytes) -> None:
        sys.stdout.flush()
        if hasattr(sys.stdout, "buffer"):
            sys.stdout.buffer.write(data)
        else:
            sys.stdout.write(data.decode())  # a notebook's output takes only text
        sys.stdout.flush()


def check_writable(path: str | os.PathLike[str], suffixes: Collection[str] | None = None) -> None:
    """Refuse, before any work is done, a path that cannot be written.

    Args:
        path: The file to be written.
        suffixes: For a table or a report, the extensions that it may have. Such a file never replaces a model, a
            database or a workbook, whatever its name.
    """
    if suffixes == TABLE_SUFFIXES and is_database_url(path):
        check_table_writable(str(path))
        return
    if not is_object_url(path):
        _check_file_writable(path)
    elif str(path).endswith("/") or str(path).count("/") < 3:
        raise NextlikeError(f"{path} is a folder. Name a file in it.")
    if suffixes is not None:
        if not os.fspath(path).lower().endswith(tuple(suffixes)):
            raise NextlikeError(f"The name {path} does not say which format to write. End it in {', '.join(suffixes)}.")
        check_replaceable(path, FileKind.OTHER, "a result")


def _check_file_writable(path: str | os.PathLike[str]) -> None:
    with _explain_write_errors(path):
        target = resolve_path(path)
        if target.is_dir() or os.fspath(path).endswith(os.sep):
            raise NextlikeError(f"{path} is a folder. Name a file in it.")
        if target.exists() and not target.is_file():
            raise NextlikeError(f"{path} is a device or a pipe. Name an ordinary file.")
        if not target.parent.is_dir():
            raise NextlikeError(f"Cannot write {path}: there is no folder {target.parent}. Create it first.")
        if not os.access(target.parent, os.W_OK | os.X_OK):
            raise explain_denial("write", path, obstacle=target.parent)
        if target.exists() and not os.access(target, os.W_OK):
            raise explain_denial("write", path)


def check_model_writable(path: str | os.PathLike[str]) -> None:
    """Refuse a path that cannot be written, or that holds something other than a model."""
    check_writable(path)
    check_replaceable(path, FileKind.MODEL, "a model")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path to write. It becomes `path` if the block succeeds, and is removed if it fails.

    Example:
        with replacing("report.html") as temporary:
            temporary.write_text(html)
    """
    check_writable(path)
    if is_object_url(path):
        with _explain_write_errors(path), uploading(str(path)) as temporary:
            yield temporary
        return
    target = resolve_path(path)
    remove_abandoned(target)  # first, since what a killed run left may be what fills the disk
    with _explain_write_errors(path), scratch_beside(target) as temporary:
        temporary.touch(exist_ok=False)
        status = target.stat() if target.exists() else temporary.stat()
        mode = stat.S_IMODE(status.st_mode)
        set_mode(temporary, mode | stat.S_IWUSR)  # a private file is private while it is written, too
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        set_mode(temporary, mode)  # the writer may have put a file of its own there
        if target.exists():
            _keep_access(target, temporary)
        temporary.replace(target)


def _keep_access(target: Path, replacement: Path) -> None:
    """Give the replacement the target's owner and permissions, and say so if that is not possible."""
    copy_access(target, replacement)
    old = target.stat()
    new = replacement.stat()
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        logging.getLogger("nextlike").warning(
            "note: %s was %s and is now %s, since this account cannot give files away",
            target,
            describe_access(target),
            describe_access(replacement),
        )


@contextmanager
def _explain_write_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # `| head` has seen enough, which is no mistake
    except OSError as error:
        reason = error.strerror or error
        raise NextlikeError(f"Cannot write {path}: {reason}. Check the name, permissions and free space.") from error
