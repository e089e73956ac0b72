"""`compare`: several models and seeds on one reading and one split of the data."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from numbers import Integral
from pathlib import Path
from typing import Any

from nextlike.api.fitting import check_options, read_for
from nextlike.api.interruption import Interruption
from nextlike.api.isolation import isolate
from nextlike.api.plan import Plan
from nextlike.errors import NextlikeError
from nextlike.experiments.comparison import Comparison
from nextlike.experiments.fitting import collect_shared_options
from nextlike.experiments.identity import data_digest, work_name
from nextlike.experiments.report import check_report, write_report
from nextlike.experiments.runs import Run, trained_and_examined
from nextlike.experiments.standings import BETTER, Standings
from nextlike.experiments.variants import default_variants, parsed_variants, plans_for
from nextlike.options import FilePath
from nextlike.runtime.termination import unwinding_on_sigterm
from nextlike.sources.console import lines, note, say
from nextlike.sources.paths import expanded
from nextlike.sources.reading import Source
from nextlike.sources.writing import TABLE_SUFFIXES, check_writable, write_frames

SMALL_DATA = 20_000  # events; up to here seeds are cheap, and matter most
SEEDS_FOR_SMALL_DATA = 3


@isolate
@unwinding_on_sigterm()
def compare(
    data: Source,
    models: str | Sequence[str] | None = None,
    *,
    seeds: int | Iterable[int] | None = None,
    minutes: float | None = None,
    output: FilePath | None = None,
    report: FilePath | None = None,
    **options: Any,
) -> Comparison:
    """Train each of `models`, such as `["fatrec", "fatrec:filter=false", "sasrec"]`, and compare them on one test.

    `seeds` is how many, counting from `seed`, or which. `minutes` caps each run, and enlarges no model. `output` gets
    the table, and a folder beside it each finished run, which a later call takes up. After a model's failure or
    Ctrl-C the result holds the runs that finished. SIGTERM writes them, and then ends the program. The other
    keywords are those of `fit`.
    """
    options = collect_shared_options("compare", options)
    check_options(data, options, minutes, output, report)
    check_report(report)
    if output is not None:
        check_writable(output, TABLE_SUFFIXES)
    variants = [] if models is None else parsed_variants(models)
    dataset = read_for([variant.model for variant in variants], data, options)
    variants = variants or default_variants(dataset)
    plans = plans_for(variants, dataset, options.get("settings") or {}, options.get("split"))
    first, quiet = next(iter(plans.values())), options.get("quiet", False)
    chosen = _seeds(seeds, options.get("seed", 0), len(dataset.events))
    if not quiet:
        say(lines([finding for finding in first.findings if finding.topic != "model"]))
    runner = Runner(first, minutes, output, quiet)
    interrupted = runner.run_all(plans, chosen)
    finished = {name: runner.runs[name] for name in plans if name in runner.runs}
    comparison = Comparison(Standings(first, finished), minutes, runner.failures, interrupted)
    if output is not None:
        note(write_frames([comparison.table()], output))
    if report is not None:
        write_report(report, comparison, data)
    return comparison


def _seeds(seeds: int | Iterable[int] | None, start: int, events: int) -> list[int]:
    if seeds is None:
        seeds = SEEDS_FOR_SMALL_DATA if events <= SMALL_DATA else 1
    chosen = list(dict.fromkeys(seeds if isinstance(seeds, Iterable) else range(start, start + seeds)))
    if not chosen or not all(isinstance(seed, Integral) and 0 <= seed < 2**63 for seed in chosen):
        raise NextlikeError("--seeds must be 1 or more, and every seed a whole number from 0 to 2**63 - 1.")
    return [int(seed) for seed in chosen]


class Runner:
    """Makes the runs, or finds them made. A run's file is named for all that its result depends on."""

    def __init__(self, plan: Plan, minutes: float | None, output: FilePath | None, quiet: bool) -> None:
        self.runs: dict[str, list[Run]] = {}
        self.failures: dict[str, str] = {}
        self._minutes, self._quiet = minutes and float(minutes), quiet
        self._folder = None if output is None else _folder_beside(output)
        self._data = self._folder and data_digest(plan)

    def run_all(self, plans: dict[str, Plan], seeds: Sequence[int]) -> bool:
        """Whether it was interrupted. Every model gets its first seed before any gets a second."""
        try:
            with Interruption().deferred():  # never armed, so no run is cut short and then taken for a whole one
                for seed, (name, plan) in product(seeds, plans.items()):
                    self._run(name, plan, seed)
        except KeyboardInterrupt:
            if not self.runs:
                raise
            return True
        if not self.runs:
            raise NextlikeError(
                "Every model failed. " + " ".join(f"{name}: {why}" for name, why in self.failures.items())
            )
        return False

    def _run(self, name: str, plan: Plan, seed: int) -> None:
        plan = replace(plan, settings=replace(plan.settings, refit=0.0))  # it follows the test, and no model is kept
        file = self._folder and self._folder / f"{work_name(plan, self._data, seed, self._minutes)}.run"
        with suppress(NextlikeError):  # absent or damaged, so it is made again
            if file:
                return self._keep(name, Run.load(file), " (from an earlier run)")
        options = {"seed": seed, "minutes": self._minutes, "quiet": self._quiet}
        try:
            _, run = trained_and_examined(plan, options, time.monotonic())
        except Exception as error:
            self.failures[name] = str(error) if isinstance(error, NextlikeError) else f"{type(error).__name__}: {error}"
            return self._say(f"{name}, seed {seed}: failed")
        self._keep(name, run)
        try:
            if file:
                run.save(file)
        except NextlikeError as error:
            note([f"{name} will have to be trained again next time. {error}"])
        return None

    def _keep(self, name: str, run: Run, remark: str = "") -> None:
        self.runs.setdefault(name, []).append(run)
        figures = "".join(
            f"{each} {value:.4f}, " for each in BETTER if (value := run.answers.figures.get(each)) is not None
        )
        self._say(f"{name}, seed {run.training['seed']}: {figures}{run.costs['seconds']:.1f} s{remark}")

    def _say(self, text: str) -> None:
        if not self._quiet:
            say(text)


def _folder_beside(output: FilePath) -> Path:
    folder = Path(f"{expanded(output)}.runs")
    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise NextlikeError(f"Cannot make the folder {folder}: {error.strerror}. Choose another --output.") from error
    return folder
