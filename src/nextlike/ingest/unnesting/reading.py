"""Choose the steps from a log's first piece, and apply them to all its pieces, or to a later file's."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from nextlike.errors import NextlikeError
from nextlike.ingest.options import Command, ReadOptions
from nextlike.ingest.unnesting.continued import guess_continued_rows
from nextlike.ingest.unnesting.guess_lists import LINE_FORMS, guess_lines, guess_value_lists, make_value_lists
from nextlike.ingest.unnesting.guess_records import guess_records, holds_objects, make_record_lists
from nextlike.ingest.unnesting.guess_wide import MATRIX, guess_matrix, guess_slots, make_matrix
from nextlike.ingest.unnesting.integers import follow_integers
from nextlike.ingest.unnesting.lists import InnerFields, Lines, RecordLists
from nextlike.ingest.unnesting.rows import NO_UNNESTING, Columns
from nextlike.ingest.unnesting.step import Step
from nextlike.parsing import names
from nextlike.parsing.columns import describe_columns, find_column
from nextlike.parsing.findings import Finding, format_list
from nextlike.parsing.table import NoRows, Table
from nextlike.sources.base import RaggedLines
from nextlike.sources.formats.ragged import LINE_COLUMN
from nextlike.sources.formats.source_types import find_integer_columns
from nextlike.sources.pieces import column_or_blank

MAX_STEPS = 4  # such as pages, their orders, each order's customer, and its lines
_SAMPLE_ROWS = 2_000  # from all over the first piece


class UnnestedLog(NamedTuple):
    pieces: Iterator[Table]
    steps: tuple[Step, ...]
    integers: set[str]  # the columns that were integers in the source
    command: Command  # with the options that the steps imply

    @property
    def findings(self) -> list[Finding]:
        if not self.steps:
            return []
        text = "; then ".join(step.describe() for step in self.steps)
        dropped = [name for step in self.steps for name in step.dropped]
        return [Finding("unnested", text + (f"; without {format_list(dropped)}" if dropped else ""), "--unnest")]


def choose_line_reading(options: ReadOptions) -> RaggedLines:
    """Whether the training file may be read as ragged lines."""
    if options.unnest in LINE_FORMS:
        return "always"
    names_columns = options.user_col or options.item_col or options.label_col or options.sql
    return "never" if options.unnest or names_columns else "guess"


def choose_later_line_reading(steps: Sequence[Step]) -> RaggedLines:
    return "always" if any(isinstance(step, Lines) for step in steps) else "never"


def unnest_log(pieces: Iterator[Table], command: Command) -> UnnestedLog:
    """Guess the steps, or take them from `--unnest`, and apply them."""
    first = next(pieces)
    integers = find_integer_columns(first)
    steps: tuple[Step, ...] = ()
    if command.options.unnest != NO_UNNESTING and not isinstance(command.data, Table):  # which is unnested already
        steps = _choose_steps(first, command)
        integers = follow_integers(first, steps, integers)
    if any(step.is_ordered for step in steps) and not command.options.time_col:
        command = replace(command, options=replace(command.options, file_order=True))
    return UnnestedLog(unnest(chain(iter([first]), pieces), steps), steps, integers, command)


def unnest(pieces: Iterator[Table], steps: Sequence[Step]) -> Iterator[Table]:
    """Apply the steps that fit. As with `read_pieces`, each piece has all the columns of those before it."""
    for step in steps:
        pieces = _apply(step, pieces)
    return pieces


def _apply(step: Step, pieces: Iterable[Table]) -> Iterator[Table]:
    start = 0
    seen: dict[str, None] = {}
    last_row = None
    for piece in pieces:
        fits = step.fits(piece)
        if fits and last_row is not None:
            piece = step.follow(piece, last_row)
        for unnested in step.apply(piece, start) if fits else [piece]:
            last_row = unnested.only(np.array([len(unnested) - 1]))
            seen |= dict.fromkeys(unnested.columns)
            yield replace(unnested, columns={name: column_or_blank(unnested, name) for name in seen})
        start += len(piece)
    if not seen:
        raise NoRows(piece.name)


def _choose_steps(first: Table, command: Command) -> tuple[Step, ...]:
    if LINE_COLUMN in first.columns:
        form = command.options.unnest
        return (guess_lines(first.only(np.arange(min(len(first), 10 * _SAMPLE_ROWS))), command, form),)
    steps: list[Step] = []
    continued = guess_continued_rows(Columns(first, command.options))
    if continued:
        steps.append(continued)
        first = next(continued.apply(first))
    sample = _take_sample(first)
    wanted = command.options.unnest
    while True:
        columns = Columns(sample, command.options)
        found_items = bool(steps and columns.item and names.ITEM.is_sure(columns.item))
        step = _make_named_step(columns, wanted) if wanted else None
        if step:
            wanted = None
        else:
            step = guess_records(columns) or (None if wanted or found_items else _guess_last_step(columns, command))
        if step is None:
            break
        steps.append(step)
        if len(steps) > MAX_STEPS:
            raise NextlikeError(f"{first.name} needs more than {MAX_STEPS} steps of unnesting, which is the limit.")
        if not isinstance(step, RecordLists | InnerFields):
            break
        sample = _take_sample(next(step.apply(sample)))
    if wanted:
        raise NextlikeError(
            f"--unnest takes {NO_UNNESTING}, {MATRIX} or a column of lists; or, for text with no header, one of "
            f"{format_list(LINE_FORMS)}. It cannot do {wanted!r} to {first.name}. {describe_columns(sample)}"
        )
    return tuple(steps)


def _take_sample(table: Table) -> Table:
    """Runs of rows, since an export may be sorted by type of event, and neighbours show that users recur."""
    if len(table) <= _SAMPLE_ROWS:
        return table
    run = _SAMPLE_ROWS // 10
    starts = np.linspace(0, len(table) - run, 10).astype(np.int64)
    return table.only((starts[:, None] + np.arange(run)).ravel())


def _make_named_step(columns: Columns, wanted: str) -> Step | None:
    name = find_column(columns.table.columns, wanted)
    if name is None:
        return make_matrix(columns) if wanted == MATRIX else None
    return make_record_lists(columns, name) if holds_objects(columns.table, name) else make_value_lists(columns, name)


def _guess_last_step(columns: Columns, command: Command) -> Step | None:
    return guess_slots(columns) or guess_matrix(columns, command) or guess_value_lists(columns, command)
