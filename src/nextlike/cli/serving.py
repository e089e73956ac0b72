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
    store: Annotated[
        str | None, typer.Option(metavar="PATH|URL", help="Take events, and keep them in SQLite or PostgreSQL.")
    ] = None,
    keep_days: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=36_500, help="Delete older events from the store, once learned."),
    ] = None,
    write_token: Annotated[
        str | None,
        typer.Option(metavar="SECRET", envvar="NEXTLIKE_WRITE_TOKEN", help="What clients must send to write."),
    ] = None,
    workers: Annotated[int, typer.Option(metavar="N", min=1, max=256, help="Processes, which share the model.")] = 1,
) -> None:
    """Answer over HTTP, and pick up the model file whenever it is replaced."""
    require("serve", "fastapi", "httptools", "prometheus_client", "pydantic", "uvicorn")
    from nextlike.server import process
    from nextlike.server.access import Tokens

    process.serve(
        model, host, port, Tokens(token, write_token), rules=rules, store=store, keep_days=keep_days, workers=workers
    )
