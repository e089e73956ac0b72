"""The commands that change a model file. Each imports the library only when it runs."""

from typing import Annotated

import typer

import nextlike
from nextlike.cli.options import AsJson, ModelFile, option

NewModelFile = Annotated[str | None, option("-o", "--output", metavar="MODEL", help="Default: replace MODEL.")]


def update(
    model: ModelFile,
    data: Annotated[str | None, typer.Argument(metavar="[DATA]", help="Later events, or more rows of a table.")] = None,
    output: NewModelFile = None,
    no_train: Annotated[bool, option("--no-train", help="Only add and count. The next update learns.")] = False,
    item_features: Annotated[str | None, option(metavar="F", help="Rows for new or changed items.")] = None,
    user_features: Annotated[str | None, option(metavar="F", help="Rows for new or changed users.")] = None,
    seed: Annotated[int, option(metavar="N", help="The same seed gives the same model.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Score new events, then add them to a model and learn from them."""
    from nextlike.api.fitting import refuse_overwriting
    from nextlike.api.updating import in_words
    from nextlike.cli.output import show_evaluation, show_json
    from nextlike.sources.console import say

    if output is not None:
        refuse_overwriting(output, data, item_features, user_features)
    with nextlike.editing(model, output) as fitted:
        report = fitted.update(data, item_features, user_features, train=not no_train, seed=seed).last_update
    assert report is not None
    if "test" in report:
        show_evaluation(report, as_json)
    elif as_json:
        show_json(report)
    say(in_words(report))


def forget(
    model: ModelFile,
    user: Annotated[list[str] | None, option(metavar="ID", help="A user to remove. Repeat it for more.")] = None,
    more_users: Annotated[list[str] | None, typer.Argument(metavar="", hidden=True)] = None,
    users: Annotated[str | None, option(metavar="F", help="A file of users to remove.")] = None,
    output: NewModelFile = None,
) -> None:
    """Remove users' ids, events and features from a model."""
    from nextlike.api.fitting import refuse_overwriting

    if not user and (more_users or users is None):
        raise nextlike.NextlikeError("Say whom to forget, with --user ID or --users FILE.")
    if output is not None:
        refuse_overwriting(output, users)
    with nextlike.editing(model, output) as fitted:
        fitted.forget([*(user or []), *(more_users or [])], listed_in=users)
