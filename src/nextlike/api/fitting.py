"""The steps of `fit`: read the data and make a plan, then train to it. `options` are those of `nextlike.fit`."""

import math
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext, suppress
from typing import Any

from nextlike.api.callbacks import Callback, check_callbacks
from nextlike.api.fit_callbacks import Checkpointing, ShowProgress
from nextlike.api.forgetting import read_forgotten
from nextlike.api.interruption import Checkpoint, Interruption, name_checkpoint, run_checksum
from nextlike.api.isolation import isolate
from nextlike.api.learning import TrainingRun
from nextlike.api.plan import Plan, make_plan
from nextlike.api.recommender import Recommender
from nextlike.api.split_files import check_split_options, read_split_files
from nextlike.api.summary import Evaluation
from nextlike.errors import NextlikeError
from nextlike.evaluation.cutoffs import parse_cutoffs
from nextlike.ingest.dataset import Dataset, read_dataset
from nextlike.ingest.forgotten import ForgottenUsers
from nextlike.ingest.options import ReadOptions
from nextlike.models import get_model_class
from nextlike.options import FilePath, Options
from nextlike.settings import check_seed
from nextlike.sources.console import note, progress_bar, say
from nextlike.sources.paths import expanded
from nextlike.sources.reading import Source, list_source_files
from nextlike.sources.writing import check_model_writable, check_writable
from nextlike.training.process_group import SINGLE_PROCESS, ProcessGroup


def reading_options(options: Mapping[str, Any]) -> ReadOptions:
    return ReadOptions(**{name: options[name] for name in ReadOptions.__dataclass_fields__ if name in options})


def read_for(
    models: Collection[str], data: Source, options: Options, forgotten: ForgottenUsers | None = None
) -> Dataset:
    """The data as these models need it. With none named, it is read for the default ones."""
    tabular = bool(models) and not any(get_model_class(name).reads_history for name in models)
    sides = options.get("item_features"), options.get("user_features")
    return read_dataset(data, reading_options(options), *sides, tabular=tabular, forgotten=forgotten)


@isolate
def prepare(data: Source, options: Options, processes: ProcessGroup = SINGLE_PROCESS) -> Plan:
    check_callbacks(options.get("callbacks"))
    output = options.get("output")
    check_options(data, options, options.get("minutes"), output)
    if output is not None:
        check_model_writable(output)
        check_model_writable(name_checkpoint(output))
    elif options.get("resume"):
        raise NextlikeError("resume needs output: the checkpoint is kept beside the model file.")
    name = options.get("model")
    forgotten = processes.broadcast(read_forgotten(output))
    dataset = read_for([] if name is None else [name], data, options, forgotten)
    dataset, files = read_split_files(dataset, options.get("valid"), options.get("test"))
    plan = make_plan(
        dataset,
        model=name,
        settings=options.get("settings") or {},
        split=files or options.get("split"),
        minutes=options.get("minutes"),
        cutoffs=parse_cutoffs(options.get("k")),
    )
    if not options.get("quiet"):
        say(repr(plan))
    return plan


@isolate
def train(
    plan: Plan,
    options: Options,
    began: float,
    own_callbacks: Sequence[Callback] = (),
    processes: ProcessGroup = SINGLE_PROCESS,
) -> Recommender:
    """`began` is the monotonic time from which `minutes` counts. The caller reserves the output before it reads."""
    interruption = Interruption()
    with interruption.deferred():  # until the model is saved
        return _train(plan, options, began, own_callbacks, processes, interruption)


def _train(
    plan: Plan,
    options: Options,
    began: float,
    own_callbacks: Sequence[Callback],
    processes: ProcessGroup,
    interruption: Interruption,
) -> Recommender:
    deadline = began + 60 * (options.get("minutes") or math.inf)
    seed, started = options.get("seed", 0), time.monotonic()
    output = options.get("output")
    run = 0 if output is None and processes.size == 1 else run_checksum(plan, seed)
    processes.require_same(run, "data or options")
    checkpoint = None if output is None else Checkpoint(output, [run, processes.size])

    checkpointing = Checkpointing(checkpoint, interruption, resume=bool(options.get("resume")))
    user_callbacks = check_callbacks(options.get("callbacks")) if processes.is_leader else []
    progress = nullcontext(lambda *_: None) if options.get("quiet") else progress_bar(deadline)
    with progress as on_progress:
        callbacks = [ShowProgress(on_progress), checkpointing, *own_callbacks, *user_callbacks]
        outcome = TrainingRun(
            plan,
            seed=seed,
            deadline=deadline,
            callbacks=callbacks,
            interrupted=lambda: interruption.requested,
            processes=processes,
        ).run()
    interrupted = processes.reduce_max(interruption.requested)  # the signal may have reached only one machine
    now, curve = time.monotonic(), outcome.curve
    seconds = {"fit": round(now - started, 2), "total": round(now - began, 2)}
    evaluation = Evaluation(model=plan.model, data=plan.data, seconds=seconds, split=plan.split)
    if outcome.test:
        evaluation.update(test=outcome.test, baselines=outcome.baselines)
    if interrupted:
        evaluation["interrupted"] = True
        note([f"interrupted: keeping the best model so far, that of epoch {curve.best_epoch}"])
    elif curve.cut_short and not options.get("quiet"):
        note([f"--minutes ended training in epoch {len(curve.losses)} of at most {plan.settings.epochs}"])
    training = {
        "seed": seed,
        "processes": processes.size,
        "seconds_to_start": round(checkpointing.ready_at - began, 2),
        "cut_short": curve.cut_short,
        "best_epoch": curve.best_epoch,
        "losses": curve.losses,
        "validation": curve.validation,
        "targets_per_second": round(processes.size * curve.targets / curve.seconds) if curve.seconds else 0,
    }
    record: dict[str, Any] = {"guesses": repr(plan).splitlines(), "training": training}
    if outcome.importance:
        rises = zip(plan.preprocessor.schema.encoders["context"].names, outcome.importance, strict=True)
        record["importance"] = dict(sorted(rises, key=lambda pair: -pair[1]))
    histories = plan.problem.histories
    if plan.preprocessor.is_table:
        histories = histories.where(slice(0))
    fitted = Recommender(plan.preprocessor, histories, outcome.ranker, evaluation, record)
    if output is not None:
        fitted.save(output)
    if checkpoint and not interrupted:
        checkpoint.path.unlink(missing_ok=True)
    for callback in callbacks:
        callback.on_end(evaluation)
    return fitted


def check_options(data: Source, options: Options, minutes: float | None, *outputs: FilePath | None) -> None:
    if minutes is not None and not minutes > 0:
        raise NextlikeError(f"--minutes must be above 0, not {minutes}.")
    check_seed(options.get("seed", 0))
    parse_cutoffs(options.get("k"))
    check_split_options(options.get("split"), options.get("valid"), options.get("test"))
    other_inputs = [options.get(name) for name in ("item_features", "user_features", "valid", "test")]
    named = [output for output in outputs if output is not None]
    for output in named:
        check_writable(output)
        refuse_overwriting(output, data, *other_inputs)
    if len({expanded(output).resolve() for output in named}) < len(named):
        raise NextlikeError(f"{named[-1]} is named for two outputs. Give each a name of its own.")


def refuse_overwriting(output: FilePath, *inputs: object) -> None:
    for file in (file for source in inputs for file in list_source_files(source)):
        with suppress(OSError):  # what cannot be found cannot be destroyed
            if expanded(output).samefile(file):
                raise NextlikeError(f"{output} is also an input, and writing would destroy it. Choose another name.")
