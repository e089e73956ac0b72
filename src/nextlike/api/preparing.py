"""The first step of `fit`: read the data and make a plan. A dry run ends here, so PyTorch is not imported."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import fields, replace
from typing import TYPE_CHECKING

from nextlike.api.budget import choose_budget
from nextlike.api.callbacks import check_callbacks
from nextlike.api.plan import Plan, make_plan
from nextlike.api.split_files import read_split_files
from nextlike.errors import NextlikeError
from nextlike.evaluation.cutoffs import parse_cutoffs
from nextlike.ingest.dataset import Dataset, read_dataset
from nextlike.ingest.forgotten import ForgottenUsers
from nextlike.ingest.options import ReadOptions
from nextlike.options import Options
from nextlike.runtime.threads import LIMITED_POOLS
from nextlike.sources.console import say
from nextlike.sources.reading import Source
from nextlike.sources.writing import check_model_writable
from nextlike.specs.registry import get_model_spec
from nextlike.storage.checkpoint_path import name_checkpoint
from nextlike.storage.forgotten import read_forgotten

if TYPE_CHECKING:
    from nextlike.training.process_group import ProcessGroup


def reading_options(options: Options) -> ReadOptions:
    """Pick out the options that say how to read the data."""
    return ReadOptions(**{field.name: options[field.name] for field in fields(ReadOptions)})


def read_for(
    models: Collection[str], data: Source, options: Options, forgotten: ForgottenUsers | None = None
) -> Dataset:
    """Read the data as these models need it. With none named, it is read for the default models."""
    tabular = bool(models) and not any(get_model_spec(name).reads_history for name in models)
    return read_dataset(
        data,
        reading_options(options),
        options["item_features"],
        options["user_features"],
        tabular=tabular,
        forgotten=forgotten,
    )


def prepare(data: Source, options: Options, processes: ProcessGroup | None = None) -> Plan:
    """Read the data, and decide the split, the model and its settings. `options` are those of `nextlike.fit`."""
    if options["text_model"] is None:
        with LIMITED_POOLS:
            return _prepare(data, options, processes)

    from nextlike.api.isolation import use_own_state  # a text model runs on PyTorch

    with use_own_state():
        return _prepare(data, options, processes)


def _prepare(data: Source, options: Options, processes: ProcessGroup | None) -> Plan:
    check_callbacks(options["callbacks"])
    output = options["output"]
    if output is not None:
        check_model_writable(output)
        check_model_writable(name_checkpoint(output))
    elif options["resume"]:
        raise NextlikeError("resume needs output: the checkpoint is kept beside the model file.")
    model = options["model"]
    forgotten = read_forgotten(output)
    settings = options["settings"] or {}
    budget = choose_budget(options["minutes"], settings.get("device"), output, resume=options["resume"])
    if processes is not None:
        forgotten, budget = processes.broadcast((forgotten, budget))
    dataset = read_for([] if model is None else [model], data, options, forgotten)
    dataset, split_files = read_split_files(dataset, options["valid"], options["test"])
    plan = make_plan(
        dataset,
        model=model,
        settings=settings,
        split=split_files or options["split"],
        budget=budget,
        cutoffs=parse_cutoffs(options["k"]),
    )
    if options["rules"] is not None:
        from nextlike.api.business_rules import store_rules  # it checks them by building the ranking's own

        plan = replace(plan, preprocessor=store_rules(plan.preprocessor, options["rules"]))
    if not options["quiet"]:
        say(repr(plan))
    return plan
