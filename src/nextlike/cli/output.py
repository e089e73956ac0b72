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

from nextlike.api.option_checks import refuse_overwriting
from nextlike.api.summary import Evaluation, describe_update
from nextlike.errors import NextlikeError
from nextlike.sources.console import note, printable, say
from nextlike.sources.writing import TABLE_SUFFIXES, check_writable, write_frames
from nextlike.urls import hide_password

MOST_TABLE_ROWS = 2_000  # a terminal gets a longer result as CSV
ID_COLUMNS = ("user", "item", "query", "cart")


def check_output(output: str | None, *inputs: object) -> None:
    if output is not None:
        check_writable(output, TABLE_SUFFIXES)
        refuse_overwriting(output, *inputs)


def show(
    frames: Iterable[pd.DataFrame], output: str | None = None, as_json: bool = False, ids: Collection[str] = ID_COLUMNS
) -> None:
    """Print a stream of frames, or write it to `output`. `ids` are the columns that hold ids."""
    frames = iter(frames)
    head = [next(frames)]  # a refusal comes before anything is written
    on_terminal = output is None and not as_json and sys.stdout.isatty()
    while on_terminal and sum(map(len, head)) <= MOST_TABLE_ROWS:
        frame = next(frames, None)
        if frame is None:
            Console().print(_to_table(pd.concat(head)))
            return
        head.append(frame)
    with _standard_output():
        if as_json and output is None:
            sys.stdout.writelines(_stream_json(chain(head, frames), ids))
        else:
            note(write_frames(chain(head, frames), output, id_columns=ids))
    if as_json and output is not None:
        show_json({"output": hide_password(output)})


def _stream_json(frames: Iterable[pd.DataFrame], ids: Collection[str]) -> Iterator[str]:
    """Yield the text of one JSON object, a frame at a time."""
    yield '{"rows": ['
    for place, frame in enumerate(filter(len, frames)):
        separator = ", " if place else ""
        json_array = json.dumps(_to_records(frame, ids), allow_nan=False)
        yield separator + json_array[1:-1]
    yield "]}\n"


@contextmanager
def _standard_output() -> Iterator[None]:
    """Flush at the end of the block. If left to the exit, a closed pipe or a full disk would print an exception."""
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


def _to_records(frame: pd.DataFrame, ids: Collection[str]) -> list[dict[Hashable, Any]]:
    """Ids become strings, since many JSON readers round long integers. So does whatever JSON has no type for."""
    text_columns = [name for name in frame if name in ids or frame[name].dtype.kind not in "biuf"]
    frame = frame.astype(dict.fromkeys(text_columns, "string"))
    has_value = frame.notna() & ~frame.isin([math.inf, -math.inf])
    return frame.astype(object).where(has_value, None).to_dict("records")


def _to_table(frame: pd.DataFrame) -> Table:
    frame = frame.dropna(axis=1, how="all") if len(frame) else frame
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, column in frame.items():
        is_number = column.dtype.kind in "iuf"
        heading = Text(printable(str(name)))
        # Text folds where the terminal is narrow, because a shortened id would be another id.
        table.add_column(heading, justify="right" if is_number else "left", no_wrap=is_number, overflow="fold")
    for row in frame.itertuples(index=False):
        table.add_row(*(Text(_format_cell(value)) for value in row))
    return table


def _format_cell(value: Any) -> str:
    if pd.isna(value) is True:  # for a list, isna returns an array
        return ""
    if isinstance(value, float):
        return f"{value:.4f}"
    return printable(str(value))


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
    if facts.get("rules"):
        text += ["", "Rules:", *(f"  {rule['label']}" for of_kind in facts["rules"].values() for rule in of_kind)]
    if facts.get("last_update"):
        text += ["", f"Last update: {describe_update(facts['last_update'])}"]
    if facts.get("importance"):
        text += ["", "Rise in validation log loss when a column is shuffled:"]
        text += [f"{rise:9.4f}  {column}" for column, rise in facts["importance"].items()]
    _print(printable("\n".join(text)))
