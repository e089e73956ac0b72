"""Read a text part by what the other parts of its table have shown."""

from collections.abc import Sequence

from nextlike.errors import NextlikeError
from nextlike.parsing.names import name_key
from nextlike.sources.base import Siblings
from nextlike.sources.formats.grid import Row
from nextlike.sources.formats.header import TableStart


def lacks_header(rows: Sequence[Row], start: TableStart, siblings: Siblings) -> bool:
    """Whether a later part begins with data. A header has some of the first part's names, which data has not."""
    if not siblings.columns:
        return False
    if not start.has_header or not siblings.has_header:
        return not start.has_header or bool(start.notes)  # a note says that the header was only assumed
    known_keys = set(map(name_key, siblings.columns))
    known_cells = sum(name_key(cell) in known_keys for cell in rows[start.row])
    return 2 * known_cells < min(len(rows[start.row]), len(known_keys))


def check_ending(name: str, last_bytes: bytes, siblings: Siblings | None) -> None:
    """Refuse a part with no last line break, where another has one: a program ends all its parts alike."""
    if siblings is None:
        return
    ends_line = last_bytes.rstrip(b"\0").endswith((b"\n", b"\r", b"\x1a"))
    siblings.by_ending.setdefault(ends_line, name)
    if len(siblings.by_ending) > 1:
        raise NextlikeError(
            f"{siblings.by_ending[False]} seems cut short: it ends with no line break, and {siblings.by_ending[True]} "
            "has one. Export or copy it again. If its last line is whole, end it with a line break."
        )
