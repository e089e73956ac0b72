"""The commands that train. Each imports the library only when it runs."""

import itertools
import os
import time
from pathlib import Path
from typing import Annotated, Any

import typer

import nextlike
from nextlike.cli.options import AsJson, option

EXIT_SECONDS = 1.0  # of --minutes, kept for starting Python, saving and shutting down


def fit(
    data: Annotated[str, typer.Argument(metavar="DATA", help="A log of events, or a table with a yes/no column.")],
    output: Annotated[str | None, option("-o", "--output", metavar="MODEL", help="Default: DATA.nextlike.")] = None,
    model: Annotated[str | None, option(metavar="NAME", help="Default: fatrec for a log, arfm for a table.")] = None,
    settings: Annotated[list[str] | None, option("--set", metavar="KEY=VALUE", help="A model setting.")] = None,
    minutes: Annotated[float | None, option(metavar="M", help="Cap the whole fit at this time.")] = None,
    seed: Annotated[int, option(metavar="N", help="The same seed gives the same model.")] = 0,
    split: Annotated[str | None, option(metavar="SPEC", help="last:N, time:0.1, time:DATE or random:0.2.")] = None,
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
    dry_run: Annotated[bool, option("--dry-run", help="Print the guesses and stop.")] = False,
    quiet: Annotated[bool, option("--quiet", "-q", help="Print no guesses and no progress.")] = False,
    as_json: AsJson = False,
) -> None:
    """Train a model, and print its held-out figures beside simple baselines."""
    given = dict(locals())
    began = time.monotonic()
    from nextlike.cli.output import show_evaluation, show_json
    from nextlike.recommender.console import say
    from nextlike.recommender.fitting import FitOptions, prepare, train

    options: Any = {name: given[name] for name in FitOptions.__annotations__}
    options["settings"] = dict(map(_setting, settings or []))
    if output is None and not dry_run:
        options["output"] = _free_name(data)
    plan = prepare(data, options)
    if dry_run:
        if as_json:
            show_json({"model": plan.model, "data": plan.data, "split": plan.split, "guesses": repr(plan).splitlines()})
        return
    if minutes:
        options["minutes"] = max(minutes - EXIT_SECONDS / 60, 1e-9)
    show_evaluation(train(plan, options, began).evaluation, as_json)
    if not quiet:
        say(f"Saved {options['output']} in {time.monotonic() - began:.0f} s.")


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise nextlike.NextlikeError(f"--set takes KEY=VALUE, such as width=128, not {text!r}.")
    return name, value


def _free_name(data: str) -> str:
    """A name in the current folder that replaces no earlier model."""
    stem = Path(Path(data).name.removesuffix(".gz")).stem
    names = (f"{stem}{f'-{number}' if number > 1 else ''}.nextlike" for number in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))


def demo(
    output: Annotated[str | None, option("-o", "--output", metavar="MODEL", help="Keep the model here.")] = None,
    seed: Annotated[int, option(metavar="N", help="For the made-up log and for training.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Train on a made-up film log, and recommend for a visitor."""
    began = time.monotonic()
    from nextlike.cli.output import show, show_evaluation
    from nextlike.recommender.console import say
    from nextlike.recommender.demo import demo_data
    from nextlike.recommender.fitting import FitOptions, prepare, train

    ratings, films = demo_data(seed=abs(seed))
    options = FitOptions(item_features=films, seed=seed, output=output, settings={"epochs": 10})
    model = train(prepare(ratings, options), options, began)
    show_evaluation(model.evaluation, as_json)
    if not as_json:
        watched = films.iloc[[3, 21, 45]]
        say(f"\nFor a visitor who watched {', '.join(watched['title'])}:")
        show([model.recommend(history=watched["film_id"], k=5).drop(columns="user")])
