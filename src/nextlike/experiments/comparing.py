"""`compare`: several models and seeds on one reading and one split of the data."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product
from numbers import Integral
from pathlib import Path

from nextlike.api.interruption import Interruption
from nextlike.api.isolation import isolate
from nextlike.api.option_checks import check_options
from nextlike.api.plan import Plan
from nextlike.api.preparing import read_for
from nextlike.api.split_files import read_split_files
from nextlike.errors import NextlikeError
from nextlike.evaluation.cutoffs import parse_cutoffs
from nextlike.experiments.comparison import Comparison
from nextlike.experiments.fitting import fit
from nextlike.experiments.identity import hash_data, hash_test, name_work
from nextlike.experiments.report import write_report
from nextlike.experiments.report_path import check_report
from nextlike.experiments.runs import Run, train_and_examine
from nextlike.experiments.standings import Standings, list_main_metrics
from nextlike.experiments.variants import choose_default_variants, make_plans, parse_variants
from nextlike.options import FilePath, Options, collect_options
from nextlike.runtime.termination import unwinding_on_sigterm
from nextlike.sources.console import lines, note, say
from nextlike.sources.paths import make_local_path
from nextlike.sources.reading import Source
from nextlike.sources.writing import TABLE_SUFFIXES, check_writable, write_frames

SMALL_DATA = 20_000  # events; up to here seeds are cheap, and matter most
SEEDS_FOR_SMALL_DATA = 3
MAX_SEED = 2**63 - 1


@isolate
@unwinding_on_sigterm()
def run_comparison(data: Source, options: Options) -> Comparison:
    """The work of `nextlike.compare`. `options` has its own options and those of `fit`."""
    minutes, output, report = options["minutes"], options["output"], options["report"]
    check_options(data, options)
    check_report(report)
    if output is not None:
        check_writable(output, TABLE_SUFFIXES)
    plans = _read_and_plan(data, options["models"], options)
    first_plan = next(iter(plans.values()))
    chosen_seeds = _choose_seeds(options["seeds"], options["seed"], first_plan.problem.sizes.events)
    if not options["quiet"]:
        say(lines([finding for finding in first_plan.findings if finding.topic != "model"]))

    runner = Runner(first_plan, minutes=minutes, output=output, quiet=options["quiet"])
    interrupted = runner.run_all(plans, chosen_seeds)
    finished = {name: runner.runs[name] for name in plans if name in runner.runs}
    comparison = Comparison(Standings(first_plan, finished), minutes, runner.failures, interrupted)
    if output is not None:
        note(write_frames([comparison.table()], output))
    if report is not None:
        write_report(report, comparison, data)
    return comparison


def _read_and_plan(data: Source, models: str | Sequence[str] | None, options: Options) -> dict[str, Plan]:
    variants = [] if models is None else parse_variants(models)
    dataset = read_for([variant.model for variant in variants], data, options)
    dataset, files = read_split_files(dataset, options["valid"], options["test"])
    return make_plans(
        variants or choose_default_variants(dataset),
        dataset,
        shared_settings=options["settings"] or {},
        split=files or options["split"],
        cutoffs=parse_cutoffs(options["k"]),
    )


def _choose_seeds(seeds: int | Iterable[int] | None, first_seed: int, events: int) -> list[int]:
    if seeds is None:
        seeds = SEEDS_FOR_SMALL_DATA if events <= SMALL_DATA else 1
    if not isinstance(seeds, Iterable):
        seeds = range(first_seed, first_seed + seeds)
    chosen = list(dict.fromkeys(seeds))
    if not chosen or not all(isinstance(seed, Integral) and 0 <= seed <= MAX_SEED for seed in chosen):
        raise NextlikeError("--seeds must be 1 or more, and every seed a whole number from 0 to 2**63 - 1.")
    return [int(seed) for seed in chosen]


class Runner:
    """Trains the runs, or loads those that an earlier call saved.

    A run's file is named for all that its result depends on, so other work is never mistaken for it.
    """

    def __init__(self, plan: Plan, *, minutes: float | None, output: FilePath | None, quiet: bool) -> None:
        self.runs: dict[str, list[Run]] = {}
        self.failures: dict[str, str] = {}
        self._minutes = None if minutes is None else float(minutes)
        self._quiet = quiet
        self._printed_metrics = list_main_metrics(plan)
        self._folder = None if output is None else _make_runs_folder(output)
        self._data_hashes = [] if output is None else [hash_data(plan), hash_test(plan)]

    def run_all(self, plans: dict[str, Plan], seeds: Sequence[int]) -> bool:
        """Give every model its first seed, then its second, and so on. Returns whether Ctrl-C ended that early."""
        try:
            with Interruption().deferred():  # never armed, so no run is cut short and then taken for a whole one
                for seed, name in product(seeds, plans):
                    self._run(name, plans[name], seed)
        except KeyboardInterrupt:
            if not self.runs:
                raise
            return True
        if not self.runs:
            reasons = " ".join(f"{name}: {reason}" for name, reason in self.failures.items())
            raise NextlikeError(f"Every model failed. {reasons}")
        return False

    def _run(self, name: str, plan: Plan, seed: int) -> None:
        if plan.test_file is None:  # the refit would follow the test, and no model is kept
            plan = replace(plan, settings=replace(plan.settings, refit=0.0))
        path = None
        if self._folder is not None:
            path = self._folder / f"{name_work(plan, self._data_hashes, seed, self._minutes)}.run"
        earlier_run = _load_run(path)
        if earlier_run is not None:
            self._keep(name, earlier_run, remark=" (from an earlier run)")
            return

        options = collect_options(fit, {"seed": seed, "minutes": self._minutes, "quiet": self._quiet})
        try:
            _, run = train_and_examine(plan, options, time.monotonic())
        except Exception as error:
            self.failures[name] = str(error) if isinstance(error, NextlikeError) else f"{type(error).__name__}: {error}"
            self._say(f"{name}, seed {seed}: failed")
            return
        self._keep(name, run)
        if path is not None:
            try:
                run.save(path)
            except NextlikeError as error:
                note([f"{name} will have to be trained again next time. {error}"])

    def _keep(self, name: str, run: Run, remark: str = "") -> None:
        self.runs.setdefault(name, []).append(run)
        metrics = run.result.metrics
        results = [f"{metric} {metrics[metric]:.4f}" for metric in self._printed_metrics if metric in metrics]
        results.append(f"{run.costs['seconds']:.1f} s")
        self._say(f"{name}, seed {run.training['seed']}: {', '.join(results)}{remark}")

    def _say(self, text: str) -> None:
        if not self._quiet:
            say(text)


def _load_run(path: Path | None) -> Run | None:
    """Return the saved run, or None if its file is absent or damaged."""
    if path is None:
        return None
    try:
        return Run.load(path)
    except NextlikeError:
        return None


def _make_runs_folder(output: FilePath) -> Path:
    folder = Path(f"{make_local_path(output)}.runs")
    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise NextlikeError(f"Cannot make the folder {folder}: {error.strerror}. Choose another --output.") from error
    return folder
