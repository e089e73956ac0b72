"""The command that lists the models and their settings."""

from typing import Annotated

import typer

from nextlike.cli.options import AsJson


def models(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Show this model's settings.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the models, or one model's settings."""
    from nextlike.api.reference import model_table, settings_table
    from nextlike.cli.output import show

    show([model_table() if name is None else settings_table(name)], as_json=as_json)
