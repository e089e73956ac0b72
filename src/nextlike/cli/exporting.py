"""The command that exports a model. It imports the heavy modules only when it runs."""

from typing import Annotated, Any

from nextlike.api.recommender import Recommender, load
from nextlike.cli.options import ModelFile, option, with_options_of


@with_options_of(Recommender.export)
def export(
    model: ModelFile,
    output: Annotated[str, option("-o", "--output", metavar="FOLDER", help="A new folder, or an earlier export.")],
    **options: Any,
) -> None:
    """Write the model as an ONNX graph, with its items and vectors as Parquet."""
    from nextlike.sources.console import say

    load(model).export(output, **options)
    say(f"Exported to {output}. Its example.py shows how to ask it.")
