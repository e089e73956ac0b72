"""The commands that train. Each imports the library only when it runs."""

import functools
import inspect
import itertools
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import nextlike
from nextlike.cli.options import AsJson, option
from nextlike.runtime import launch

EXIT_SECONDS = 1.0  # of --minutes, kept for starting Python, saving and shutting down

Data = Annotated[str, typer.Argument(metavar="DATA", help="A log of events, or a table with a yes/no column.")]
Model = Annotated[str | None, option(metavar="NAME", help="Default: fatrec for a log, arfm for a table.")]
Report = Annotated[str | None, option(metavar="F.html", help="Write a report that opens offline.")]
Shared = dict[str, Any]


def _shared_options(
    settings: Annotated[list[str] | None, option("--set", metavar="KEY=VALUE", help="A model setting.")] = None,
    seed: Annotated[int, option(metavar="N", help="The same seed gives the same model.")] = 0,
    split: Annotated[
        str | None, option(metavar="SPEC", help="last:N, time:0.1, time:DATE, midway:0.1 or random:0.2.")
    ] = None,
    user_col: Annotated[str | None, option(metavar="C", help="The user or session column.")] = None,
    item_col: Annotated[str | None, option(metavar="C", help="The item column.")] = None,
    time_col: Annotated[str | None, option(metavar="C", help="The time column, or several joined by +.")] = None,
    label_col: Annotated[str | None, option(metavar="C", help="The rating, event type or yes/no column.")] = None,
    basket_col: Annotated[str | None, option(metavar="C", help="The order column.")] = None,
    strength_col: Annotated[str | None, option(metavar="C", help="The quantity or play-count column.")] = None,
    ignore: Annotated[list[str] | None, option(metavar="C", help="A column to leave out.")] = None,
    like: Annotated[str | None, option(metavar="RULE", help="What counts as a like: 3.5+, purchase,cart.")] = None,
    context: Annotated[list[str] | None, option(metavar="C", help="A column known before the event.")] = None,
    unrated: Annotated[str | None, option(metavar="VALUE", help="The rating that means none was given.")] = None,
    file_order: Annotated[bool, option("--file-order", help="The order of the rows is real history.")] = False,
    time_format: Annotated[str | None, option(metavar="FORMAT", help="day-first, ms, %d.%m.%Y and so on.")] = None,
    encoding: Annotated[str | None, option(metavar="NAME", help="If not UTF-8, UTF-16 or Windows-1252.")] = None,
    item_features: Annotated[str | None, option(metavar="F", help="A table of items: titles, categories.")] = None,
    user_features: Annotated[str | None, option(metavar="F", help="A table of users.")] = None,
    text_model: Annotated[str | None, option(metavar="NAME", help="A sentence-transformers model for text.")] = None,
    quiet: Annotated[bool, option("--quiet", "-q", help="Print no guesses and no progress.")] = False,
) -> Shared:
    """The library's `SharedOptions`."""
    return dict(locals(), settings=dict(map(_setting, settings or [])))


def with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Typer sees the shared options in place of the command's last parameter, which gets their values."""
    *own, _ = inspect.signature(command).parameters.values()
    added = inspect.signature(_shared_options).parameters

    @functools.wraps(command)
    def run(**given: Any) -> None:
        shared = _shared_options(**{name: given.pop(name) for name in added})
        command(**given, shared=shared)

    vars(run)["__signature__"] = inspect.Signature([*own, *added.values()])
    return run


@with_shared_options
def fit(
    data: Data,
    output: Annotated[str | None, option("-o", "--output", metavar="MODEL", help="Default: DATA.nextlike.")] = None,
    model: Model = None,
    minutes: Annotated[
        float | None, option(metavar="M", help="The most time to take. More of it buys a larger model.")
    ] = None,
    report: Report = None,
    resume: Annotated[bool, option("--resume", help="Go on from the checkpoint of a fit that was stopped.")] = False,
    dry_run: Annotated[bool, option("--dry-run", help="Print the guesses and stop.")] = False,
    as_json: AsJson = False,
    *,
    shared: Shared,
) -> None:
    """Train a model, and print its held-out figures beside simple baselines."""
    began = time.monotonic()
    from nextlike.api.fitting import prepare
    from nextlike.cli.output import show_evaluation, show_json
    from nextlike.experiments.fitting import own_part, starting, train_with_report
    from nextlike.sources.console import say

    options: Any = shared | {"output": output, "model": model, "minutes": minutes, "resume": resume}
    if output is None and (resume or not dry_run) and not launch.is_follower():
        options["output"] = _free_name(data, resume)
    options, page = own_part(options, report)
    with starting(data, options, page, dry_run=dry_run) as (processes, waited):
        plan = prepare(data, options, processes)
        if dry_run:
            if as_json and processes.leads:
                guesses = repr(plan).splitlines()
                show_json({"model": plan.model, "data": plan.data, "split": plan.split, "guesses": guesses})
            return
        if minutes:
            options["minutes"] = max(minutes - EXIT_SECONDS / 60, 1e-9)
        evaluation = train_with_report(data, plan, options, began + waited, page, processes).evaluation
    if not processes.leads:
        return
    show_evaluation(evaluation, as_json)
    if not shared["quiet"]:
        say(f"Saved {' and '.join(filter(None, [options['output'], report]))} in {time.monotonic() - began:.0f} s.")
    if "interrupted" in evaluation:
        raise KeyboardInterrupt


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise nextlike.NextlikeError(f"--set takes KEY=VALUE, such as width=128, not {text!r}.")
    return name, value


def stem_of(data: str) -> str:
    return Path(Path(data).name.removesuffix(".gz")).stem


def _free_name(data: str, resume: bool) -> str:
    """A name in the current folder that replaces no earlier model, but for the one being resumed."""
    from nextlike.storage.locking import is_locked

    def is_free(name: str) -> bool:
        if is_locked(name):  # by a fit that has yet to save
            return False
        return not os.path.lexists(name) or (resume and os.path.lexists(f"{name}.checkpoint"))

    names = (f"{stem_of(data)}{f'-{number}' if number > 1 else ''}.nextlike" for number in itertools.count(1))
    return next(filter(is_free, names))


def demo(
    output: Annotated[str | None, option("-o", "--output", metavar="MODEL", help="Keep the model here.")] = None,
    seed: Annotated[int, option(metavar="N", help="For the made-up log and for training.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Train on a made-up film log, and recommend for a visitor."""
    from nextlike.api.demo import demo_data
    from nextlike.api.fitting import fit as fit_model
    from nextlike.cli.output import show, show_evaluation
    from nextlike.sources.console import say

    ratings, films = demo_data(seed=abs(seed))
    model = fit_model(ratings, item_features=films, seed=seed, output=output, settings={"epochs": 10})
    show_evaluation(model.evaluation, as_json)
    if not as_json:
        watched = films.iloc[[3, 21, 45]]
        say(f"\nFor a visitor who watched {', '.join(watched['title'])}:")
        show([model.recommend(history=watched["film_id"], k=5).drop(columns="user")])
