"""The commands that train many models. Each imports the library only when it runs."""

import sys
from typing import Annotated, Any

import typer

from nextlike.api.recommender import NOT_STEERING, Recommender
from nextlike.cli.data import Data, as_source, stem_of
from nextlike.cli.options import AsJson, option, with_options_of
from nextlike.errors import NextlikeError
from nextlike.experiments import commands
from nextlike.experiments.fitting import FIT_ONLY, fit

FAILED = 1  # exit statuses
INTERRUPTED = 130


@with_options_of(commands.compare)
@with_options_of(fit, leave_out=FIT_ONLY)
def compare(
    data: Data,
    output: Annotated[
        str | None,
        option("-o", "--output", metavar="F", help="The table; runs are kept in F.runs. Default: DATA-comparison.csv."),
    ] = None,
    *,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Train several models on one split, and say which is best and how surely."""
    from nextlike.cli.output import show, show_json
    from nextlike.sources.console import say

    if output is None:
        output = f"{stem_of(data)}-comparison.csv"
    comparison = commands.compare(as_source(data), output=output, **options)
    if as_json:
        show_json(comparison.to_dict())
    elif sys.stdout.isatty():
        print(f"\n{comparison.text()}\n", flush=True)
    else:
        show([comparison.table()])
    if not options["quiet"]:
        saved = " and ".join(filter(None, [output, options["report"]]))
        say(f"Saved {saved}.")
    say("\n".join([*comparison.warnings(), comparison.verdict]))
    if comparison.interrupted:
        raise typer.Exit(INTERRUPTED)
    if comparison.failures:
        raise typer.Exit(FAILED)


@with_options_of(commands.tune)
@with_options_of(fit, leave_out=FIT_ONLY)
def tune(
    data: Data,
    output: Annotated[
        str | None, option("-o", "--output", metavar="F", help="The study, to go on from. Default: DATA.study.")
    ] = None,
    *,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Search for better settings, and print the fit command that repeats the winner."""
    from nextlike.cli.output import show_json
    from nextlike.sources.console import say

    model = options["model"]
    if output is None:
        output = f"{stem_of(data)}-{model}.study" if model else f"{stem_of(data)}.study"
    tuning = commands.tune(as_source(data), output=output, **options)
    if not options["quiet"]:
        say(f"Saved {output}. {tuning.summary()}")
    if as_json:
        show_json(tuning.to_dict())
    else:
        print(tuning.command)
    if tuning.interrupted:
        raise typer.Exit(INTERRUPTED)


@with_options_of(Recommender.recommend, leave_out=NOT_STEERING)
@with_options_of(fit, leave_out=commands.NOT_FOR_BACKTEST)
@with_options_of(commands.backtest)
def backtest(
    data: Data,
    *,
    against: Annotated[
        list[str] | None,
        option(metavar="NAME=F", help="Another system's lists: user, item, and perhaps rank, and time or period."),
    ] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Replay the log's last periods, beside simple baselines and another system's lists."""
    from nextlike.cli.output import show, show_json
    from nextlike.sources.console import say

    result = commands.backtest(as_source(data), against=_parse_rivals(against or []), **options)
    if as_json:
        show_json(result.to_dict())
    elif sys.stdout.isatty():
        print(f"\n{result.text()}\n", flush=True)
    else:
        show([result.table()])
    if options["report"] and not options["quiet"]:
        say(f"Saved {options['report']}.")
    say("\n".join(result.verdicts()))


def _parse_rivals(texts: list[str]) -> dict[str, str]:
    rivals = {}
    for text in texts:
        name, _, path = text.partition("=")
        if not name or not path:
            raise NextlikeError(f"--against takes NAME=FILE, such as current=sent.csv, not {text!r}.")
        if name in rivals:
            raise NextlikeError(f"--against names {name} twice. Give each system a name of its own.")
        rivals[name] = path
    return rivals
