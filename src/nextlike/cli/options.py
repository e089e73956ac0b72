"""Arguments and options that several commands share."""

from typing import Annotated, Any

import typer


def option(*names: str, metavar: str | None = None, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


ModelFile = Annotated[str, typer.Argument(metavar="MODEL", help="A file that fit wrote.")]
Output = Annotated[str | None, option("-o", "--output", metavar="F", help="Write a .csv, .parquet or .jsonl file.")]
AsJson = Annotated[bool, option("--json", help="Print one JSON object.")]
Count = Annotated[int, typer.Option("-k", metavar="N", help="Items in a list.")]
History = Annotated[str | None, option(metavar="ID,ID,...", help="A visitor's items, oldest first.")]
