"""The command line: parse, call the library, print."""

import atexit
import gc
import io
import logging
import signal
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from nextlike.cli import asking, experiments, exporting, listing, serving, training, updating
from nextlike.errors import NextlikeError
from nextlike.runtime import launch
from nextlike.runtime.command_line import running_command
from nextlike.runtime.termination import unwinding_on_sigterm
from nextlike.urls import hide_passwords_in
from nextlike.version import __version__

DISTRIBUTED_COMMANDS = ("fit", "demo", "recommend")  # under torchrun, the first process runs the others alone
TRAINING_COMMANDS = ("fit", "demo", "update", "compare", "tune", "backtest")


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """A usage error quotes the word that is out of place, which may be a URL with a password."""
        try:
            return super().invoke(ctx)
        except Exception as error:
            if isinstance(vars(error).get("message"), str):  # Typer's releases differ in the class of these errors
                vars(error)["message"] = hide_passwords_in(vars(error)["message"])
            raise


app = typer.Typer(
    cls=_Commands, add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False
)
COMMANDS = (
    training.fit,
    asking.recommend,
    asking.predict,
    asking.evaluate,
    asking.similar,
    asking.explain,
    asking.audience,
    asking.inspect,
    updating.update,
    updating.forget,
    experiments.compare,
    experiments.tune,
    experiments.backtest,
    serving.serve,
    exporting.export,
    listing.models,
    training.demo,
)
for command in COMMANDS:
    app.command(short_help=command.__doc__)(command)  # without short_help, Click cuts the summary to one line


def _print_version(asked: bool) -> None:
    if asked:
        print(f"nextlike {__version__}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"]})
def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """From a log of who did what: what each user takes next, and how likely they are to like it."""
    if context.invoked_subcommand == "serve":  # uvicorn stops cleanly, and then dies of the signal, as systemd expects
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if context.invoked_subcommand in TRAINING_COMMANDS:
        from nextlike.runtime.allocator import reuse_freed_memory

        reuse_freed_memory()
    if launch.is_follower():
        if context.invoked_subcommand not in DISTRIBUTED_COMMANDS:
            raise typer.Exit
        logging.getLogger("nextlike").disabled = True


def main() -> None:
    gc.set_threshold(100_000)  # or the collector walks torch's modules again and again while they are imported
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows a pipe or a file gets a code page, such as cp1252
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with running_command(), unwinding_on_sigterm():
            app(prog_name="nextlike")
    except NextlikeError as error:
        from nextlike.sources.console import say

        say(f"error: {error}")
        sys.exit(2)
    finally:
        atexit.register(gc.freeze)  # or it walks them several more times as Python shuts down
