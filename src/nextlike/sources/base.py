"""What a source of data must provide. To add one, subclass `SourceReader` and list it in `reading.SOURCES`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePath
from typing import Any, Literal, TypeAlias

from nextlike.parsing.table import Table

RaggedLines: TypeAlias = Literal["never", "guess", "always"]


@dataclass
class Siblings:
    """What the earlier parts of one table have shown, to read the next part by.

    Attributes:
        columns: The names of the first part's columns, or their numbers.
        has_header: Whether they are names.
        by_ending: The name of a text part that ends with a line break (True), and of one that does not (False).
    """

    columns: list[str] = field(default_factory=list)
    has_header: bool = False
    by_ending: dict[bool, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ReadHints:
    """What the caller knows about the data. A source that has typed, named columns needs none of it.

    Attributes:
        encoding: The encoding of a text file, or None to detect it.
        known_names: Column names that mark a row as the header, whatever their case and punctuation.
        sql: The user's query, if there is one. Only a reader that `runs_sql` is given it.
        lines: When to read a text file with no header as a list of ids on each line, and not as a table.
        siblings: For a part of a table that was written in parts, what the others have shown.
    """

    encoding: str | None = None
    known_names: Collection[str] = ()
    sql: str | None = None
    lines: RaggedLines = "never"
    siblings: Siblings | None = None


@dataclass(frozen=True)
class Part:
    """One file of a source, or all of a source that has no files.

    Attributes:
        name: For messages.
        read: Yields its rows, as `SourceReader.read` does.
        path: The file's path, from which come its partition columns and the name of its table.
        is_alone: Whether it was named in full, and not found in a folder or by a pattern.
        folder: The folder or the archive that the user named, if the file was found in one.
        is_job_output: Whether that folder has the mark that a finished job leaves.
    """

    name: str
    read: Callable[[ReadHints], Iterator[Table]]
    path: PurePath | None = None
    is_alone: bool = True
    folder: PurePath | None = None
    is_job_output: bool = False


@dataclass(frozen=True)
class Export:
    """A table that was exported in one go, as one file or as several parts. Its `pieces` are read on demand."""

    name: str
    stem: str  # its name without folders and extensions
    pieces: Iterator[Table]


# Makes one stream of pieces from several exports. It may add to the list of notes until it ends.
Merge: TypeAlias = Callable[[Sequence[Export], list[str]], Iterator[Table]]


class SourceReader(ABC):
    """Reads one kind of source, such as a local file or a data frame."""

    runs_sql = False  # whether `read` runs `hints.sql` itself, as a database does. Otherwise DuckDB runs it.

    @abstractmethod
    def recognises(self, source: object) -> bool:
        """Whether `source` is of this kind. Judge by its type or its spelling, and open nothing."""

    @abstractmethod
    def read(self, source: Any, hints: ReadHints) -> Iterator[Table]:
        """Yield the rows in order, in one or more pieces, none of them empty.

        `formats.typed.read_arrow_pieces` does this for Arrow tables, and `formats.registry.read_stream` for bytes.

        Raises:
            NoRows: The source has no rows.
            NextlikeError: It cannot be read. The message names the cause and the cure.
        """

    def list_parts(self, source: Any) -> list[Part]:
        """The files that the source stands for, in order. By default it is one part."""
        return [Part(self.describe(source) or "the data frame", read=partial(self.read, source))]

    def describe(self, source: Any) -> str | None:
        """The source as it is typed on a command line, or None if it cannot be. Users see this: leave out passwords."""
        return None

    def list_files(self, source: Any) -> list[Path]:
        """The local files that the source reads, so that no output is written over them."""
        return []
