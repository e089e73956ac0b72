"""`compare`, `tune` and `backtest`, with their options.

The command line reads the signatures for `--help`, so heavy modules are imported only inside the functions.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from nextlike.api.recommender import NOT_STEERING, Recommender
from nextlike.experiments.fitting import Minutes, Name, ReportOutput, collect_shared_options, fit
from nextlike.options import (
    Column,
    FilePath,
    Option,
    Table,
    check_keywords,
    collect_options,
    drop_defaults,
    list_options,
)

if TYPE_CHECKING:
    from nextlike.experiments.backtest_result import Backtest
    from nextlike.experiments.comparison import Comparison
    from nextlike.experiments.tuning import Tuning

Models = Annotated[str | Sequence[str] | None, Option("texts", "A,B,...", flags=("--models", "--model"))]
Seeds = Annotated[int | Iterable[int] | None, Option("integer", "N")]
Trials = Annotated[int | None, Option(metavar="N")]
SearchMinutes = Annotated[float, Option(metavar="M")]
Output = Annotated[FilePath | None, Option("path", "F", flags=("-o", "--output"))]
Number = Annotated[int, Option(metavar="N", minimum=1)]
Rivals = Annotated[Mapping[str, Any] | None, Option("python")]

# `backtest` takes all the other options of `fit`.
NOT_FOR_BACKTEST = ("output", "report", "resume", "dry_run", "callbacks", "split", "valid", "test")


def compare(
    data: Table,
    models: Models = None,
    *,
    seeds: Seeds = None,
    minutes: Minutes = None,
    output: Output = None,
    report: ReportOutput = None,
    **options: Any,
) -> Comparison:
    """Train several models on one split, and compare them with each other and with the simple baselines.

    After a model's failure or Ctrl-C, the result holds the runs that finished. SIGTERM writes them, and then ends
    the program.

    Args:
        data: Files or frames, as for `fit`.
        models: Models, or variants such as `fatrec:filter=false`. The default is a few that suit the data.
        seeds: How many seeds; by default 3, or 1 above 20,000 events. They count from `seed`, unless you list them.
        minutes: The most time for each run. It enlarges no model.
        output: A file for the table. Each finished run is kept in a folder beside it, and a later call reuses it.
        report: Write an HTML report that opens offline.
        **options: Those of `fit` for reading and splitting the data, and `settings`, `seed`, `k` and `quiet`.

    Example:
        comparison = nextlike.compare("ratings.csv", ["fatrec", "fatrec:filter=false", "sasrec"], k=[10, 20])
    """
    options = collect_shared_options("compare", options) | collect_options(compare, locals())
    from nextlike.experiments.comparing import run_comparison

    return run_comparison(data, options)


def tune(
    data: Table,
    minutes: SearchMinutes = 10,
    *,
    model: Name = None,
    trials: Trials = None,
    output: Output = None,
    **options: Any,
) -> Tuning:
    """Search for better settings with Optuna, starting from the defaults. Ctrl-C returns the best so far.

    Args:
        data: Files or frames, as for `fit`.
        minutes: How long to search.
        model: The model to tune; by default that of `fit`.
        trials: Stop once the study holds this many trials.
        output: The study file, from which a later call goes on.
        **options: Those of `fit` for reading and splitting the data, and `settings`, `seed` and `quiet`. What is in
            `settings` stays as given.

    Example:
        tuning = nextlike.tune("train.csv", minutes=5, valid="valid.csv", settings={"epochs": 10})
    """
    options = collect_shared_options("tune", options) | collect_options(tune, locals())
    from nextlike.experiments.tuning import run_tuning

    return run_tuning(data, options)


def backtest(
    data: Table,
    periods: Number = 4,
    days: Number = 7,
    *,
    against: Rivals = None,
    value_col: Column = None,
    report: ReportOutput = None,
    **options: Any,
) -> Backtest:
    """Replay the last periods of a log, and compare the model's lists with the baselines' and with other systems'.

    The model is fitted on the rows before the first period, and updated after each. A period sees only its past.

    Args:
        data: A log with users and dates: files or frames, as for `fit`.
        periods: How many periods to score, at the end of the log.
        days: The length of a period.
        against: Other systems' lists by name. Each is a file or a frame of `user` and `item`, perhaps with `rank`,
            and with the `time` at which they were sent or the number of their `period`.
        value_col: The column of revenue, or several joined by *, by which hits are also weighed. A unit price is
            multiplied by the log's quantity.
        report: Write an HTML report that opens offline.
        **options: Those of `fit` for reading the data, and `model`, `minutes`, `settings`, `seed`, `k` and `quiet`;
            and those of `recommend` that filter or re-rank, such as `rules` and `seen`.

    Example:
        result = nextlike.backtest("orders.csv", periods=4, days=7, against={"current": "sent.csv"}, k=[10, 20])
    """
    own = collect_options(backtest, locals())
    # `rules` goes to `fit`, which checks them before it trains, and stores them.
    of_fit = [name for name in list_options(fit) if name not in NOT_FOR_BACKTEST]
    of_lists = [name for name in list_options(Recommender.recommend) if name not in (*NOT_STEERING, *of_fit)]
    check_keywords("backtest", options, [*own, *of_fit, *of_lists])
    fitting = collect_options(fit, {name: options[name] for name in of_fit if name in options})
    steering = collect_options(Recommender.recommend, {name: options[name] for name in of_lists if name in options})
    from nextlike.experiments.backtesting import run_backtest

    return run_backtest(data, own, fitting, drop_defaults(Recommender.recommend, steering))
