"""Write results, and put any file in place whole or not at all."""

import gzip
import json
import logging
import os
import stat
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from nextlike.errors import NextlikeError
from nextlike.parsing.findings import counted
from nextlike.parsing.table import TEXT
from nextlike.sources.access import copy_access, describe_access, explain_denial, set_mode
from nextlike.sources.formats.grid import name_columns
from nextlike.sources.formats.spelling import FORMULA, NULL, from_pandas, spelled
from nextlike.sources.overwriting import FileKind, check_replaceable
from nextlike.sources.paths import resolved
from nextlike.sources.scratch import remove_abandoned, scratch_beside

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", ".csv.gz", ".tsv.gz", ".jsonl.gz")

_BATCH_ROWS = 2**18


def check_writable(path: str | os.PathLike[str], suffixes: Collection[str] | None = None) -> None:
    """Refuse, before any work is done, a path that cannot be written or that ends in none of `suffixes`.

    A table or a report, which has `suffixes`, never replaces a model, a database or a workbook, whatever its name.
    """
    with _explaining_failure(path):
        target = resolved(path)
        if target.is_dir() or os.fspath(path).endswith(os.sep):
            raise NextlikeError(f"{path} is a folder. Name a file in it.")
        if target.exists() and not target.is_file():
            raise NextlikeError(f"{path} is a device or a pipe. Name an ordinary file.")
        if suffixes is not None and not os.fspath(path).lower().endswith(tuple(suffixes)):
            raise NextlikeError(f"The name {path} does not say which format to write. End it in {', '.join(suffixes)}.")
        if not target.parent.is_dir():
            raise NextlikeError(f"Cannot write {path}: there is no folder {target.parent}. Create it first.")
        if not os.access(target.parent, os.W_OK | os.X_OK):
            raise explain_denial("write", path, target.parent)
        if target.exists() and not os.access(target, os.W_OK):
            raise explain_denial("write", path)
    if suffixes is not None:
        check_replaceable(path, FileKind.OTHER, "a result")


def check_model_writable(path: str | os.PathLike[str]) -> None:
    """Refuse a path that cannot be written, or that holds something other than a model."""
    check_writable(path)
    check_replaceable(path, FileKind.MODEL, "a model")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path to write. It becomes `path` if the block succeeds, and is removed if it fails."""
    check_writable(path)
    target = resolved(path)
    remove_abandoned(target)  # first, since they may be what fills the disk
    with _explaining_failure(path), scratch_beside(target) as temporary:
        temporary.touch(exist_ok=False)
        mode = stat.S_IMODE((target if target.exists() else temporary).stat().st_mode)
        set_mode(temporary, mode | stat.S_IWUSR)  # a private file is private while it is written, too
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        set_mode(temporary, mode)  # the writer may have put a file of its own there
        if target.exists():
            _keep_access(target, temporary)
        temporary.replace(target)


def _keep_access(target: Path, replacement: Path) -> None:
    copy_access(target, replacement)
    old, new = target.stat(), replacement.stat()
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        logging.getLogger("nextlike").warning(
            "note: %s was %s and is now %s, since this account cannot give files away",
            target,
            describe_access(target),
            describe_access(replacement),
        )


@contextmanager
def _explaining_failure(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # `| head` has seen enough; that is no mistake
    except OSError as error:
        reason = error.strerror or error
        raise NextlikeError(f"Cannot write {path}: {reason}. Check the name, permissions and free space.") from error


def write_frames(
    frames: Iterable[pd.DataFrame],
    path: str | os.PathLike[str] | None,
    *,
    id_columns: Collection[str] = ("user", "item"),
) -> list[str]:
    """Stream frames that share their columns to `path`, or as CSV to standard output, and return notes for the user.

    JSON carries `id_columns` as strings, since many of its readers round long integers.
    """
    batches = _batches(frames)
    if path is None:
        with _explaining_failure("to standard output"):
            return _write_separated(batches, _write_to_stdout, ",")
    check_writable(path, TABLE_SUFFIXES)
    name = os.fspath(path).lower()
    with replacing(path) as temporary:
        if name.endswith(".parquet"):
            _write_parquet(batches, temporary)
            return []
        with temporary.open("wb") as raw, _zipping(raw) if name.endswith(".gz") else raw as file:
            if name.removesuffix(".gz").endswith((".jsonl", ".ndjson")):
                file.writelines(_json_lines(batch, id_columns) for batch in batches)
                return []
            return _write_separated(batches, file.write, "\t" if name.endswith((".tsv", ".tsv.gz")) else ",")


def _zipping(file: BinaryIO) -> gzip.GzipFile:
    """Level 1 is many times faster than the default. With no name or time stored, equal results give equal bytes."""
    return gzip.GzipFile(filename="", mode="wb", compresslevel=1, fileobj=file, mtime=0)


def _batches(frames: Iterable[pd.DataFrame]) -> Iterator[pa.RecordBatch]:
    """An empty frame counts only if all are empty: it gives the header, but its types are not to be trusted."""
    batch, any_rows = None, False
    for frame in frames:
        columns = [from_pandas(values) for _, values in frame.items()]
        columns = [column.dictionary_decode() if types.is_dictionary(column.type) else column for column in columns]
        batch = pa.record_batch(name_columns([str(label) for label in frame.columns], columns))
        for start in range(0, len(batch), _BATCH_ROWS):
            any_rows = True
            yield batch.slice(start, _BATCH_ROWS)
    if batch is not None and batch.num_columns and not any_rows:
        yield batch


def _write_to_stdout(data: bytes) -> None:
    sys.stdout.flush()
    if hasattr(sys.stdout, "buffer"):
        sys.stdout.buffer.write(data)  # UTF-8, whatever locale cron runs in
    else:
        sys.stdout.write(data.decode())
    sys.stdout.flush()


def _write_parquet(batches: Iterator[pa.RecordBatch], path: Path) -> None:
    from pyarrow import parquet

    first = next(batches, pa.record_batch({}))
    schema = pa.schema((field.name, TEXT if types.is_null(field.type) else field.type) for field in first.schema)
    with path.open("wb") as file, parquet.ParquetWriter(file, schema) as writer:
        writer.write_batch(first.cast(schema))
        for batch in batches:
            writer.write_batch(batch.cast(schema))


def _write_separated(batches: Iterator[pa.RecordBatch], write: Callable[[bytes], object], separator: str) -> list[str]:
    guarded = 0

    def write_rows(columns: list[pa.Array]) -> None:
        nonlocal guarded
        cells = []
        for column in columns:
            text = spelled(column)
            if not _is_number(column):
                # A cell that already looks guarded is guarded again, so that reading removes only what is added here.
                runs = pc.match_substring_regex(text, f"^'*{FORMULA}")
                guarded += runs.true_count
                text = _quoted(pc.if_else(runs, _joined("'", text), text) if runs.true_count else text, len(columns))
            cells += [text.fill_null(""), separator]
        write(_as_bytes(_joined(*cells[:-1], "\n")))

    for index, batch in enumerate(batches):
        if index == 0:
            write_rows([pa.array([name], TEXT) for name in batch.column_names])
        write_rows(batch.columns)
    note = (
        f"Put an apostrophe before {counted(guarded, 'cell')} that a spreadsheet would run as a formula. "
        "Parquet and JSON Lines output is exact."
    )
    return [note] if guarded else []


def _quoted(text: pa.Array, width: int) -> pa.Array:
    """Quote only where needed, which Arrow's CSV writer cannot. Spreadsheets in many countries split at semicolons."""
    needed = pc.match_substring_regex(text, r'[",;\t\r\n]' if width > 1 else r'[",;\t\r\n|: ]')
    if not needed.true_count:
        return text
    return pc.if_else(needed, _joined('"', pc.replace_substring(text, '"', '""'), '"'), text)


def _json_lines(batch: pa.RecordBatch, id_columns: Collection[str]) -> bytes:
    """Built from columns, because pandas' writer rounds floats."""
    parts: list[pa.Array | str] = []
    for name, column in zip(batch.column_names, batch.columns, strict=True):
        text = spelled(column)
        if name in id_columns or not (_is_number(column) or types.is_boolean(column.type)):
            text = _json_strings(text)
        elif types.is_floating(column.type):
            text = pc.if_else(pc.is_finite(column), text, NULL)
        parts += [f"{',' if parts else '{'}{json.dumps(name, ensure_ascii=False)}:", text.fill_null("null")]
    return _as_bytes(_joined(*parts, "}\n"))


def _json_strings(text: pa.Array) -> pa.Array:
    special = pc.match_substring_regex(text, r'["\\\x00-\x1f]').fill_null(False)
    escaped = [json.dumps(value, ensure_ascii=False) for value in text.filter(special).to_pylist()]
    return pc.replace_with_mask(_joined('"', text, '"'), special, pa.array(escaped, TEXT))


def _is_number(column: pa.Array) -> bool:
    return bool(types.is_integer(column.type) or types.is_floating(column.type))


def _joined(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*(pa.scalar(p, TEXT) if isinstance(p, str) else p for p in (*parts, "")))


def _as_bytes(lines: pa.Array) -> bytes:
    whole = pc.binary_join(pa.LargeListArray.from_arrays([0, len(lines)], lines), pa.scalar("", TEXT))
    return whole[0].as_buffer().to_pybytes()
