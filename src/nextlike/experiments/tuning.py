"""`tune`: search for better settings, by the validation events alone."""

import shlex
import time
from dataclasses import dataclass
from typing import Any

import pandas as pd

from nextlike.api.fitting import check_options, prepare, reading_options
from nextlike.api.isolation import isolate
from nextlike.errors import NextlikeError
from nextlike.experiments.fitting import collect_shared_options
from nextlike.experiments.identity import data_digest, work_name
from nextlike.ingest.options import Command
from nextlike.options import FilePath, Options
from nextlike.parsing.findings import counted
from nextlike.runtime.extras import require
from nextlike.runtime.termination import unwinding_on_sigterm
from nextlike.settings import parse_settings
from nextlike.sources.console import say
from nextlike.sources.overwriting import FileKind, check_replaceable
from nextlike.sources.reading import Source, describe_source


@dataclass(frozen=True, repr=False)
class Tuning:
    """What `tune` returns. `nextlike.fit(data, model=tuning.model, settings=tuning.settings)` repeats the winner."""

    model: str
    settings: dict[str, Any]  # the pinned ones, and the winner's where they differ from the defaults
    validation: float
    default_validation: float | None
    command: str
    trials: pd.DataFrame
    interrupted: bool

    def summary(self) -> str:
        defaults = "" if self.default_validation is None else f", and the defaults {self.default_validation:.4f}"
        trials = counted(len(self.trials), "trial")
        return f"The best of {trials} has the validation figure {self.validation:.4f}{defaults}."

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        trials = [row.dropna().to_dict() for _, row in self.trials.iterrows()]
        return {name: value for name, value in vars(self).items() if value is not None} | {"trials": trials}

    def __repr__(self) -> str:
        return f"{self.summary()}\n{self.command}"


@isolate
@unwinding_on_sigterm()
def tune(
    data: Source,
    minutes: float = 10,
    *,
    model: str | None = None,
    trials: int | None = None,
    output: FilePath | None = None,
    **options: Any,
) -> Tuning:
    """Try settings of `model` for `minutes`, or until the study holds `trials` of them. The defaults go first.

    What is in `settings` stays as given. `output` is the study file, from which a later call goes on. Ctrl-C
    returns the best so far. The other keywords are those of `fit`.
    """
    deadline = time.monotonic() + 60 * minutes
    options = collect_shared_options("tune", options)
    check_options(data, options, minutes, output)
    if output is not None:
        check_replaceable(output, FileKind.DATABASE, "a study")
    if trials is not None and trials < 1:
        raise NextlikeError(f"--trials must be 1 or more, not {trials}.")
    require("tune", "optuna")
    from nextlike.experiments.search import Search
    from nextlike.experiments.search_space import search_space
    from nextlike.experiments.study import opened_study

    plan, seed = prepare(data, options | {"model": model}), options.get("seed", 0)
    pinned = parse_settings(type(plan.settings), options.get("settings") or {})
    if not (space := search_space(plan, pinned)):
        raise NextlikeError(
            f"{plan.model} has no setting left to tune. Choose another --model, or pin fewer with --set."
        )
    interrupted = False
    with opened_study(output, data_digest(plan)[:16], work_name(plan, sorted(space), seed), seed) as study:
        search = Search(study, plan, space, seed, deadline, options.get("quiet", False))
        if not search.quiet and (earlier := len(search.trials())):
            say(f"Going on from {counted(earlier, 'trial')} in {output}.")
        try:
            search.go_on(trials)
        except KeyboardInterrupt:
            interrupted = True
        rows = search.trials()
    best = _winner(rows, interrupted)
    changed = {name: value for name, value in best["settings"].items() if value != getattr(plan.settings, name)}
    settings, default = pinned | changed, next((row.get("validation") for row in rows if row["defaults"]), None)
    table = pd.DataFrame([row | row["settings"] for row in rows]).drop(columns="settings")
    command = _fit_command(data, options, plan.model, settings)
    return Tuning(plan.model, settings, best["validation"], default, command, table, interrupted)


def _winner(trials: list[dict[str, Any]], interrupted: bool) -> dict[str, Any]:
    if complete := [row for row in trials if row["state"] == "complete"]:
        return max(complete, key=lambda row: row["validation"])
    if interrupted:
        raise KeyboardInterrupt
    if trials:
        raise NextlikeError(f"Every trial failed. {trials[0]['error']}")
    raise NextlikeError("Not one trial finished in time. Give more --minutes, or shorten each with --set epochs=3.")


def _fit_command(data: Source, options: Options, model: str, settings: dict[str, Any]) -> str:
    """A frame has no name on a command line, so a placeholder stands for it."""
    sources = {"DATA": data, "ITEMS": options.get("item_features"), "USERS": options.get("user_features")}
    log, *sides = (None if each is None else describe_source(each) or name for name, each in sources.items())
    words = ["--model", model, "--seed", str(options.get("seed", 0))]
    words += ["--split", split] if (split := options.get("split")) else []
    words += [word for name, value in settings.items() for word in ("--set", f"{name}={str(value).lower()}")]
    return f"{Command(log, reading_options(options), *sides).adding().lstrip()} {shlex.join(words)}"
