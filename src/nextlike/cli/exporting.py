"""The command that exports a model. It imports the library only when it runs."""

from typing import Annotated

import nextlike
from nextlike.cli.options import ModelFile, option


def export(
    model: ModelFile,
    output: Annotated[str, option("-o", "--output", metavar="FOLDER", help="A new folder, or an earlier export.")],
    no_users: Annotated[bool, option("--no-users", help="Leave out users' ids, vectors and features.")] = False,
) -> None:
    """Write the model as an ONNX graph, with its items and vectors as Parquet."""
    from nextlike.sources.console import say

    nextlike.load(model).export(output, users=not no_users)
    say(f"Exported to {output}. Its example.py shows how to ask it.")
