"""A fitted model's parts as a JSON description and flat arrays, and back."""

from dataclasses import asdict, fields
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import nn

from nextlike.data.cooccurrence import ties
from nextlike.data.events import Events
from nextlike.data.fields import Fields, Layout
from nextlike.data.histories import Histories
from nextlike.data.statistics import Statistics
from nextlike.ingest.packing import Arrays, nested, unnested
from nextlike.models import model_named
from nextlike.models.base import Sizes, is_of_users
from nextlike.models.ensemble import build_model
from nextlike.ranking.blend import Blend
from nextlike.ranking.memory import Memory
from nextlike.ranking.ranker import Ranker

GRAPH_PARTS = ("data", "indices", "indptr")


def pack_ranker(ranker: Ranker) -> tuple[dict[str, Any], Arrays]:
    model, memory = ranker.model, ranker.memory
    description = {"settings": asdict(model.settings), "sizes": asdict(model.sizes), "calibration": ranker.calibration}
    arrays = nested("network", _weights(model))
    arrays |= nested("statistics", {part.name: getattr(ranker.statistics, part.name) for part in fields(Statistics)})
    if memory is not None and ranker.blend is not None:
        for tie, graph in enumerate(memory.neighbours):
            arrays |= nested(f"memory.{tie}", {name: getattr(graph, name) for name in GRAPH_PARTS})
        arrays |= nested("memory", {"item_signals": memory.item_signals, "loyalty": memory.loyalty})
        arrays |= nested("blend", _weights(ranker.blend))
    return description, arrays


def without_users(arrays: Arrays) -> Arrays:
    """A packed ranker less what it learned of each user."""
    kept = dict(arrays)
    for name in filter(is_of_users, arrays):
        kept[name] = np.concatenate([arrays[name][:1], np.zeros_like(arrays[name][1:])])
    kept["statistics.user_counts"] = np.array([0, arrays["statistics.user_counts"].max()])  # activity's scale
    return kept


def unpack_ranker(name: str, description: dict[str, Any], arrays: Arrays) -> Ranker:
    kind = model_named(name)
    sizes = Sizes(**{key: _layout(value) for key, value in description["sizes"].items()})
    memory = blend = None
    with torch.random.fork_rng(devices=[]):  # building draws random weights; the caller's stream stays as it was
        model = build_model(kind, kind.Settings(**description["settings"]), sizes)
        _load(model, unnested("network", arrays))
        if counts := unnested("memory", arrays):
            neighbours = [_graph(unnested(str(tie), counts), sizes) for tie in range(len(ties(ordered=sizes.ordered)))]
            memory, blend = Memory(neighbours, counts["item_signals"], counts["loyalty"], sizes.ordered), Blend()
            _load(blend, unnested("blend", arrays))
    slope, intercept = description["calibration"]
    return Ranker(model, Statistics(**unnested("statistics", arrays)), memory, blend, (slope, intercept))


def pack_histories(histories: Histories) -> Arrays:
    arrays: Arrays = {}
    for name, column in (histories.events.columns() | {"fields": histories.fields, "codes": histories.codes}).items():
        if isinstance(column, Fields):
            arrays |= nested(name, {"tokens": column.tokens, "weights": column.weights})
        else:
            arrays[name] = np.asarray(column)
    return arrays


def unpack_histories(arrays: Arrays, sizes: Sizes) -> Histories:
    def features(name: str, layout: Layout) -> Fields:
        return Fields(**unnested(name, arrays), layout=layout)

    columns: dict[str, Any] = {name: array for name, array in arrays.items() if "." not in name}
    codes = columns.pop("codes")
    columns |= {"context": features("context", sizes.context), "details": features("details", sizes.details)}
    return Histories(Events(len(codes), **columns), features("fields", sizes.user_fields), codes)


def _graph(parts: Arrays, sizes: Sizes) -> sparse.csr_array:
    graph = sparse.csr_array(tuple(parts[name] for name in GRAPH_PARTS), shape=(sizes.items, sizes.items))
    graph.check_format()
    return graph


def _layout(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return Layout(tuple(value["slots"]), value["tokens"], tuple((first, count) for first, count in value["scales"]))


def _weights(module: nn.Module) -> Arrays:
    return {name: tensor.cpu().numpy() for name, tensor in module.state_dict().items()}


def _load(module: nn.Module, arrays: Arrays) -> None:
    module.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
    module.eval()
