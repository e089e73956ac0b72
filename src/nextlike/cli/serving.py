"""The command that serves a model over HTTP. It imports the server only when it runs."""

from typing import Annotated

import typer

from nextlike.cli.options import ModelFile
from nextlike.runtime.extras import require


def serve(
    model: ModelFile,
    host: Annotated[str, typer.Option(metavar="H", help="Any but a loopback address needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="P", min=0, max=65535, help="0 takes any free port.")] = 8000,
    token: Annotated[
        str | None, typer.Option(metavar="SECRET", envvar="NEXTLIKE_TOKEN", help="What clients must send as Bearer.")
    ] = None,
    rules: Annotated[str | None, typer.Option(metavar="F", help="A TOML file of rules for every list.")] = None,
) -> None:
    """Answer over HTTP, and pick up the model file whenever it is replaced."""
    require("serve", "fastapi", "httptools", "prometheus_client", "pydantic", "uvicorn")
    from nextlike.server import process

    process.serve(model, host, port, token, rules)
