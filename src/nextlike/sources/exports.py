"""Read several files as one table: the parts of each export end to end, and then the exports."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import PurePath

import pyarrow as pa

from nextlike.parsing.columns import find_column
from nextlike.parsing.findings import format_count
from nextlike.parsing.table import TEXT, NoRows, Table
from nextlike.sources.alignment import align_exports, align_part
from nextlike.sources.base import Export, Merge, Part, ReadHints, Siblings
from nextlike.sources.formats.base import EmptyFile
from nextlike.sources.part_names import find_shared_path, find_stem, read_partitions
from nextlike.sources.pieces import regroup_pieces

MAX_NOTES = 12


def concatenate(exports: Sequence[Export], notes: list[str]) -> Iterator[Table]:
    """The `Merge` that keeps every row."""
    return chain.from_iterable(export.pieces for export in align_exports(exports, notes))


def read_parts(name: str, parts: Sequence[Part], hints: ReadHints, merge: Merge = concatenate) -> Iterator[Table]:
    """Read parts as the pieces of one table, which is called `name` unless it is just one file.

    Raises:
        NoRows: No part has a row.
    """
    notes: list[str] = []
    if len(parts) == 1 and parts[0].is_alone:
        part = parts[0]
        for piece in merge([Export(part.name, _name_table(part), part.read(hints))], notes):
            yield replace(piece, notes=piece.notes + notes)
            notes.clear()
        return

    reader = _PartsReader(hints, notes)
    exports = [reader.make_export(group) for group in group_parts(parts)]
    has_rows = False
    for piece, is_last in regroup_pieces(merge(exports, notes)):
        has_rows = True
        yield replace(piece, name=name, notes=_summarise(parts, notes) if is_last else [])
    if not has_rows:
        raise NoRows(name, reader.header)


def group_parts(parts: Iterable[Part]) -> list[list[Part]]:
    """The parts of each export. A file that was named twice is taken once."""
    groups: dict[object, dict[object, Part]] = {}
    for number, part in enumerate(parts):
        identity = part.path or number
        groups.setdefault(find_shared_path(part) or identity, {}).setdefault(identity, part)
    return [list(group.values()) for group in groups.values()]


def _name_table(part: Part) -> str:
    path = find_shared_path(part) or part.path
    return find_stem(path) if path else ""


def _summarise(parts: Sequence[Part], notes: list[str]) -> list[str]:
    summary = [f"Read {len(parts):,} files as one table."] if len(parts) > 1 and parts[0].path else []
    hidden = len(notes) - MAX_NOTES
    if hidden > 0:  # the last ones are about all the files
        half = MAX_NOTES // 2
        return [*summary, *notes[:half], f"Left out {format_count(hidden, 'more note')}.", *notes[-half:]]
    return summary + notes


class _PartsReader:
    """Reads exports of one or more parts. `header` is that of the first part that had one and no rows."""

    def __init__(self, hints: ReadHints, notes: list[str]) -> None:
        self.header: list[str] = []
        self._hints = hints
        self._notes = notes
        self._noted: set[str] = set()

    def make_export(self, parts: Sequence[Part]) -> Export:
        first = parts[0]
        name = first.name if len(parts) == 1 else str(find_shared_path(first))
        return Export(name, _name_table(first), self._read_export(parts))

    def _read_export(self, parts: Sequence[Part]) -> Iterator[Table]:
        siblings = Siblings()
        for part in parts:
            known_names = [*self._hints.known_names, *(siblings.columns if siblings.has_header else [])]
            hints = replace(self._hints, known_names=known_names, siblings=siblings)
            try:
                for piece in part.read(hints):
                    self._keep_notes(part, piece.notes)
                    piece = align_part(_name_places(piece, part.name), siblings)
                    yield _add_partitions(piece, part.path)
            except NoRows as empty:
                self.header = self.header or empty.header
                if empty.header and not siblings.columns:  # some programs write the header as a part of its own
                    siblings.columns, siblings.has_header = empty.header, True
            except EmptyFile:
                if find_shared_path(part) is None:  # Spark writes a text part of no bytes where it has no rows
                    raise

    def _keep_notes(self, part: Part, notes: list[str]) -> None:
        self._notes += [f"{part.name}: {note}" for note in notes if note not in self._noted]
        self._noted.update(notes)


def _name_places(piece: Table, name: str) -> Table:
    place = piece.place
    return replace(piece, name=name, place=lambda row: f"{place(row)} of {name}", notes=[])


def _add_partitions(piece: Table, path: PurePath | None) -> Table:
    """Add the columns that the file's folders name. A column that the file has itself stays as it is."""
    columns = dict(piece.columns)
    typed = piece.typed
    for name, value in (read_partitions(path) if path else {}).items():
        if find_column(piece.columns, name) is None:
            column = pa.repeat(pa.scalar(value, TEXT), len(piece))
            columns[name] = column
            typed = typed.append_column(name, column) if isinstance(typed, pa.Table) else None
    return replace(piece, columns=columns, typed=typed)
