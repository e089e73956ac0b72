"""`tune`: search for better settings, by the validation events alone."""

import shlex
import time
from dataclasses import dataclass
from typing import Any

import pandas as pd

from nextlike.api.isolation import isolate
from nextlike.api.option_checks import check_options
from nextlike.api.plan import Plan
from nextlike.api.preparing import prepare, reading_options
from nextlike.errors import NextlikeError
from nextlike.evaluation.cutoffs import parse_cutoffs
from nextlike.experiments.comparison import to_records
from nextlike.experiments.identity import hash_data, name_work
from nextlike.ingest.options import Command
from nextlike.options import Options
from nextlike.parsing.findings import format_count
from nextlike.runtime.extras import require
from nextlike.runtime.termination import unwinding_on_sigterm
from nextlike.settings import parse_settings
from nextlike.sources.console import say
from nextlike.sources.overwriting import FileKind, check_replaceable
from nextlike.sources.reading import Source, describe_source, describe_sources


@dataclass(frozen=True, repr=False)
class Tuning:
    """What `tune` returns.

    Attributes:
        model: The model's name.
        settings: The pinned settings, and the winner's where they differ from the defaults.
        validation: The winner's validation score. Higher is better.
        default_validation: That of the default settings, unless their trial failed.
        command: The `nextlike fit` command that repeats the winner.
        trials: A row for each trial, with its state, score and settings.
        interrupted: Whether Ctrl-C ended the search early.

    Example:
        tuning = nextlike.tune("ratings.csv", minutes=5)
        model = nextlike.fit("ratings.csv", model=tuning.model, settings=tuning.settings)
    """

    model: str
    settings: dict[str, Any]
    validation: float
    default_validation: float | None
    command: str
    trials: pd.DataFrame
    interrupted: bool

    def summary(self) -> str:
        """Return one sentence on the winner and the defaults."""
        defaults = "" if self.default_validation is None else f", and the defaults {self.default_validation:.4f}"
        trials = format_count(len(self.trials), "trial")
        return f"The best of {trials} has the validation figure {self.validation:.4f}{defaults}."

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        fields = {name: value for name, value in vars(self).items() if value is not None}
        return fields | {"trials": to_records(self.trials)}

    def __repr__(self) -> str:
        return f"{self.summary()}\n{self.command}"


@isolate
@unwinding_on_sigterm()
def run_tuning(data: Source, options: Options) -> Tuning:
    """The work of `nextlike.tune`. `options` has its own options and those of `fit`."""
    deadline = time.monotonic() + 60 * options["minutes"]
    output, trials = options["output"], options["trials"]
    check_options(data, options)
    if output is not None:
        check_replaceable(output, FileKind.DATABASE, "a study")
    if trials is not None and trials < 1:
        raise NextlikeError(f"--trials must be 1 or more, not {trials}.")
    require("tune", "optuna")
    from nextlike.experiments.search import Search
    from nextlike.experiments.search_space import make_search_space
    from nextlike.experiments.study import open_study

    plan = prepare(data, {**options, "output": None, "minutes": None})  # those two are the search's, not a fit's
    seed = options["seed"]
    pinned = parse_settings(type(plan.settings), options["settings"] or {})
    space = make_search_space(plan, pinned)
    if not space:
        raise NextlikeError(
            f"{plan.model} has no setting left to tune. Choose another --model, or pin fewer with --set."
        )
    interrupted = False
    with open_study(output, hash_data(plan), name_work(plan, sorted(space), seed), seed) as study:
        search = Search(study, plan, space, seed=seed, deadline=deadline, quiet=options["quiet"])
        earlier_trials = len(search.list_trials())
        if earlier_trials and not options["quiet"]:
            say(f"Going on from {format_count(earlier_trials, 'trial')} in {output}.")
        try:
            search.run(trials)
        except KeyboardInterrupt:
            interrupted = True
        rows = search.list_trials()

    winner = _find_winner(rows, interrupted)
    settings = pinned | _find_changed_settings(plan, winner["settings"])
    return Tuning(
        model=plan.model,
        settings=settings,
        validation=winner["validation"],
        default_validation=next((row.get("validation") for row in rows if row["defaults"]), None),
        command=_write_fit_command(data, options, plan.model, settings),
        trials=pd.DataFrame([row | row["settings"] for row in rows]).drop(columns="settings"),
        interrupted=interrupted,
    )


def _find_changed_settings(plan: Plan, settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value != getattr(plan.settings, name)}


def _find_winner(trials: list[dict[str, Any]], interrupted: bool) -> dict[str, Any]:
    complete = [row for row in trials if row["state"] == "complete"]
    if complete:
        return max(complete, key=lambda row: row["validation"])
    if interrupted:
        raise KeyboardInterrupt
    if trials:
        raise NextlikeError(f"Every trial failed. {trials[0]['error']}")
    raise NextlikeError("Not one trial finished in time. Give more --minutes, or shorten each with --set epochs=3.")


def _write_fit_command(data: Source, options: Options, model: str, settings: dict[str, Any]) -> str:
    reading = Command(
        describe_sources(data) or "DATA",
        reading_options(options),
        item_features=_name_source(options["item_features"], "ITEMS"),
        user_features=_name_source(options["user_features"], "USERS"),
    )
    words = ["--model", model, "--seed", str(options["seed"])]
    if options["split"]:
        words += ["--split", options["split"]]
    for option in ("valid", "test"):
        name = _name_source(options[option], option.upper())
        if name is not None:
            words += [f"--{option}", name]
    if options["k"] is not None:
        words += ["--k", ",".join(map(str, parse_cutoffs(options["k"])))]
    for key, value in settings.items():
        words += ["--set", f"{key}={str(value).lower()}"]
    return f"{reading.format_with().lstrip()} {shlex.join(words)}"


def _name_source(source: Source | None, placeholder: str) -> str | None:
    """Return a file's name. A frame has none on a command line, so the placeholder stands for it."""
    if source is None:
        return None
    return describe_source(source) or placeholder
