"""The commands that train many models. Each imports the library only when it runs."""

import sys
from typing import Annotated

import typer

import nextlike
from nextlike.cli.options import AsJson, option
from nextlike.cli.training import Data, Model, Report, Shared, stem_of, with_shared_options

FAILED, INTERRUPTED = 1, 130


@with_shared_options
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
    report: Report = None,
    as_json: AsJson = False,
    *,
    shared: Shared,
) -> None:
    """Train several models on one split, and say which is best and how surely."""
    from nextlike.cli.output import show, show_json
    from nextlike.sources.console import say

    output = f"{stem_of(data)}-comparison.csv" if output is None else output
    comparison = nextlike.compare(data, models, seeds=seeds, minutes=minutes, output=output, report=report, **shared)
    if as_json:
        show_json(comparison.to_dict())
    elif sys.stdout.isatty():
        print(f"\n{comparison.text()}\n", flush=True)
    else:
        show([comparison.table()])
    saved = [] if shared["quiet"] else [f"Saved {' and '.join(filter(None, [output, report]))}."]
    say("\n".join([*saved, *comparison.warnings(), comparison.verdict]))
    raise typer.Exit(INTERRUPTED if comparison.interrupted else FAILED if comparison.failures else 0)


@with_shared_options
def tune(
    data: Data,
    model: Model = None,
    minutes: Annotated[float, option(metavar="M", help="How long to search. Default: 10.")] = 10,
    trials: Annotated[int | None, option(metavar="N", help="Stop once the study holds this many.")] = None,
    output: Annotated[
        str | None, option("-o", "--output", metavar="F", help="The study, to go on from. Default: DATA.study.")
    ] = None,
    as_json: AsJson = False,
    *,
    shared: Shared,
) -> None:
    """Search for better settings, and print the fit command that repeats the winner."""
    from nextlike.cli.output import show_json
    from nextlike.sources.console import say

    output = f"{'-'.join(filter(None, [stem_of(data), model]))}.study" if output is None else output
    tuning = nextlike.tune(data, minutes, model=model, trials=trials, output=output, **shared)
    if not shared["quiet"]:
        say(f"Saved {output}. {tuning.summary()}")
    if as_json:
        show_json(tuning.to_dict())
    else:
        print(tuning.command)
    raise typer.Exit(INTERRUPTED if tuning.interrupted else 0)
