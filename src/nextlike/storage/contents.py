"""Turn a fitted model into the description and arrays of its file, and back."""

import os
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from nextlike.data.events import UNKNOWN
from nextlike.data.fields import Array
from nextlike.data.histories import Histories
from nextlike.errors import NextlikeError
from nextlike.ingest.packing import Arrays
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.models.base import Model, is_user_tensor
from nextlike.models.ensemble import build_model
from nextlike.models.registry import get_model_class
from nextlike.ranking.carts import CartModel
from nextlike.ranking.index import are_valid_clusters
from nextlike.ranking.ranker import Ranker
from nextlike.ranking.saving import pack_blend, pack_signals, unpack_blend
from nextlike.runtime.random_streams import expect_saved_weights
from nextlike.specs.registry import UnknownModelError
from nextlike.storage.model_file import explain_misfit, write_model
from nextlike.storage.preprocessor_schema import PREPROCESSOR
from nextlike.storage.schema import HISTORIES, MODEL_FILE, FileContents, RankerOptions
from nextlike.storage.stored_types import SchemaError, pack
from nextlike.storage.unpacking import build_settings, read_contents


class FittedModel(NamedTuple):
    """All that a model file gives back."""

    preprocessor: Preprocessor
    histories: Histories
    ranker: Ranker
    evaluation: dict[str, Any]
    record: dict[str, Any]
    user_states: Array | None


def save_model(path: str | os.PathLike[str], fitted: FittedModel, *, with_users: bool = True) -> None:
    """Write a model file, whole or not at all.

    Args:
        path: Where to write.
        fitted: The model.
        with_users: False leaves out users' ids, events and features, and what the network learned of each.
    """
    contents = _collect_contents(fitted)
    description, arrays = pack(MODEL_FILE, contents if with_users else _remove_users(contents))
    write_model(path, description, arrays)


def load_model(path: str | os.PathLike[str]) -> FittedModel:
    """Read the model file at `path`, of this or an older format."""
    return build_fitted(read_contents(path), path)


def build_fitted(contents: FileContents, path: str | os.PathLike[str]) -> FittedModel:
    """Build the model of a file's `contents`. `path` names the file in messages."""
    try:
        ranker = _build_ranker(contents)
    except SchemaError as error:
        raise explain_misfit(path, str(error)) from error
    except UnknownModelError as error:
        name = contents.evaluation["model"]
        raise NextlikeError(
            f"{path} holds the model {name!r}, which is not available here. Install the package that provides it, "
            f"or in Python call nextlike.register_model({name!r}, ...) before loading."
        ) from error
    return FittedModel(
        preprocessor=contents.preprocessor,
        histories=contents.histories,
        ranker=ranker,
        evaluation=contents.evaluation,
        record=contents.record,
        user_states=contents.user_states,
    )


def copy_ranker(fitted: FittedModel, *, with_users: bool) -> Ranker:
    """Return the ranker that saving and loading would give: on the CPU, and with weights of its own."""
    contents = _collect_contents(fitted)
    return _build_ranker(contents if with_users else _remove_users(contents))


def pack_preprocessor(preprocessor: Preprocessor) -> tuple[dict[str, Any], Arrays]:
    """Return the preprocessor's description and arrays, to hash or compare it by."""
    return pack(PREPROCESSOR, preprocessor)


def pack_histories(histories: Histories) -> Arrays:
    """Return the histories' arrays, to hash or compare them by."""
    _, arrays = pack(HISTORIES, histories)
    return arrays


def _collect_contents(fitted: FittedModel) -> FileContents:
    ranker = fitted.ranker
    network = _get_weights(ranker.model)
    return FileContents(
        evaluation=fitted.evaluation,
        record=fitted.record,
        preprocessor=fitted.preprocessor,
        ranker=RankerOptions(asdict(ranker.model.settings), ranker.model.sizes, ranker.calibration),
        network=network,
        network_size=(ranker.model.count_parameters(), sum(array.size for array in network.values())),
        statistics=ranker.statistics,
        signals=pack_signals(ranker.signals) if ranker.signals else {},
        blend=pack_blend(ranker.blend) if ranker.blend else {},
        like_stack=ranker.like_stack,
        carts=ranker.carts.to_arrays() if ranker.carts else {},
        clusters=ranker.clusters,
        histories=fitted.histories,
        user_states=fitted.user_states,
    )


def _remove_users(contents: FileContents) -> FileContents:
    network = dict(contents.network)
    for name, tensor in contents.network.items():
        if is_user_tensor(name, tensor.shape, contents.ranker.sizes):
            network[name] = np.concatenate([tensor[:1], np.zeros_like(tensor[1:])])
    largest_count = contents.statistics.user_counts.max()  # the scale of user activity
    statistics = replace(contents.statistics, user_counts=np.array([0, largest_count]))
    if statistics.combinations is not None:
        statistics = replace(statistics, combinations=statistics.combinations.keep_users(np.array([UNKNOWN])))
    return replace(
        contents,
        preprocessor=contents.preprocessor.without_users(),
        network=network,
        statistics=statistics,
        histories=contents.histories.select(np.array([UNKNOWN])),
        user_states=None,
    )


def _build_ranker(contents: FileContents) -> Ranker:
    model = _build_network(contents)
    signals = blend = None
    try:
        if contents.blend:
            signals, blend = unpack_blend(contents.blend, contents.signals)
        carts = CartModel.from_arrays(contents.carts, model.sizes.items) if contents.carts else None
    except ValueError as error:
        raise SchemaError(str(error)) from error
    clusters, calibration = contents.clusters, contents.ranker.calibration
    if clusters is not None and not are_valid_clusters(clusters, model.sizes.items):
        raise SchemaError("the clusters are not of the model's items")
    return Ranker(model, contents.statistics, signals, blend, calibration, contents.like_stack, carts, clusters)


def _build_network(contents: FileContents) -> Model:
    name = contents.evaluation["model"]
    model_class = get_model_class(name)
    settings = build_settings(model_class.Settings, contents.ranker.settings)
    try:
        with expect_saved_weights():
            model = build_model(model_class, settings, contents.ranker.sizes)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise SchemaError(f"the model {name!r} cannot be built with its settings ({error})") from error
    _load_weights(model, contents.network, "network")
    return model


def _get_weights(module: nn.Module) -> Arrays:
    return {name: tensor.cpu().numpy() for name, tensor in module.state_dict().items()}


def _load_weights(module: nn.Module, arrays: Arrays, path: str) -> None:
    expected = module.state_dict()
    for name in sorted(expected.keys() | arrays.keys()):
        if name not in arrays:
            raise SchemaError(f"{path}.{name} is missing")
        if name not in expected:
            raise SchemaError(f"{path}.{name} is unknown")
        if arrays[name].shape != expected[name].shape:
            raise SchemaError(f"{path}.{name} has the shape {arrays[name].shape}, not {tuple(expected[name].shape)}")
    module.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
    module.eval()
