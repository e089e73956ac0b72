"""Match the columns of later files to those of the first, and refuse files that are not of one table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from nextlike.errors import NextlikeError
from nextlike.parsing import names
from nextlike.parsing.columns import find_column
from nextlike.parsing.findings import format_list
from nextlike.parsing.table import Table
from nextlike.sources.base import Export, Siblings
from nextlike.sources.pieces import column_or_blank

# Rows that lack one of these cannot stand among rows that have it: they would be dropped, or mean something else.
_ESSENTIAL = (names.USER, names.ITEM, names.TIME, names.EVENT)
_ESSENTIAL_WITHOUT_EVENT_TYPES = (names.BASKET, names.QUANTITY, names.CLICKED)


def align_part(piece: Table, siblings: Siblings) -> Table:
    """Give a part with no header the columns of the first part of its table."""
    if not siblings.columns:
        siblings.columns, siblings.has_header = list(piece.columns), piece.has_header
    if piece.has_header:
        if not siblings.has_header or not any(find_column(siblings.columns, name) for name in piece.columns):
            raise _explain_mismatch("the parts before it", siblings.columns, piece)
        return _rename(piece, _match_names(siblings.columns, piece))
    if siblings.has_header and len(piece.columns) > len(siblings.columns):
        raise _explain_mismatch("the parts before it", siblings.columns, piece)
    numbered = {name: column_or_blank(piece, str(number)) for number, name in enumerate(siblings.columns, 1)}
    if not siblings.has_header:
        numbered |= piece.columns
    return replace(piece, columns=numbered, has_header=siblings.has_header)


def align_exports(exports: Sequence[Export], notes: list[str]) -> list[Export]:
    """The same exports, with their columns named as in the first one that is read."""
    if len(exports) == 1:
        return list(exports)
    aligner = _Aligner(notes)
    return [replace(export, pieces=aligner.align(export)) for export in exports]


class _Aligner:
    def __init__(self, notes: list[str]) -> None:
        self._notes = notes
        self._first = Siblings()
        self._first_name = ""

    def align(self, export: Export) -> Iterator[Table]:
        renaming = None
        for piece in export.pieces:
            if not self._first.columns:
                self._first = Siblings(list(piece.columns), piece.has_header)
                self._first_name = export.name
            if renaming is None:
                renaming = self._match(replace(piece, name=export.name))
            yield replace(_rename(piece, renaming), has_header=self._first.has_header)

    def _match(self, piece: Table) -> dict[str, str]:
        """From the piece's names to the first export's."""
        first = self._first
        if not piece.has_header or not first.has_header:
            if piece.has_header or len(piece.columns) != len(first.columns):
                raise _explain_mismatch(self._first_name, first.columns, piece)
            return dict(zip(piece.columns, first.columns, strict=True))

        renaming = _match_names(first.columns, piece)
        for role in _ESSENTIAL:
            absent = role.among(name for name in first.columns if name not in renaming.values())
            spare = role.among(name for name in piece.columns if name not in renaming)
            if absent and spare and not role.among(renaming):
                renaming[spare[0]] = absent[0]
                self._note(f"Read {spare[0]} of {piece.name} as {absent[0]} of {self._first_name}.")

        lacking = [name for name in first.columns if name not in renaming.values()]
        added = [name for name in piece.columns if name not in renaming]
        if not _are_one_table(list(renaming.values()), lacking, added):
            raise _explain_mismatch(self._first_name, first.columns, piece)
        for file, columns in ((piece.name, lacking), (self._first_name, added)):
            if columns:
                self._note(f"{file} has no {format_list(columns)}, so its rows are blank there.")
        return renaming

    def _note(self, note: str) -> None:
        if note not in self._notes:
            self._notes.append(note)


def _are_one_table(shared: list[str], lacking: list[str], added: list[str]) -> bool:
    """One export may have more columns than the other. Where event types tell their rows apart, each may."""
    has_event_types = bool(names.EVENT.among(shared))
    essential = _ESSENTIAL if has_event_types else _ESSENTIAL + _ESSENTIAL_WITHOUT_EVENT_TYPES
    if any(role.among(lacking + added) and not role.among(shared) for role in essential):
        return False
    if has_event_types and names.ITEM.among(shared):
        return True
    return len(shared) >= len(lacking + added) and not (lacking and added)


def _match_names(columns: Sequence[str], piece: Table) -> dict[str, str]:
    """From the piece's names to those of `columns` that differ at most in case and punctuation."""
    renaming = {name: name for name in columns if name in piece.columns}
    for name in columns:
        found = None if name in renaming else find_column(piece.columns.keys() - renaming.keys(), name)
        if found:
            renaming[found] = name
    return renaming


def _rename(piece: Table, renaming: dict[str, str]) -> Table:
    columns = {renaming.get(name, name): column for name, column in piece.columns.items()}
    return piece if list(columns) == list(piece.columns) else replace(piece, columns=columns, typed=None)


def _explain_mismatch(first_name: str, first_columns: Sequence[str], piece: Table) -> NextlikeError:
    return NextlikeError(
        f"{piece.name} has other columns ({format_list(piece.columns)}) than {first_name} "
        f"({format_list(first_columns)}), so they are not one table. Name only the files of one table, and give a "
        "table of items as --item-features. To join or stack tables, give a query with --sql, in which each file is "
        "a table named after it. Files named for their events, such as views.csv and purchases.csv, need none."
    )
