"""A fitted model's parts as a JSON description and flat arrays, and back."""

from dataclasses import asdict, fields
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import nn

from nextlike.data.cohort import Cohort
from nextlike.data.events import Events
from nextlike.data.fields import Fields, Layout
from nextlike.data.statistics import Statistics
from nextlike.io.packing import Arrays, nested, unnested
from nextlike.models import model_named
from nextlike.models.base import Sizes
from nextlike.ranking.blend import Blend
from nextlike.ranking.memory import Memory
from nextlike.ranking.ranker import Ranker


def pack_ranker(ranker: Ranker) -> tuple[dict[str, Any], Arrays]:
    model, memory = ranker.model, ranker.memory
    description = {"settings": asdict(model.settings), "sizes": asdict(model.sizes), "calibration": ranker.calibration}
    arrays = nested("network", _weights(model))
    arrays |= nested("statistics", {part.name: getattr(ranker.statistics, part.name) for part in fields(Statistics)})
    if memory is not None and ranker.blend is not None:
        graph = {name: getattr(memory.neighbours, name) for name in ("data", "indices", "indptr")}
        arrays |= nested("memory", graph | {"item_signals": memory.item_signals, "loyalty": memory.loyalty})
        arrays |= nested("blend", _weights(ranker.blend))
    return description, arrays


def without_users(arrays: Arrays) -> Arrays:
    """A packed ranker less what it learned of each user. A model keeps that in its `users`, where row 0 is unknown."""
    kept = dict(arrays)
    for name in [name for name in arrays if name.startswith("network.users.")]:
        kept[name] = np.concatenate([arrays[name][:1], np.zeros_like(arrays[name][1:])])
    kept["statistics.user_counts"] = np.array([0, arrays["statistics.user_counts"].max()])  # activity's scale
    return kept


def unpack_ranker(name: str, description: dict[str, Any], arrays: Arrays) -> Ranker:
    kind = model_named(name)
    sizes = Sizes(**{key: _layout(value) for key, value in description["sizes"].items()})
    memory = blend = None
    with torch.random.fork_rng(devices=[]):  # building draws random weights; the caller's stream stays as it was
        model = kind(kind.Settings(**description["settings"]), sizes)
        _load(model, unnested("network", arrays))
        if counts := unnested("memory", arrays):
            graph = (counts["data"], counts["indices"], counts["indptr"])
            neighbours = sparse.csr_array(graph, shape=(sizes.items, sizes.items))
            neighbours.check_format()
            memory, blend = Memory(neighbours, counts["item_signals"], counts["loyalty"], sizes.ordered), Blend()
            _load(blend, unnested("blend", arrays))
    slope, intercept = description["calibration"]
    return Ranker(model, Statistics(**unnested("statistics", arrays)), memory, blend, (slope, intercept))


def pack_cohort(cohort: Cohort) -> Arrays:
    arrays: Arrays = {}
    for name, column in (cohort.events.columns() | {"fields": cohort.fields, "codes": cohort.codes}).items():
        if isinstance(column, Fields):
            arrays |= nested(name, {"tokens": column.tokens, "weights": column.weights})
        else:
            arrays[name] = np.asarray(column)
    return arrays


def unpack_cohort(arrays: Arrays, sizes: Sizes) -> Cohort:
    def features(name: str, layout: Layout) -> Fields:
        return Fields(**unnested(name, arrays), layout=layout)

    columns: dict[str, Any] = {name: array for name, array in arrays.items() if "." not in name}
    codes = columns.pop("codes")
    columns |= {"context": features("context", sizes.context), "details": features("details", sizes.details)}
    return Cohort(Events(len(codes), **columns), features("fields", sizes.user_fields), codes)


def _layout(value: Any) -> Any:
    return Layout(tuple(value["slots"]), value["tokens"]) if isinstance(value, dict) else value


def _weights(module: nn.Module) -> Arrays:
    return {name: tensor.cpu().numpy() for name, tensor in module.state_dict().items()}


def _load(module: nn.Module, arrays: Arrays) -> None:
    module.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
    module.eval()
