"""What the user is told along the way. It all goes to standard error."""

import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from nextlike.parsing.findings import Finding
from nextlike.runtime.notes import add_note

SECONDS_BETWEEN_LINES = 10  # in a log file, where a bar cannot be redrawn


def note(texts: Iterable[str]) -> None:
    for text in texts:
        add_note(printable(text))


def note_reading(findings: Iterable[Finding]) -> None:
    """What was dropped or assumed in a later log. Its size is no news, and its anonymous rows are not kept."""
    note(finding.text for finding in findings if finding.topic not in ("rows", "anonymous"))


def printable(text: str) -> str:
    """Users' text with no control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() or c == "\n" else " " if c.isspace() else repr(c)[1:-1] for c in text)


def say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def lines(findings: Sequence[Finding]) -> str:
    width = max(len(finding.topic) for finding in findings)
    return "\n".join(
        f"{finding.topic:<{width}}  {finding.text}" + (f"  [{finding.option}]" if finding.option else "")
        for finding in findings
    )


class ProgressBar:
    """Time left is an upper bound: training may stop early."""

    def __init__(self, bar: Progress | None, deadline: float) -> None:
        self._bar, self._deadline = bar, deadline
        self._task = bar.add_task("") if bar else None
        self._stage, self._began, self._printed = "", 0.0, time.monotonic()

    def __call__(self, stage: str, done: float, total: float) -> None:
        now = time.monotonic()
        if stage != self._stage:
            self._stage, self._began = stage, now
        text = stage
        if done:
            left = max(0, min((now - self._began) * (total / done - 1), self._deadline - now))
            text += f": epoch {done:.1f} of at most {total}, at most {int(left // 60)}:{int(left % 60):02} left"
        if self._bar and self._task is not None:
            self._bar.update(self._task, description=text, completed=done, total=total or 1)
        elif now - self._printed > SECONDS_BETWEEN_LINES:
            self._printed = now
            say(text)


@contextmanager
def progress_bar(deadline: float) -> Iterator[ProgressBar]:
    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter):
        yield ProgressBar(None, deadline)
        return
    with Progress(BarColumn(), TextColumn("{task.description}"), console=console, transient=True) as bar:
        yield ProgressBar(bar, deadline)
