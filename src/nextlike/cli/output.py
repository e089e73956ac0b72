"""Results on standard output: a table on a terminal, CSV otherwise."""

import json
import math
import os
import sys
import textwrap
from collections.abc import Collection, Hashable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from nextlike.api.fitting import refuse_overwriting
from nextlike.api.summary import Evaluation
from nextlike.api.updating import in_words
from nextlike.errors import NextlikeError
from nextlike.sources.console import note, printable, say
from nextlike.sources.writing import TABLE_SUFFIXES, check_writable, write_frames

LONGEST_TABLE = 2_000  # rows; a terminal gets more than these as CSV
IDS = ("user", "item", "query")


def check_output(output: str | None, *inputs: object) -> None:
    if output is not None:
        check_writable(output, TABLE_SUFFIXES)
        refuse_overwriting(output, *inputs)


def show(
    frames: Iterable[pd.DataFrame], output: str | None = None, as_json: bool = False, ids: Collection[str] = IDS
) -> None:
    frames = iter(frames)
    head = [next(frames)]  # a refusal comes before anything is written
    on_terminal = output is None and not as_json and sys.stdout.isatty()
    while on_terminal and sum(map(len, head)) <= LONGEST_TABLE:
        if (frame := next(frames, None)) is None:
            Console().print(_table(pd.concat(head)))
            return
        head.append(frame)
    with _standard_output():
        if as_json and output is None:
            sys.stdout.writelines(_json_rows(chain(head, frames), ids))
        else:
            note(write_frames(chain(head, frames), output, id_columns=ids))
    if as_json and output is not None:
        show_json({"output": output})


def _json_rows(frames: Iterable[pd.DataFrame], ids: Collection[str]) -> Iterator[str]:
    """One object, a frame at a time."""
    yield '{"rows": ['
    for place, frame in enumerate(filter(len, frames)):
        yield (", " if place else "") + json.dumps(_records(frame, ids), allow_nan=False)[1:-1]
    yield "]}\n"


@contextmanager
def _standard_output() -> Iterator[None]:
    """Flush now. At exit, Python would answer a closed pipe or a full disk with an exception's text."""
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for what is still buffered
        if isinstance(error, BrokenPipeError):
            raise  # `| head` has seen enough; Typer ends quietly
        raise NextlikeError(f"Cannot write to standard output: {error.strerror}. Check the free space.") from error


def _print(text: str) -> None:
    with _standard_output():
        print(text)


def _records(frame: pd.DataFrame, ids: Collection[str]) -> list[dict[Hashable, Any]]:
    """Ids as strings, since many readers of JSON round long integers; and so whatever JSON has no type for."""
    frame = frame.astype({name: "string" for name in frame if name in ids or frame[name].dtype.kind not in "biuf"})
    return frame.astype(object).where(frame.notna() & ~frame.isin([math.inf, -math.inf]), None).to_dict("records")


def _table(frame: pd.DataFrame) -> Table:
    frame = frame.dropna(axis=1, how="all") if len(frame) else frame
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, column in frame.items():
        number = column.dtype.kind in "iuf"
        # Text folds where the terminal is narrow: half an id is another id.
        table.add_column(
            Text(printable(str(name))), justify="right" if number else "left", no_wrap=number, overflow="fold"
        )
    for row in frame.itertuples(index=False):
        table.add_row(*(Text(_cell(value)) for value in row))
    return table


def _cell(value: Any) -> str:
    return "" if pd.isna(value) is True else f"{value:.4f}" if isinstance(value, float) else printable(str(value))


def show_json(value: object) -> None:
    _print(json.dumps(value, allow_nan=False))


def show_evaluation(evaluation: Evaluation, as_json: bool) -> None:
    if as_json:
        show_json(evaluation)
    elif "test" in evaluation and sys.stdout.isatty():
        _print(evaluation.text())
    elif "test" in evaluation:
        show([evaluation.table()])
    for sentence in evaluation.verdicts():
        say(sentence)


def show_inspection(facts: dict[str, Any]) -> None:
    settings = " ".join(f"{name}={value}" for name, value in facts["settings"].items())
    text = [
        f"{facts['model']}, {facts['parameters']:,} parameters, tasks: {' and '.join(facts['tasks'])}",
        facts["privacy"],
        "",
        *facts["guesses"],
        "",
        textwrap.fill(f"Settings: {settings}", 80, subsequent_indent="  "),
        "",
        repr(Evaluation(facts)),
    ]
    if update := facts.get("last_update"):
        text += ["", f"Last update: {in_words(update)}"]
    if importance := facts.get("importance"):
        text += ["", "Rise in validation log loss when a column is shuffled:"]
        text += [f"{rise:9.4f}  {column}" for column, rise in importance.items()]
    _print(printable("\n".join(text)))
