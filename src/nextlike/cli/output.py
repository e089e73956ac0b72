"""Results on standard output: a table on a terminal, CSV otherwise."""

import json
import sys
from collections.abc import Iterable
from itertools import chain
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from nextlike.io.writing import TABLE_SUFFIXES, check_writable, write_frames
from nextlike.recommender.console import note, printable, say
from nextlike.recommender.fitting import refuse_overwriting
from nextlike.recommender.summary import Evaluation

LONGEST_TABLE = 2_000  # rows; a terminal gets more than these as CSV
IDS = ("user", "item", "query")


def check_output(output: str | None, *inputs: object) -> None:
    if output is not None:
        check_writable(output, TABLE_SUFFIXES)
        refuse_overwriting(output, *inputs)


def show(frames: Iterable[pd.DataFrame], output: str | None = None, as_json: bool = False) -> None:
    frames = iter(frames)
    first = next(frames)
    if as_json and output is None:
        frame = pd.concat([first, *frames])
        ids = {name: "string" for name in IDS if name in frame}
        print(f'{{"rows": {frame.astype(ids).to_json(orient="records", double_precision=6)}}}')
    elif output is None and sys.stdout.isatty() and len(first) <= LONGEST_TABLE:
        for frame in chain([first], frames):
            Console().print(_table(frame))
    else:
        note(write_frames(chain([first], frames), output, id_columns=IDS))
        if as_json:
            show_json({"output": output})


def _table(frame: pd.DataFrame) -> Table:
    frame = frame.dropna(axis=1, how="all") if len(frame) else frame
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, column in frame.items():
        table.add_column(Text(printable(str(name))), justify="right" if column.dtype.kind in "if" else "left")
    for row in frame.itertuples(index=False):
        table.add_row(*(Text(_cell(value)) for value in row))
    return table


def _cell(value: Any) -> str:
    return "" if pd.isna(value) else f"{value:.4f}" if isinstance(value, float) else printable(str(value))


def show_json(value: object) -> None:
    print(json.dumps(value, allow_nan=False))


def show_evaluation(evaluation: Evaluation, as_json: bool) -> None:
    if as_json:
        show_json(evaluation)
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
        f"settings  {settings}",
        "",
        repr(Evaluation(facts)),
    ]
    if importance := facts.get("importance"):
        text += ["", "Rise in validation log loss when a column is shuffled:"]
        text += [f"{rise:9.4f}  {column}" for column, rise in importance.items()]
    print(printable("\n".join(text)))
