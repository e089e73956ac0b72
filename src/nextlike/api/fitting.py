"""The second step of `fit`: train to a plan. `options` are those of `nextlike.fit`."""

import math
import time
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from nextlike.api.callbacks import Callback, check_callbacks
from nextlike.api.fit_callbacks import Checkpointing, ShowProgress
from nextlike.api.interruption import Checkpoint, Interruption, run_checksum
from nextlike.api.isolation import isolate
from nextlike.api.learning import Outcome, TrainingRun
from nextlike.api.plan import Plan
from nextlike.api.recommender import Recommender
from nextlike.api.store_updates import record_features
from nextlike.api.summary import Evaluation
from nextlike.options import Options
from nextlike.sources.console import note, progress_bar
from nextlike.training.process_group import SINGLE_PROCESS, ProcessGroup


@isolate
def train(
    plan: Plan,
    options: Options,
    began: float,
    own_callbacks: Sequence[Callback] = (),
    processes: ProcessGroup = SINGLE_PROCESS,
) -> Recommender:
    """Train the planned model, and save it if there is an output, which the caller has locked.

    `began` is the monotonic time from which the option `minutes` counts.
    """
    started = time.monotonic()
    deadline = began + 60 * (options["minutes"] or math.inf)
    interruption = Interruption()
    with interruption.deferred():  # until the model is saved
        checkpoint = _open_checkpoint(plan, options, processes)
        checkpointing = Checkpointing(checkpoint, interruption, resume=options["resume"])
        user_callbacks = check_callbacks(options["callbacks"]) if processes.is_leader else []
        progress = nullcontext(lambda *_: None) if options["quiet"] else progress_bar(deadline)
        with progress as show_progress:
            callbacks = [ShowProgress(show_progress), checkpointing, *own_callbacks, *user_callbacks]
            outcome = TrainingRun(
                plan,
                seed=options["seed"],
                deadline=deadline,
                callbacks=callbacks,
                interrupted=lambda: interruption.requested,
                processes=processes,
            ).run()

        interrupted = processes.reduce_max(interruption.requested)  # the signal may have reached only one machine
        evaluation = _make_evaluation(plan, outcome, began=began, started=started)
        if interrupted:
            evaluation["interrupted"] = True
            note([f"interrupted: keeping the best model so far, that of epoch {outcome.curve.best_epoch}"])
        elif outcome.curve.cut_short and not options["quiet"]:
            epochs = len(outcome.curve.losses)
            note([f"--minutes ended training in epoch {epochs} of at most {plan.settings.epochs}"])
        if outcome.effort != plan.effort and not options["quiet"]:
            lost = [saving for saving in outcome.effort.describe() if saving not in plan.effort.describe()]
            note([f"--minutes ran short, so {'; '.join(lost) or 'the blend learned from fewer events'}"])
        record = _make_record(
            plan,
            outcome,
            seed=options["seed"],
            process_count=processes.size,
            seconds_to_start=checkpointing.ready_at - began,
        )
        record = record_features(record, options["item_features"], read_at=time.time() - (time.monotonic() - began))
        histories = plan.problem.policy.select_stored(plan.problem.histories)
        fitted = Recommender(plan.preprocessor, histories, outcome.ranker, evaluation, record)

        if options["output"] is not None:
            fitted.save(options["output"])
        if checkpoint and not interrupted:
            checkpoint.path.unlink(missing_ok=True)
        for callback in callbacks:
            callback.on_end(evaluation)
        return fitted


def _open_checkpoint(plan: Plan, options: Options, processes: ProcessGroup) -> Checkpoint | None:
    """The checkpoint beside the output, if there is one. It also checks that all processes have the same run."""
    output = options["output"]
    if output is None and processes.size == 1:
        return None
    checksum = run_checksum(plan, options["seed"])
    processes.require_same(checksum, "data or options")
    return None if output is None else Checkpoint(output, [checksum, processes.size], plan.budget)


def _make_evaluation(plan: Plan, outcome: Outcome, *, began: float, started: float) -> Evaluation:
    now = time.monotonic()
    seconds = {"fit": round(now - started, 2), "total": round(now - began, 2)}
    evaluation = Evaluation(model=plan.model, data=plan.data, seconds=seconds, split=plan.split)
    if outcome.test:
        evaluation.update(test=outcome.test, baselines=outcome.baselines)
    if outcome.questions:
        evaluation["questions"] = outcome.questions
    return evaluation


def _make_record(
    plan: Plan, outcome: Outcome, *, seed: int, process_count: int, seconds_to_start: float
) -> dict[str, Any]:
    """What `inspect` shows of the fit."""
    curve = outcome.curve
    training = {
        "seed": seed,
        "processes": process_count,
        "seconds_to_start": round(seconds_to_start, 2),
        "cut_short": curve.cut_short,
        "best_epoch": curve.best_epoch,
        "losses": curve.losses,
        "validation": curve.validation,
        "targets_per_second": round(process_count * curve.targets / curve.seconds) if curve.seconds else 0,
    }
    record: dict[str, Any] = {"guesses": repr(plan).splitlines(), "training": training}
    if outcome.importance:
        columns = plan.preprocessor.schema.encoders["context"].names
        by_column = zip(columns, outcome.importance, strict=True)
        record["importance"] = dict(sorted(by_column, key=lambda pair: -pair[1]))
    return record
