"""What a source of data must provide. To add one, subclass `SourceReader` and list it in `reading.SOURCES`."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias

from nextlike.parsing.table import Table

RaggedLines: TypeAlias = Literal["never", "guess", "always"]


@dataclass(frozen=True)
class ReadHints:
    """What the caller knows about the data. A source that has typed, named columns needs none of it.

    Attributes:
        encoding: The encoding of a text file, or None to detect it.
        known_names: Column names that mark a row as the header, whatever their case and punctuation.
        sql: The user's query, if there is one. Only a reader that `runs_sql` is given it.
        lines: When to read a text file with no header as a list of ids on each line, and not as a table.
    """

    encoding: str | None = None
    known_names: Collection[str] = ()
    sql: str | None = None
    lines: RaggedLines = "never"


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

    def describe(self, source: Any) -> str | None:
        """The source as it is typed on a command line, or None if it cannot be. Users see this: leave out passwords."""
        return None

    def list_files(self, source: Any) -> list[Path]:
        """The local files that the source reads, so that no output is written over them."""
        return []
