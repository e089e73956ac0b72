"""Find the files that a path stands for, on any Arrow file system: one file, a folder of parts, or a pattern."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from io import BufferedReader
from pathlib import PurePath

from pyarrow import fs

from nextlike.errors import NextlikeError
from nextlike.sources.archives import unpack
from nextlike.sources.base import Part
from nextlike.sources.formats.base import ErrorExplainer
from nextlike.sources.part_names import is_data_name, sort_key

MAX_FILES = 1_000_000
MAX_DEPTH = 32

_WILDCARD = re.compile(r"[*?]")
_SUCCESS = "_SUCCESS"
_UNFINISHED = "_temporary"
_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


def find_parts(filesystem: fs.FileSystem, path: str, explain_errors: ErrorExplainer, prefix: str = "") -> list[Part]:
    """The parts at `path`, in the order of their names. It is a pattern only if it has * or ?, and is no file's name.

    Args:
        filesystem: Where to look.
        path: A path on it, with / between folders.
        explain_errors: Turns the file system's errors into messages.
        prefix: Comes before a path in messages, as "s3://" does.
    """
    return Store(filesystem, explain_errors, prefix).find_parts(path)


@dataclass(frozen=True)
class Store:
    """A file system that holds data. The attributes are the arguments of `find_parts`."""

    filesystem: fs.FileSystem
    explain_errors: ErrorExplainer
    prefix: str = ""

    def find_parts(self, path: str) -> list[Part]:
        """The parts at `path`. A zip archive gives a part for each file in it."""
        return [part for file in self.find_files(path) for part in self._make_parts(file)]

    def find_files(self, path: str) -> list["FoundFile"]:
        """The files at `path`. None is opened."""
        path = path.rstrip("/") or path
        with self.explain_errors(self.prefix + path):
            entry = self.filesystem.get_file_info(path)
            if entry.type == fs.FileType.Directory:
                return self._list_folder(path, may_be_empty=False)
            if entry.type != fs.FileType.NotFound or not _WILDCARD.search(path):
                return [FoundFile(path, is_alone=True)]  # opening a missing file says so
            files = []
            for match in self._match(path):
                is_folder = match.type == fs.FileType.Directory
                files += self._list_folder(match.path, may_be_empty=True) if is_folder else [FoundFile(match.path)]
        if not files:
            raise NextlikeError(f"No file matches {self.prefix}{path}. Check the pattern and the folder.")
        return list({file.path: file for file in files}.values())

    @contextmanager
    def open(self, path: str) -> Iterator[BufferedReader]:
        """Open a file for reading."""
        with self.explain_errors(self.prefix + path):
            file = self.filesystem.open_input_file(path)
        with BufferedReader(file) as stream:
            yield stream

    def _make_parts(self, file: "FoundFile") -> list[Part]:
        path = PurePath(file.path)
        shown = self.prefix + file.path
        parts = unpack(
            path,
            name=path.name if file.is_alone else shown,
            open_file=partial(self.open, file.path),
            explain_errors=partial(self.explain_errors, shown),
        )
        if file.is_alone:
            return parts
        folder = PurePath(file.folder) if file.folder else None
        return [replace(part, is_alone=False, folder=folder, is_job_output=file.is_job_output) for part in parts]

    def _list_folder(self, folder: str, may_be_empty: bool) -> list["FoundFile"]:
        entries = self._list_entries(folder)
        is_job_output = any(entry.base_name == _SUCCESS for entry in entries)
        files = []
        for entry in self._walk(folder, entries, depth=1):
            if entry.type != fs.FileType.Directory:
                files.append(FoundFile(entry.path, folder=folder, is_job_output=is_job_output))
            if len(files) > MAX_FILES:
                raise NextlikeError(f"{self.prefix}{folder} has more than {MAX_FILES:,} files, the limit. Name fewer.")
        if not files and not may_be_empty and not is_job_output:
            raise NextlikeError(f"{self.prefix}{folder} is a folder with no data file in it. Check the export.")
        return files

    def _walk(self, folder: str, entries: list[fs.FileInfo], depth: int) -> Iterator[fs.FileInfo]:
        """Every file and folder below `folder` that may hold data, given its own `entries`."""
        self._check_folder(folder, {entry.base_name for entry in entries}, depth)
        for entry in entries:
            if is_data_name(entry.base_name):
                yield entry
                if entry.type == fs.FileType.Directory:
                    yield from self._walk(entry.path, self._list_entries(entry.path), depth + 1)

    def _check_folder(self, folder: str, names: set[str], depth: int) -> None:
        shown = self.prefix + folder
        if depth > MAX_DEPTH:
            raise NextlikeError(f"{shown} is more than {MAX_DEPTH} folders deep, the limit. Look for a loop of links.")
        if _UNFINISHED in names:
            raise NextlikeError(
                f"{shown} holds {_UNFINISHED}, so the job that writes it has not finished. Wait, or run it again."
            )
        for log in names & _TABLE_LOGS.keys():
            raise NextlikeError(
                f"{shown} is a {_TABLE_LOGS[log]} table, whose files also hold deleted and replaced rows. "
                "Export it as plain Parquet, or in Python pass its Arrow dataset."
            )

    def _match(self, pattern: str) -> list[fs.FileInfo]:
        """The files and folders that match, found a level at a time so that no other folder is listed."""
        names = pattern.split("/")
        fixed = next(level for level, name in enumerate(names) if _WILDCARD.search(name))
        start = "/".join(names[:fixed]) or ("/" if fixed else ".")
        matches = [self.filesystem.get_file_info(start)]
        for name in names[fixed:]:
            folders = [match for match in matches if match.type == fs.FileType.Directory]
            matches = [match for folder in folders for match in self._match_in(folder, name)]
        return matches

    def _match_in(self, folder: fs.FileInfo, name: str) -> list[fs.FileInfo]:
        entries = self._list_entries(folder.path)
        if name == "**":
            return [folder, *self._walk(folder.path, entries, depth=1)]
        if not _WILDCARD.search(name):
            return [entry for entry in entries if entry.base_name == name]
        entries = [entry for entry in entries if is_data_name(entry.base_name)]
        with_plain_brackets = name.replace("[", "[[]")
        matches = [entry for entry in entries if fnmatchcase(entry.base_name, with_plain_brackets)]
        return matches or [entry for entry in entries if fnmatchcase(entry.base_name, name)]

    def _list_entries(self, folder: str) -> list[fs.FileInfo]:
        return sorted(self.filesystem.get_file_info(fs.FileSelector(folder)), key=lambda entry: sort_key(entry.path))


@dataclass(frozen=True)
class FoundFile:
    """A file's path, and how it was found. The other attributes are those of its `Part`."""

    path: str
    is_alone: bool = False
    folder: str | None = None
    is_job_output: bool = False
