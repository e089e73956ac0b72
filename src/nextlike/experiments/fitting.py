"""`fit`, for the library and the command line alike. It is in this package because it can write a report.

The command line reads the signature for `--help`, so heavy modules are imported only inside the functions.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from nextlike.options import (
    Column,
    Columns,
    FilePath,
    ListLengths,
    Option,
    Options,
    Rules,
    Seed,
    Settings,
    Sql,
    Table,
    check_keywords,
    collect_options,
    list_options,
)
from nextlike.runtime import launch
from nextlike.runtime.command_line import is_running_command
from nextlike.runtime.notes import collect_notes

if TYPE_CHECKING:
    from nextlike.api.plan import Plan
    from nextlike.api.recommender import Recommender
    from nextlike.training.process_group import ProcessGroup

ModelOutput = Annotated[FilePath | None, Option("path", "MODEL", flags=("-o", "--output"))]
ReportOutput = Annotated[FilePath | None, Option("path", "F.html")]
Name = Annotated[str | None, Option("text", "NAME")]
Minutes = Annotated[float | None, Option(metavar="M")]
Split = Annotated[str | None, Option("text", "SPEC")]
TimeColumns = Annotated[str | Sequence[str] | None, Option("text", "C")]
LikeRule = Annotated[str | Sequence[str] | None, Option("text", "RULE")]
ItemIds = Annotated[str | Sequence[str], Option("texts", "ID")]
Rating = Annotated[str | float | None, Option("text", "VALUE")]
TimeFormat = Annotated[str | None, Option("text", "FORMAT")]
Unnest = Annotated[str | None, Option("text", "WHAT")]
Callbacks = Annotated[Sequence[Any] | None, Option("python")]
Quiet = Annotated[bool, Option(flags=("--quiet", "-q"))]

# `compare` and `tune` take all the other options of `fit`.
FIT_ONLY = ("output", "model", "minutes", "report", "resume", "dry_run", "callbacks", "rules")
EXIT_SECONDS = 1.0  # of a command's --minutes, kept for starting Python, saving and shutting down


def fit(
    data: Table,
    *,
    sql: Sql = None,
    output: ModelOutput = None,
    model: Name = None,
    minutes: Minutes = None,
    report: ReportOutput = None,
    resume: bool = False,
    dry_run: bool = False,
    settings: Settings = None,
    seed: Seed = 0,
    split: Split = None,
    valid: Table | None = None,
    test: Table | None = None,
    k: ListLengths = None,
    rules: Rules = None,
    unnest: Unnest = None,
    user_col: Column = None,
    item_col: Column = None,
    time_col: TimeColumns = None,
    label_col: Column = None,
    basket_col: Column = None,
    strength_col: Column = None,
    item_feature_col: Columns = (),
    ignore: Columns = (),
    charge: ItemIds = (),
    not_charge: ItemIds = (),
    like: LikeRule = None,
    context: Columns = (),
    unrated: Rating = None,
    file_order: bool = False,
    time_format: TimeFormat = None,
    encoding: Name = None,
    item_features: Table | None = None,
    user_features: Table | None = None,
    text_model: Name = None,
    quiet: Quiet = False,
    callbacks: Callbacks = None,
) -> Recommender | Any:
    """Train a model on a log of events, or on a table with a yes/no column.

    The model is tested on held-out events and then refitted on all of them. Ctrl-C returns the best model so far.
    SIGTERM saves it to `output`, and then ends the program. Under torchrun, every process makes this call and gets
    the model, and only the first prints and writes.

    Args:
        data: A file, a folder, a pattern or a URL; a pandas, Polars or Arrow frame, an Arrow dataset or a SciPy
            matrix; or a list of them.
        sql: A query that gives the rows: on the database, or over the files, each a table named after it.
        output: The model file to write. It is locked from before the data is read until it is saved, so an update
            of that file waits, and then applies to the new model.
        model: Default: fatrec for a log, arfm for a table. `nextlike models` lists the others.
        minutes: The most time to take; more of it buys a larger model.
        report: Write an HTML report that opens offline.
        resume: Go on from the checkpoint of a fit that was stopped. It needs `output`.
        dry_run: Print the guesses and stop.
        settings: Model settings, such as a width of 128. `nextlike models NAME` lists them.
        seed: The same seed gives the same model.
        split: What to hold out: last:N, time:0.1, time:DATE, midway:0.1 or random:0.2.
        valid: Your own validation events, in place of a split. The model is refitted on them, and stores them.
        test: Your own test events, in place of a split. They score the finished model, and are never stored.
        k: The list lengths to score, such as 5,20; 10 by default. Verdicts and intervals use the first.
        rules: A TOML file of rules to store in the model, and to test it with. Python also takes a mapping.
        unnest: What holds several items in a row: a column of lists, or matrix; for lines of ids, baskets,
            histories or orders. It is guessed; none reads the rows as they are.
        user_col: The user or session column. This and the other columns are guessed unless they are given.
        item_col: The item column.
        time_col: The time column, or several joined by +.
        label_col: The rating, event type or yes/no column.
        basket_col: The order column.
        strength_col: The quantity or play-count column.
        item_feature_col: Columns of the log that describe the item, beside those that are guessed to.
        ignore: Columns to leave out.
        charge: An item that is postage, a fee or the like and is never recommended, beside those that are guessed.
        not_charge: An item that is goods, whatever its name.
        like: What counts as a like: 3.5+, or purchase,cart.
        context: Columns that are known before the event.
        unrated: The rating that means none was given.
        file_order: The order of the rows is real history.
        time_format: day-first, ms, %d.%m.%Y and so on.
        encoding: The file's encoding, if not UTF-8, UTF-16 or Windows-1252.
        item_features: A table of items: titles, categories.
        user_features: A table of users.
        text_model: A sentence-transformers model for text columns.
        quiet: Print no guesses and no progress. Otherwise they go to standard error, as do the test metrics.
        callbacks: `nextlike.Callback` objects, which are told of each epoch and of the test metrics.

    Returns:
        The fitted `Recommender`. A dry run returns the plan instead, with its `model`, `settings` and `split`.

    Example:
        model = nextlike.fit("ratings.csv", item_features="movies.csv", output="movies.nextlike")
    """
    options = collect_options(fit, locals())
    began = time.monotonic()

    if launch.is_follower():
        options.update(quiet=True, output=None, resume=False, report=None)
    if dry_run:
        return _plan_only(data, options)

    from nextlike.api.preparing import prepare
    from nextlike.api.reserving import reserving
    from nextlike.sources.console import say
    from nextlike.training.process_group import join_processes

    # Join first, so that the other processes learn of it if a later step fails.
    with collect_notes() as notes, join_processes() as processes:
        _check_options(data, options)
        with reserving(options["output"], processes) as seconds_waited:
            plan = prepare(data, options, processes)
            if minutes and is_running_command():
                options["minutes"] = max(minutes - EXIT_SECONDS / 60, 1e-9)
            fitted = _train_and_report(data, plan, options, began + seconds_waited, processes)
    fitted.evaluation.notes = notes
    if not options["quiet"] and not is_running_command():  # the command prints the metrics on standard output
        say(repr(fitted.evaluation))
    return fitted


def _check_options(data: Table, options: Options) -> None:
    from nextlike.api.option_checks import check_options
    from nextlike.experiments.report_path import check_report

    check_options(data, options)
    check_report(options["report"])


def _plan_only(data: Table, options: Options) -> Plan:
    """It takes no lock, and under torchrun waits for no other process."""
    from nextlike.api.preparing import prepare

    with collect_notes() as notes:
        _check_options(data, options)
        plan = prepare(data, options)
    return replace(plan, notes=notes)


def _train_and_report(data: Table, plan: Plan, options: Options, began: float, processes: ProcessGroup) -> Recommender:
    from nextlike.api.fitting import train

    if options["report"] is None:
        return train(plan, options, began, processes=processes)

    from nextlike.experiments.comparison import Comparison
    from nextlike.experiments.report import write_report
    from nextlike.experiments.runs import train_and_examine
    from nextlike.experiments.standings import Standings

    fitted, run = train_and_examine(plan, options, began, processes)
    write_report(options["report"], Comparison(Standings(plan, {plan.model: [run]})), data)
    return fitted


def collect_shared_options(function_name: str, given: Options) -> dict[str, Any]:
    """Every option of `fit`, from the keywords that `compare` or `tune` passes on to it."""
    check_keywords(function_name, given, [name for name in list_options(fit) if name not in FIT_ONLY])
    return collect_options(fit, given)
