"""Which columns say when an event happened."""

import re

from nextlike.errors import NextlikeError
from nextlike.ingest.options import Command
from nextlike.parsing import names
from nextlike.parsing.columns import find_column, named_column, sample
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.groups import firsts, groups
from nextlike.parsing.numbers import is_numeric
from nextlike.parsing.table import Table
from nextlike.parsing.times import looks_like_time

_TIME_WORD = re.compile("time|date|stamp|zeit|datum|fecha|data|when|^(at|on|ts|dt)$")
_CLOCK_CELL = r"(?i)^(1899-12-3[01][ T])?\d\d?:\d\d(:[\d.]+)?\s*([ap]\.?m\.?)?$"
_FINER_THAN_A_DAY = r"[1-9]\d?:\d\d|:0?[1-9]|^\d{9,}(\.\d+)?$"


def given_time_columns(table: Table, option: str) -> list[str]:
    parts = [option] if find_column(table.columns, option) else re.split("[+,]", option)
    return [named_column(table, part, "--time-col") for part in parts]


def guess_time_columns(table: Table, free: list[str], user: str | None, command: Command, is_table: bool) -> list[str]:
    free = [name for name in free if len(sample(table.columns[name]))]
    clocks = [name for name in free if sample(table.columns[name]).share_matching(_CLOCK_CELL) > 0.9]
    others = [name for name in free if name not in clocks]
    dates = [name for name in others if not names.is_other_date(name) and _holds_dates(table, name)]
    named = names.TIME.among(dates)
    if not named and (parts := _date_parts(others)):
        return parts + names.CLOCK.among(clocks)[:1]
    if not named and not is_table:
        # Counters, and cells that should be times and are not, which the reader of times then reports.
        named = names.TIME.among(others)
    if not named and len(dates) > 1 and not is_table and table.has_header:
        raise NextlikeError(
            f"{table.name} has several columns of dates: {', '.join(dates)}. "
            f"Say which holds the time of the event, for example{command.adding(time_col=dates[0])}"
        )
    if not (found := named or dates):
        return [] if is_table else _positions(table, others, user)
    if sample(table.columns[found[0]]).share_matching(_FINER_THAN_A_DAY) > 0:
        return found[:1]
    return found[:1] + _within_the_day(table, [name for name in others if name not in dates + found[:1]], clocks)


def _holds_dates(table: Table, name: str) -> bool:
    """A number can be an id as well as an epoch, so it needs a name that speaks of time."""
    column = table.columns[name]
    spoken = name in names.TIME or any(map(_TIME_WORD.search, names.words(name)))
    return (spoken or not is_numeric(sample(column).values)) and looks_like_time(column)


def _date_parts(free: list[str]) -> list[str]:
    """Year, month and day, and as many finer parts as follow."""
    parts = []
    for spellings in names.DATE_PARTS.values():
        if not (found := spellings.among(free)):
            break
        parts.append(found[0])
    return parts if len(parts) >= 3 else []


def _within_the_day(table: Table, free: list[str], clocks: list[str]) -> list[str]:
    if found := names.CLOCK.among(clocks) or names.TIME.among(clocks):
        return found[:1]
    numbers = [name for name in free if is_numeric(sample(table.columns[name]).values)]
    parts = [name for part in ("hour", "minute", "second") for name in names.DATE_PARTS[part].among(numbers)[:1]]
    return parts or names.OFFSET.among(numbers)[:1]


def _positions(table: Table, free: list[str], user: str | None) -> list[str]:
    return [name for name in names.POSITION.among(free) if user and counts_within(table, name, user)][:1]


def counts_within(table: Table, name: str, user: str) -> bool:
    """Whether the column numbers each user's rows, with no number used twice."""
    cells = Distinct.of(table.columns[name])
    whole = cells.share_matching(r"^\d+$") == 1
    return whole and bool(firsts(groups(Distinct.of(table.columns[user]).index, cells.index)).all())
