"""The commands that train. Each imports the heavy modules only when it runs."""

import itertools
import os
import time
from typing import Annotated, Any

from nextlike.cli.data import Data, as_source, stem_of
from nextlike.cli.options import AsJson, option, with_options_of
from nextlike.experiments import fitting
from nextlike.runtime import launch


@with_options_of(fitting.fit)
def fit(
    data: Data,
    output: Annotated[str | None, option("-o", "--output", metavar="MODEL", help="Default: DATA.nextlike.")] = None,
    *,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Train a model, and print its held-out metrics beside simple baselines."""
    began = time.monotonic()
    needs_output = options["resume"] or not options["dry_run"]
    if output is None and needs_output and not launch.is_follower():
        output = _find_free_name(data, options["resume"])
    result: Any = fitting.fit(as_source(data), output=output, **options)
    if launch.is_follower():
        return

    from nextlike.cli.output import show_evaluation, show_json
    from nextlike.sources.console import say

    if options["dry_run"]:
        if as_json:
            guesses = repr(result).splitlines()
            show_json({"model": result.model, "data": result.data, "split": result.split, "guesses": guesses})
        return
    show_evaluation(result.evaluation, as_json)
    if not options["quiet"]:
        for line in result.evaluation.questions_text().splitlines():
            say(line)
        saved = " and ".join(filter(None, [output, options["report"]]))
        say(f"Saved {saved} in {time.monotonic() - began:.0f} s.")
    if "interrupted" in result.evaluation:
        raise KeyboardInterrupt


def _find_free_name(data: list[str], resume: bool) -> str:
    """A name in the current folder that replaces no earlier model, except the one being resumed."""
    from nextlike.storage.locking import is_locked

    def is_free(name: str) -> bool:
        if is_locked(name):  # by a fit that has yet to save
            return False
        return not os.path.lexists(name) or (resume and os.path.lexists(f"{name}.checkpoint"))

    stem = stem_of(data)
    numbered = (f"{stem}-{number}.nextlike" for number in itertools.count(2))
    return next(filter(is_free, itertools.chain([f"{stem}.nextlike"], numbered)))


def demo(
    output: Annotated[str | None, option("-o", "--output", metavar="MODEL", help="Keep the model here.")] = None,
    seed: Annotated[int, option(metavar="N", help="For the made-up log and for training.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Train on a made-up film log, and recommend for a visitor."""
    from nextlike.api.demo import demo_data
    from nextlike.cli.output import show, show_evaluation
    from nextlike.sources.console import say

    ratings, films = demo_data(seed=abs(seed))
    model = fitting.fit(ratings, item_features=films, seed=seed, output=output, settings={"epochs": 10})
    if launch.is_follower():
        return
    show_evaluation(model.evaluation, as_json)
    if not as_json:
        watched = films.iloc[[3, 21, 45]]
        say(f"\nFor a visitor who watched {', '.join(watched['title'])}:")
        show([model.recommend(history=watched["film_id"], k=5).drop(columns="user")])
