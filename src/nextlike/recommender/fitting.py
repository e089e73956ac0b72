"""`fit`: from a file or a frame to a fitted model."""

import math
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from typing import Any, Literal, TypedDict, Unpack, overload

from nextlike.errors import NextlikeError
from nextlike.io.dataset import read_dataset
from nextlike.io.model_file import expanded
from nextlike.io.options import ReadOptions
from nextlike.io.reading import Source
from nextlike.io.writing import check_writable
from nextlike.models import model_named
from nextlike.recommender.console import progress_bar, say
from nextlike.recommender.fitted import Recommender
from nextlike.recommender.learning import Learner
from nextlike.recommender.plan import Plan, planned
from nextlike.recommender.summary import Evaluation


class FitOptions(TypedDict, total=False):
    """The keywords of `fit`. Each is the command line's option of the same name."""

    output: str | os.PathLike[str] | None
    model: str | None
    settings: Mapping[str, object] | None
    minutes: float | None
    seed: int
    split: str | None
    item_features: Source | None
    user_features: Source | None
    quiet: bool
    user_col: str | None
    item_col: str | None
    time_col: str | Sequence[str] | None
    label_col: str | None
    basket_col: str | None
    strength_col: str | None
    ignore: str | Sequence[str]
    like: str | Sequence[str] | None
    context: str | Sequence[str]
    unrated: str | float | None
    file_order: bool
    time_format: str | None
    encoding: str | None
    text_model: str | None


@overload
def fit(data: Source, *, dry_run: Literal[False] = False, **options: Unpack[FitOptions]) -> Recommender: ...
@overload
def fit(data: Source, *, dry_run: Literal[True], **options: Unpack[FitOptions]) -> Plan: ...
def fit(data: Source, *, dry_run: bool = False, **options: Unpack[FitOptions]) -> Recommender | Plan:
    """Train a model on a log of events, or on a table with a yes/no column.

    `data` and the feature tables are paths, or pandas, Polars or Arrow frames. The keywords are those of
    `FitOptions`. What was guessed and how the model did go to standard error unless `quiet`. With `dry_run`,
    the guesses are returned and nothing is trained.
    """
    began = time.monotonic()
    plan = prepare(data, options)
    if dry_run:
        return plan
    fitted = train(plan, options, began)
    if not options.get("quiet"):
        say(repr(fitted.evaluation))
    return fitted


def prepare(data: Source, options: FitOptions) -> Plan:
    _check(data, options)
    given: Mapping[str, Any] = options
    reading = ReadOptions(**{name: given[name] for name in ReadOptions.__dataclass_fields__ if name in given})
    name = options.get("model")
    tabular = name is not None and not model_named(name).reads_history
    dataset = read_dataset(data, reading, options.get("item_features"), options.get("user_features"), tabular=tabular)
    plan = planned(dataset, name, options.get("settings") or {}, options.get("split"))
    if not options.get("quiet"):
        say(repr(plan))
    return plan


def train(plan: Plan, options: FitOptions, began: float) -> Recommender:
    """`began` is the monotonic time from which `minutes` counts."""
    deadline = began + 60 * (options.get("minutes") or math.inf)
    seed, started = options.get("seed", 0), time.monotonic()
    with nullcontext(lambda *_: None) if options.get("quiet") else progress_bar(deadline) as on_progress:
        learner = Learner(plan.problem, plan.part, model_named(plan.model), plan.settings, seed, deadline, on_progress)
        outcome = learner.learn()
    now, curve = time.monotonic(), outcome.curve
    seconds = {"fit": round(now - started, 2), "total": round(now - began, 2)}
    evaluation = Evaluation(model=plan.model, data=plan.data, seconds=seconds, split=plan.split)
    if outcome.test:
        evaluation.update(test=outcome.test, baselines=outcome.baselines)
    training = {
        "seed": seed,
        "best_epoch": curve.best_epoch,
        "losses": curve.losses,
        "validation": curve.validation,
        "targets_per_second": round(curve.targets / curve.seconds) if curve.seconds else 0,
    }
    record: dict[str, Any] = {"guesses": repr(plan).splitlines(), "training": training}
    if outcome.importance:
        rises = zip(plan.codec.schema.encoders["context"].names, outcome.importance, strict=True)
        record["importance"] = dict(sorted(rises, key=lambda pair: -pair[1]))
    cohort = plan.problem.cohort
    if plan.codec.is_table:
        cohort = cohort.where(slice(0))
    fitted = Recommender(plan.codec, cohort, outcome.ranker, evaluation, record)
    if (output := options.get("output")) is not None:
        fitted.save(output)
    return fitted


def _check(data: Source, options: FitOptions) -> None:
    if unknown := sorted(options.keys() - FitOptions.__annotations__.keys()):
        raise TypeError(f"fit() has no keyword {unknown[0]!r}. It takes: {', '.join(FitOptions.__annotations__)}.")
    if (minutes := options.get("minutes")) is not None and not minutes > 0:
        raise NextlikeError(f"--minutes must be above 0, not {minutes}.")
    if not 0 <= options.get("seed", 0) < 2**63:
        raise NextlikeError("--seed must be a whole number from 0 to 2**63 - 1.")
    if (output := options.get("output")) is not None:
        check_writable(output)
        refuse_overwriting(output, data, options.get("item_features"), options.get("user_features"))


def refuse_overwriting(output: str | os.PathLike[str], *inputs: object) -> None:
    for source in (each for each in inputs if isinstance(each, str | os.PathLike)):
        with suppress(OSError):  # what cannot be found cannot be destroyed
            if expanded(output).samefile(expanded(source)):
                raise NextlikeError(f"{output} is also an input, and writing would destroy it. Choose another name.")
