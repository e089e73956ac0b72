"""Make one log of several exports: name their event types, and take once the lines in which they overlap."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

import pyarrow as pa

from nextlike.ingest.labels.words import Stage, parse_stage
from nextlike.ingest.shared_lines import drop_shared_lines
from nextlike.parsing import names
from nextlike.parsing.findings import format_list
from nextlike.parsing.table import TEXT, Table
from nextlike.sources.alignment import align_exports
from nextlike.sources.base import Export
from nextlike.sources.pieces import join_pieces

EVENT_COLUMN = "event"  # what the files' names become


def merge_exports(exports: Sequence[Export], notes: list[str], *, has_event_column: bool = False) -> Iterator[Table]:
    """The `Merge` for a log or a table to learn from.

    Args:
        exports: In the order in which they were given.
        notes: Gains what was assumed.
        has_event_column: Whether training had `EVENT_COLUMN`, so that even a lone `purchases.csv` needs it.
    """
    event_types = [_find_event_type(export.stem) for export in exports]
    names_differ = len({parse_stage(event_type or "") for event_type in event_types}) > 1
    if None in event_types or not (names_differ or has_event_column):
        yield from drop_shared_lines(align_exports(exports, notes), notes)
        return

    named: dict[str, str] = {}
    exports = [
        replace(export, pieces=_add_event_column(export, str(event_type), named))
        for export, event_type in zip(exports, event_types, strict=True)
    ]
    by_type: dict[str | None, list[Export]] = {}
    for export, event_type in zip(align_exports(exports, notes), event_types, strict=True):
        by_type.setdefault(event_type, []).append(export)
    streams = [drop_shared_lines(group, notes) for group in by_type.values()]
    # A large log's columns are guessed from its first piece, so that has rows of every type.
    first_pieces = [piece for stream in streams for piece in islice(stream, 1)]
    if named:
        listed = format_list(f"{event_type} from {name}" for event_type, name in named.items())
        notes.append(f"Made the column {EVENT_COLUMN} of the files' names: {listed}.")
    if first_pieces:
        yield join_pieces(first_pieces.pop(0) for _ in range(len(first_pieces)))
    yield from chain.from_iterable(streams)


def _find_event_type(stem: str) -> str | None:
    """The one event type that a file's name has: "view" for `product_views_2024`."""
    words = [word for word in names.split_words(stem) if not word.isdigit()]
    stages = _find_stages(["".join(words)]) or _find_stages(words)
    if len(stages) != 1:
        return None
    [(stage, word)] = stages.items()
    usual_word = stage.name.lower()
    return usual_word if parse_stage(usual_word) == stage else word


def _find_stages(words: list[str]) -> dict[Stage, str]:
    """The stages that the words name, perhaps in the plural, each with its word."""
    spellings = [*words, *(word.removesuffix("s") for word in words)]
    stages = {parse_stage(word): word for word in spellings}
    return {stage: word for stage, word in stages.items() if stage is not None}


def _add_event_column(export: Export, event_type: str, named: dict[str, str]) -> Iterator[Table]:
    """The export's pieces, with the event type unless they have their own. `named` gains a file for each type."""
    for piece in export.pieces:
        ranks = filter(None, map(names.EVENT.rank, piece.columns))
        if any(tier == 0 for tier, _ in ranks):  # a bare `type` may be the item's
            yield piece
            continue
        named.setdefault(event_type, export.name)
        name = EVENT_COLUMN if piece.has_header else str(len(piece.columns) + 1)
        column = pa.repeat(pa.scalar(event_type, TEXT), len(piece))
        typed = piece.typed.append_column(name, column) if isinstance(piece.typed, pa.Table) else None
        yield replace(piece, columns=piece.columns | {name: column}, typed=typed)
