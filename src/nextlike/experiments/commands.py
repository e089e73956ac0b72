"""`compare` and `tune`, with their options.

The command line reads the signatures for `--help`, so heavy modules are imported only inside the functions.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from nextlike.experiments.fitting import Minutes, Name, ReportOutput, collect_shared_options
from nextlike.options import FilePath, Option, Table, collect_options

if TYPE_CHECKING:
    from nextlike.experiments.comparison import Comparison
    from nextlike.experiments.tuning import Tuning

Models = Annotated[str | Sequence[str] | None, Option("texts", "A,B,...", flags=("--models", "--model"))]
Seeds = Annotated[int | Iterable[int] | None, Option("integer", "N")]
Trials = Annotated[int | None, Option(metavar="N")]
SearchMinutes = Annotated[float, Option(metavar="M")]
Output = Annotated[FilePath | None, Option("path", "F", flags=("-o", "--output"))]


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
        data: A path, or a pandas, Polars or Arrow frame.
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
        data: A path, or a pandas, Polars or Arrow frame.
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
