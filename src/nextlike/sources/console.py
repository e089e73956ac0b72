"""Notes, messages and progress. They all go to standard error."""

import random
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from nextlike.parsing.findings import Finding
from nextlike.runtime.notes import add_note
from nextlike.urls import hide_passwords_in

if TYPE_CHECKING:
    from rich.progress import Progress

SECONDS_BETWEEN_LINES = 10  # in a log file, where a bar cannot be redrawn


def note(texts: Iterable[str]) -> None:
    """Add notes to the result of the running call, and log them."""
    for text in texts:
        add_note(printable(hide_passwords_in(text)))


def note_reading(findings: Iterable[Finding]) -> None:
    """Note what was dropped or assumed in a later log, except its size and its anonymous rows, which are not kept."""
    note(finding.text for finding in findings if finding.topic not in ("rows", "anonymous"))


def printable(text: str) -> str:
    """Escape the control characters in users' text, which a terminal would obey."""
    return "".join(map(_escape, text))


def _escape(character: str) -> str:
    if character.isprintable() or character == "\n":
        return character
    if character.isspace():
        return " "
    return repr(character)[1:-1]


def say(text: str) -> None:
    print(printable(hide_passwords_in(text)), file=sys.stderr, flush=True)


def lines(findings: Sequence[Finding]) -> str:
    """Format findings in columns: the topic, the text, and the option that overrides the guess."""
    width = max(len(finding.topic) for finding in findings)
    formatted = []
    for finding in findings:
        option = f"  [{finding.option}]" if finding.option else ""
        formatted.append(f"{finding.topic:<{width}}  {finding.text}{option}")
    return "\n".join(formatted)


class ProgressBar:
    """Shows a stage and its epochs: as a bar, or with no bar as a line now and then."""

    def __init__(self, bar: "Progress | None", deadline: float) -> None:
        self._bar = bar
        self._deadline = deadline
        self._task = bar.add_task("") if bar else None
        self._stage = ""
        self._stage_began = 0.0
        self._last_printed = time.monotonic()

    def __call__(self, stage: str, done: float, total: float) -> None:
        now = time.monotonic()
        if stage != self._stage:
            self._stage = stage
            self._stage_began = now
        text = stage
        if done:
            # An upper bound, since training may stop early.
            at_this_pace = (now - self._stage_began) * (total / done - 1)
            seconds_left = max(0, min(at_this_pace, self._deadline - now))
            minutes, seconds = divmod(int(seconds_left), 60)
            text += f": epoch {done:.1f} of at most {total}, at most {minutes}:{seconds:02} left"
        if self._bar and self._task is not None:
            self._bar.update(self._task, description=text, completed=done, total=total or 1)
        elif now - self._last_printed > SECONDS_BETWEEN_LINES:
            self._last_printed = now
            say(text)


@contextmanager
def progress_bar(deadline: float) -> Iterator[ProgressBar]:
    callers_state = random.getstate()
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    random.setstate(callers_state)  # importing rich draws a random number

    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter):
        yield ProgressBar(None, deadline)
        return
    with Progress(BarColumn(), TextColumn("{task.description}"), console=console, transient=True) as bar:
        yield ProgressBar(bar, deadline)
