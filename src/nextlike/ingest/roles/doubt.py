"""A refusal to guess a role, with the options that might settle it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from nextlike.errors import NextlikeError
from nextlike.ingest.options import Command

Cure = dict[str, str]  # options of `fit`, by their Python names
_MAX_COMMANDS = 3
_MAX_DOUBTS = 3  # that one command may settle


@dataclass
class Doubt(Exception):
    """`find_roles` turns it into a refusal.

    Attributes:
        question: The sentences that name the doubt.
        cures: The likeliest first.
        advice: How to answer, for when no cure works.
        ending: A last line.
    """

    question: str
    cures: Sequence[Cure]
    advice: str
    ending: str = ""

    def make_refusal(self, command: Command, reads_well: Callable[[Command], bool]) -> NextlikeError:
        """Offer only the commands that pass a trial."""
        cures = list(self._try_cures(command, reads_well, depth=1))[:_MAX_COMMANDS]
        commands = "".join(command.format_with(**cure) for cure in cures)
        advice = f"{self.advice}."
        if cures:
            advice = f"{self.advice}, for example{commands}" if len(cures) == 1 else f"Run one of{commands}"
        return NextlikeError(f"{self.question} {advice}{self.ending}")

    def _try_cures(self, command: Command, reads_well: Callable[[Command], bool], depth: int) -> Iterator[Cure]:
        """A cure that meets another doubt gains that one's first cure, so that one paste is enough."""
        for cure in self.cures:
            changes: dict[str, object] = dict(cure)
            cured = replace(command, options=replace(command.options, **changes))  # type: ignore[arg-type]
            try:
                if reads_well(cured):
                    yield cure
            except Doubt as further:
                rest = next(further._try_cures(cured, reads_well, depth + 1), None) if depth < _MAX_DOUBTS else None
                if rest is not None:
                    yield cure | rest
            except NextlikeError:
                continue
