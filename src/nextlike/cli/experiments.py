"""The commands that train many models. Each imports the library only when it runs."""

import sys
from typing import Annotated, Any

import typer

import nextlike
from nextlike.cli.options import AsJson, option, with_options_of
from nextlike.cli.training import Data, stem_of
from nextlike.experiments.fitting import FIT_ONLY, fit

FAILED = 1  # exit statuses
INTERRUPTED = 130


@with_options_of(fit, leave_out=FIT_ONLY)
def compare(
    data: Data,
    models: Annotated[
        list[str] | None,
        option("--models", "--model", metavar="A,B,...", help="Models, or variants such as fatrec:filter=false."),
    ] = None,
    seeds: Annotated[int | None, option(metavar="N", help="Default: 3, or 1 above 20,000 events.")] = None,
    minutes: Annotated[float | None, option(metavar="M", help="Cap each run at this time.")] = None,
    output: Annotated[
        str | None,
        option("-o", "--output", metavar="F", help="The table; runs are kept in F.runs. Default: DATA-comparison.csv."),
    ] = None,
    report: Annotated[str | None, option(metavar="F.html", help="Write a report that opens offline.")] = None,
    *,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Train several models on one split, and say which is best and how surely."""
    from nextlike.cli.output import show, show_json
    from nextlike.sources.console import say

    if output is None:
        output = f"{stem_of(data)}-comparison.csv"
    comparison = nextlike.compare(data, models, seeds=seeds, minutes=minutes, output=output, report=report, **options)
    if as_json:
        show_json(comparison.to_dict())
    elif sys.stdout.isatty():
        print(f"\n{comparison.text()}\n", flush=True)
    else:
        show([comparison.table()])
    saved = [] if options["quiet"] else [f"Saved {' and '.join(filter(None, [output, report]))}."]
    say("\n".join([*saved, *comparison.warnings(), comparison.verdict]))
    if comparison.interrupted:
        raise typer.Exit(INTERRUPTED)
    if comparison.failures:
        raise typer.Exit(FAILED)


@with_options_of(fit, leave_out=FIT_ONLY)
def tune(
    data: Data,
    model: Annotated[str | None, option(metavar="NAME", help="Default: fatrec for a log, arfm for a table.")] = None,
    minutes: Annotated[float, option(metavar="M", help="How long to search. Default: 10.")] = 10,
    trials: Annotated[int | None, option(metavar="N", help="Stop once the study holds this many.")] = None,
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

    if output is None:
        output = f"{stem_of(data)}-{model}.study" if model else f"{stem_of(data)}.study"
    tuning = nextlike.tune(data, minutes, model=model, trials=trials, output=output, **options)
    if not options["quiet"]:
        say(f"Saved {output}. {tuning.summary()}")
    if as_json:
        show_json(tuning.to_dict())
    else:
        print(tuning.command)
    if tuning.interrupted:
        raise typer.Exit(INTERRUPTED)
