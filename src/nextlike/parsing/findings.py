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


def report_file_notes(table: Table) -> list[Finding]:
    """The notes from reading the table, as findings."""
    return [Finding("file", note) for note in table.notes]


def report_rows(topic: str, table: Table, rows: Array, what: str) -> list[Finding]:
    """A finding about the table's rows at the indices `rows`, worded by `describe_rows`. None if there are no rows."""
    if not len(rows):
        return []
    return [Finding(topic, describe_rows(table, count=len(rows), first=int(rows.min()), what=what))]


def describe_rows(table: Table, count: int, first: int, what: str) -> str:
    """Such as "5 rows dropped, the first on line 12", where `what` is "dropped" and `first` is a row's index."""
    return f"{format_count(count, 'row')} {what}, the first on {table.place(first)}"


def format_list(values: Iterable[object], most: int = LISTED) -> str:
    """Join the first `most` values with commas, and count the rest: "a, b and 3 more"."""
    words = [str(value) for value in values]
    text = ", ".join(words[:most])
    if len(words) > most:
        text += f" and {len(words) - most:,} more"
    return text


def format_count(count: int, noun: str) -> str:
    """Put a count before a noun: "1 row", "1,200 rows"."""
    ending = "" if count == 1 else "s"
    return f"{count:,} {noun}{ending}"


def quote_short(text: str) -> str:
    """Quote text from the data for a message, and cut it if it is long."""
    if len(text) > _MAX_QUOTED_LENGTH:
        text = text[: _MAX_QUOTED_LENGTH - len("...")] + "..."
    return repr(text)
