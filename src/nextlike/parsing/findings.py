"""What was guessed, dropped or assumed while reading, and helpers to word it for the user."""

from collections.abc import Iterable
from dataclasses import dataclass

from nextlike.data.fields import Array
from nextlike.parsing.table import Table

LISTED = 12  # the most names or values that a message lists
_MAX_QUOTED_LENGTH = 60


@dataclass(frozen=True)
class Finding:
    """One line of the report that `fit` prints about its input.

    Attributes:
        topic: The word that the line starts with, such as "time" or "dropped".
        text: What was found.
        option: The option that changes it, if there is one.
    """

    topic: str
    text: str
    option: str | None = None


def file_notes(table: Table) -> list[Finding]:
    """The notes from reading the table, as findings."""
    return [Finding("file", note) for note in table.notes]


def about_rows(topic: str, table: Table, rows: Array, what: str) -> list[Finding]:
    """A finding about the table's rows at the indices `rows`, worded by `rows_in_words`. None if there are no rows."""
    if not len(rows):
        return []
    return [Finding(topic, rows_in_words(table, count=len(rows), first=int(rows.min()), what=what))]


def rows_in_words(table: Table, count: int, first: int, what: str) -> str:
    """Such as "5 rows dropped, the first on line 12", where `what` is "dropped" and `first` is a row's index."""
    return f"{counted(count, 'row')} {what}, the first on {table.place(first)}"


def listed(values: Iterable[object], most: int = LISTED) -> str:
    """Join the first `most` values with commas, and count the rest: "a, b and 3 more"."""
    words = [str(value) for value in values]
    text = ", ".join(words[:most])
    if len(words) > most:
        text += f" and {len(words) - most:,} more"
    return text


def counted(count: int, noun: str) -> str:
    """Put a count before a noun: "1 row", "1,200 rows"."""
    ending = "" if count == 1 else "s"
    return f"{count:,} {noun}{ending}"


def shortened(text: str) -> str:
    """Quote text from the data for a message, and cut it if it is long."""
    if len(text) > _MAX_QUOTED_LENGTH:
        text = text[: _MAX_QUOTED_LENGTH - len("...")] + "..."
    return repr(text)
