"""The commands that change a model file. Each imports the heavy modules only when it runs."""

from typing import Annotated, Any

import typer

import nextlike
from nextlike.api.recommender import Recommender
from nextlike.cli.data import LATER_DATA, as_source
from nextlike.cli.options import AsJson, ModelFile, MoreUsers, list_inputs, option, with_options_of

NewModelFile = Annotated[str | None, option("-o", "--output", metavar="MODEL", help="Default: replace MODEL.")]


@with_options_of(Recommender.update)
def update(
    model: ModelFile,
    data: Annotated[list[str] | None, typer.Argument(metavar="[DATA]...", help=LATER_DATA)] = None,
    output: NewModelFile = None,
    *,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Score new events, then add them to a model and learn from them."""
    from nextlike.api.option_checks import refuse_overwriting
    from nextlike.api.summary import describe_update
    from nextlike.cli.output import show_evaluation, show_json
    from nextlike.sources.console import say

    if output is not None:
        refuse_overwriting(output, data, *list_inputs(Recommender.update, options))
    with nextlike.editing(model, output) as fitted:
        report = fitted.update(as_source(data), **options).last_update
    assert report is not None
    if "test" in report:
        show_evaluation(report, as_json)
    elif as_json:
        show_json(report)
    say(describe_update(report))


@with_options_of(Recommender.forget)
def forget(model: ModelFile, more_users: MoreUsers = None, *, output: NewModelFile = None, **options: Any) -> None:
    """Remove users' ids, events and features from a model."""
    from nextlike.api.option_checks import refuse_overwriting

    has_list = options["listed_in"] is not None or options["store"] is not None
    if not options["users"] and (more_users or not has_list):
        raise nextlike.NextlikeError("Say whom to forget, with --user ID or --users FILE.")
    options["users"] = [*options["users"], *(more_users or [])]
    if output is not None:
        refuse_overwriting(output, *list_inputs(Recommender.forget, options))
    with nextlike.editing(model, output) as fitted:
        fitted.forget(**options)
