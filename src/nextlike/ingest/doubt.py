"""A refusal to guess, with the options that might settle it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from nextlike.errors import NextlikeError
from nextlike.ingest.options import Command

Cure = Mapping[str, str | None]  # options of `fit`, by their Python names
_MAX_COMMANDS = 3
_MAX_DOUBTS = 3  # that one command may settle


@dataclass
class Doubt(Exception):
    """Whoever can try the cures turns it into a refusal.

    Attributes:
        question: The sentences that name the doubt.
        cures: The likeliest first.
        advice: How to answer, for when no cure works.
        ending: A last line.
        conditions: For each cure, the words before its command, if the user needs them to choose.
    """

    question: str
    cures: Sequence[Cure]
    advice: str
    ending: str = ""
    conditions: Sequence[str] = ()

    def make_refusal(self, command: Command, reads_well: Callable[[Command], bool]) -> NextlikeError:
        """Offer only the commands that pass a trial."""
        cures = dict(islice(self._try_cures(command, reads_well, depth=1), _MAX_COMMANDS))
        commands = {number: command.format_with(**cure) for number, cure in cures.items()}
        advice = f"{self.advice}."
        if commands and self.conditions:
            advice = "\n".join(self.conditions[number] + line for number, line in commands.items())
        elif commands:
            advice = f"{self.advice}, for example" if len(commands) == 1 else "Run one of"
            advice += "".join(commands.values())
        return NextlikeError(f"{self.question} {advice}{self.ending}")

    def _try_cures(
        self, command: Command, reads_well: Callable[[Command], bool], depth: int
    ) -> Iterator[tuple[int, Cure]]:
        """Each cure that works, with its number. One that meets another doubt gains that one's first cure."""
        for number, cure in enumerate(self.cures):
            changes: dict[str, object] = dict(cure)
            cured = replace(command, options=replace(command.options, **changes))  # type: ignore[arg-type]
            try:
                if reads_well(cured):
                    yield number, cure
            except Doubt as further:
                further_cures = further._try_cures(cured, reads_well, depth + 1) if depth < _MAX_DOUBTS else ()
                rest = next((rest for _, rest in further_cures if not rest.keys() & cure.keys()), None)
                if rest is not None:
                    # What the labels mean is for the user to say, so that doubt is left to its own refusal.
                    yield number, cure if further.conditions else {**cure, **rest}
            except NextlikeError:
                continue
