"""What was guessed, dropped or assumed while reading, for the user to check."""

from collections.abc import Iterable
from dataclasses import dataclass

from nextlike.data.fields import Array
from nextlike.parsing.table import Table

LISTED = 12  # the most names or values that a message spells out


@dataclass(frozen=True)
class Finding:
    topic: str
    text: str
    option: str | None = None  # the option that changes it


def file_notes(table: Table) -> list[Finding]:
    return [Finding("file", note) for note in table.notes]


def about_rows(topic: str, table: Table, rows: Array, what: str) -> list[Finding]:
    """The count of these rows and where the first one stands; nothing if there are none."""
    if not len(rows):
        return []
    return [Finding(topic, rows_in_words(table, len(rows), int(rows.min()), what))]


def rows_in_words(table: Table, count: int, first: int, what: str) -> str:
    return f"{counted(count, 'row')} {what}, the first on {table.place(first)}"


def listed(values: Iterable[object], most: int = LISTED) -> str:
    words = [str(value) for value in values]
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if len(words) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")
