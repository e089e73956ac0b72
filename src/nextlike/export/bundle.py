"""Which files an export holds."""

import json
import os
from importlib.resources import files
from pathlib import Path

import numpy as np

from nextlike.data.events import UNKNOWN
from nextlike.data.histories import Histories
from nextlike.errors import NextlikeError
from nextlike.export import manifest, tables
from nextlike.export.folder import FORMAT_KEY, MANIFEST, replacing_folder
from nextlike.export.graphs import HistoryGraph, RowGraph
from nextlike.export.inputs import Input, inputs_of
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.models.base import NEXT
from nextlike.parsing.findings import listed
from nextlike.ranking.ranker import Ranker
from nextlike.runtime.extras import require
from nextlike.sources.console import note
from nextlike.storage import contents

FORMAT_VERSION = 1
UNTRACEABLE = ("din",)  # the size of its batch normalisation depends on the data
PERSONAL = {"user_vectors.parquet": "users' ids and vectors", "users.json": "users' ids, and model.onnx their weights"}


def export(
    name: str,
    preprocessor: Preprocessor,
    histories: Histories,
    ranker: Ranker,
    path: str | os.PathLike[str],
    users: bool,
) -> None:
    if name in UNTRACEABLE:
        raise NextlikeError(f"{name} cannot be exported to ONNX. Fit bst, dien or fatrec, or use nextlike serve.")
    require("export", "onnx", "onnxscript")
    fitted = contents.FittedModel(preprocessor, histories, ranker, {"model": name}, record={}, user_states=None)
    ranker = contents.copy_ranker(fitted, with_users=users)  # tracing swaps its weights
    if not users:
        preprocessor = preprocessor.without_users()
    inputs = inputs_of(preprocessor, ranker.model)
    notes = _unportable(preprocessor, inputs)
    with replacing_folder(path) as folder:
        outputs = _write_graph(preprocessor, histories, ranker, inputs, folder / "model.onnx")
        _write_lookups(preprocessor, inputs, folder)
        if preprocessor.has_items:
            tables.write_items(preprocessor, ranker, folder)
        if NEXT in ranker.model.learns and len(preprocessor.users) > 1:
            tables.write_user_vectors(preprocessor, histories, ranker, folder / "user_vectors.parquet")
        (folder / "example.py").write_bytes((files(__package__) / "example.py").read_bytes())
        written = sorted([MANIFEST, *(each.name for each in folder.iterdir())])
        about = {FORMAT_KEY: FORMAT_VERSION, "model": name, "files": written, "outputs": outputs}
        (folder / MANIFEST).write_text(
            json.dumps(about | manifest.described(preprocessor, ranker, inputs), indent=2) + "\n"
        )
    personal = (f"{file} holds {what}" for file, what in PERSONAL.items() if file in written)
    note([*notes, *(f"{each}: treat it as you treat the data, or export with --no-users" for each in personal)])


def _unportable(preprocessor: Preprocessor, inputs: dict[str, Input]) -> list[str]:
    """A note of the columns that only nextlike can encode. A table is refused, since it leaves no column blank."""
    kinds = [each for encoder in manifest.encoders_for(preprocessor, inputs).values() for each in encoder.kinds.items()]
    texts = [name for name, kind in kinds if kind not in manifest.PORTABLE_KINDS]
    if texts and preprocessor.is_table:
        raise NextlikeError(
            f"This model reads free text ({listed(texts)}), which only nextlike can encode. "
            f"Fit it with --ignore {texts[0]} to export it, or use nextlike serve."
        )
    if not inputs:
        raise NextlikeError("This model knows nothing but its users, so without them there is nothing to export.")
    return [f"only nextlike can encode free text, so the export leaves {listed(texts)} blank"] if texts else []


def _write_graph(
    preprocessor: Preprocessor, histories: Histories, ranker: Ranker, inputs: dict[str, Input], path: Path
) -> dict[str, str]:
    from nextlike.export.tracing import write_graph  # needs the extra

    if ranker.model.reads_history:
        graph: HistoryGraph | RowGraph = HistoryGraph(
            ranker, preprocessor.schema, histories.select(np.array([UNKNOWN]))
        )
    else:
        graph = RowGraph(ranker, histories.where(slice(0)).select(np.arange(len(preprocessor.users))))
    write_graph(graph, inputs, path)
    return graph.outputs


def _write_lookups(preprocessor: Preprocessor, inputs: dict[str, Input], folder: Path) -> None:
    """What turns a request into codes and tokens. An id's place in its list is its code."""
    lookups = {
        "items": [None, *preprocessor.items.texts.to_pylist()] if preprocessor.has_items else None,
        "users": [None, *preprocessor.users.texts.to_pylist()] if "users" in inputs else None,
        "features": {
            group: manifest.columns_of(each) for group, each in manifest.encoders_for(preprocessor, inputs).items()
        },
    }
    for name, lookup in lookups.items():
        if lookup:
            (folder / f"{name}.json").write_text(json.dumps(lookup))
