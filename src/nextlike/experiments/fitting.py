"""The public `fit`: the recommender's, with a dry run and a report."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, Unpack, overload

from nextlike.api.fitting import FilePath, FitOptions, check_options, prepare, train
from nextlike.api.plan import Plan
from nextlike.api.recommender import Recommender
from nextlike.api.reserving import reserving
from nextlike.experiments.comparison import Comparison
from nextlike.experiments.report import check_report, write_report
from nextlike.experiments.runs import trained_and_examined
from nextlike.experiments.standings import Standings
from nextlike.runtime import launch
from nextlike.sources.console import say
from nextlike.sources.reading import Source
from nextlike.training.process_group import ProcessGroup, join_processes


@overload
def fit(
    data: Source, *, dry_run: Literal[False] = False, report: FilePath | None = None, **options: Unpack[FitOptions]
) -> Recommender: ...
@overload
def fit(
    data: Source, *, dry_run: Literal[True], report: FilePath | None = None, **options: Unpack[FitOptions]
) -> Plan: ...
def fit(
    data: Source, *, dry_run: bool = False, report: FilePath | None = None, **options: Unpack[FitOptions]
) -> Recommender | Plan:
    """Train a model on a log of events, or on a table with a yes/no column.

    `data` and the feature tables are paths, or pandas, Polars or Arrow frames. The keywords are those of
    `FitOptions`. What was guessed and how the model did go to standard error unless `quiet`. `report` names an
    HTML file to write. With `dry_run`, the guesses are returned and nothing is trained. Under torchrun, every
    process makes this call and gets the model; the first alone prints and writes. `output` is locked from before
    the data is read until it is saved, so an update of that file waits, and then applies to the new model.
    Ctrl-C returns the best model so far. SIGTERM saves it to `output`, and then ends the program.
    """
    began = time.monotonic()
    options, report = own_part(options, report)
    with starting(data, options, report, dry_run=dry_run) as (processes, waited):
        plan = prepare(data, options, processes)
        if dry_run:
            return plan
        fitted = train_with_report(data, plan, options, began + waited, report, processes)
    if not options.get("quiet"):
        say(repr(fitted.evaluation))
    return fitted


def own_part(options: FitOptions, report: FilePath | None) -> tuple[FitOptions, FilePath | None]:
    """What this process does of them, under torchrun."""
    if launch.is_follower():
        return options | {"quiet": True, "output": None, "resume": False}, None
    return options, report


@contextmanager
def starting(
    data: Source, options: FitOptions, report: FilePath | None, *, dry_run: bool
) -> Iterator[tuple[ProcessGroup, float]]:
    """Join the team, check the outputs and lock the model file. Yields the team, and the seconds spent waiting."""
    output = options.get("output")
    with join_processes() as processes:  # first, so that the others learn of it if a later step fails
        check_options(data, options, options.get("minutes"), output, report)
        check_report(report)
        with reserving(None if dry_run else output, processes) as waited:
            yield processes, waited


def train_with_report(
    data: Source, plan: Plan, options: FitOptions, began: float, report: FilePath | None, processes: ProcessGroup
) -> Recommender:
    if report is None:
        return train(plan, options, began, processes=processes)
    fitted, run = trained_and_examined(plan, options, began, processes)
    write_report(report, Comparison(Standings(plan, {plan.model: [run]})), data)
    return fitted
