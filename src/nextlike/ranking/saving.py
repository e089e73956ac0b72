"""Signals and blend weights as a model file's arrays. All are saved by name, so a new signal breaks no file.

signals.SIGNAL.*             what the signal's `to_arrays` gives
blend.weight.FEATURE         the feature's linear weight
blend.repeat_linear.FEATURE  its weight in the repeat network's linear part
blend.repeat_hidden.FEATURE  its weights in the repeat network's hidden layer
blend.repeat_bias, blend.repeat_hidden_bias, blend.repeat_output
blend.ranker.input.FEATURE   the learned ranker's range, mean, linear weight and hidden weights of the feature
blend.ranker.bias, blend.ranker.output
blend.new_items.*            the same of the blend for lists of new items, if there is one
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from nextlike.data.fields import Array
from nextlike.ranking.blend import NETWORK, Blend
from nextlike.ranking.learned import RankerWeights
from nextlike.signals import SIGNALS, Signals

NEW_ITEMS = "new_items."


def pack_signals(signals: Signals) -> dict[str, Array]:
    """The arrays that a file holds under "signals"."""
    return {f"{name}.{key}": array for name, signal in signals.items() for key, array in signal.to_arrays().items()}


def pack_blend(blend: Blend) -> dict[str, Array]:
    """The arrays that a file holds under "blend"."""
    arrays = {key: weights.numpy() for key, weights in _name_weights(blend).items()}
    if blend.ranker is not None:
        arrays |= {f"ranker.{key}": array for key, array in blend.ranker.to_arrays().items()}
    if blend.for_new_items is not None:
        arrays |= {NEW_ITEMS + key: array for key, array in pack_blend(blend.for_new_items).items()}
    return arrays


def unpack_blend(blend_arrays: Mapping[str, Array], signal_arrays: Mapping[str, Array]) -> tuple[Signals, Blend]:
    """The file's own signals, and their blend. A feature that its signal has gained since has weight 0.

    Raises:
        ValueError: With the name of what is unknown, missing or malformed.
    """
    features = _select(blend_arrays, "repeat_linear.").keys()  # every feature is an input of the repeat network
    names = {key.partition(".")[0] for key in (*features, *signal_arrays)} - {NETWORK}
    signals = _unpack_signals(names, signal_arrays)
    usual_arrays = {key: array for key, array in blend_arrays.items() if not key.startswith(NEW_ITEMS)}
    blend = _load_weights(Blend(signals), usual_arrays)
    new_item_arrays = _select(blend_arrays, NEW_ITEMS)
    if new_item_arrays:
        blend = blend.with_new_items(_load_weights(Blend(signals, new_only=True), new_item_arrays))
    return signals, blend


def _load_weights(blend: Blend, blend_arrays: Mapping[str, Array]) -> Blend:
    blend.requires_grad_(False).eval()
    features = _select(blend_arrays, "repeat_linear.").keys()
    weights = _name_weights(blend)
    ranker_arrays = _select(blend_arrays, "ranker.")
    if ranker_arrays:
        blend.ranker = RankerWeights.from_arrays(ranker_arrays)
    unknown = blend_arrays.keys() - weights.keys() - {f"ranker.{key}" for key in ranker_arrays}
    if unknown:
        raise ValueError(f"blend.{min(unknown)} is unknown")
    for key, tensor in weights.items():
        _, _, feature = key.partition(".")
        if feature and feature not in features:
            tensor.zero_()
        elif key in blend_arrays and blend_arrays[key].shape == tensor.shape:
            tensor.copy_(torch.tensor(blend_arrays[key]))
        else:
            raise ValueError(f"blend.{key} is missing or of the wrong shape")
    return blend


def _unpack_signals(names: set[str], arrays: Mapping[str, Array]) -> Signals:
    kinds = [kind for kind in SIGNALS if kind.name in names]
    unknown = names - {kind.name for kind in kinds}
    if unknown:
        raise ValueError(f"the signal {min(unknown)} is unknown")
    signals = {}
    for kind in kinds:
        try:
            signals[kind.name] = kind.from_arrays(_select(arrays, f"{kind.name}."))
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"signals.{kind.name} is incomplete") from error
    return signals


def _name_weights(blend: Blend) -> dict[str, Tensor]:
    """Views of all the blend's parameters, under their names in a file, less "blend"."""
    views = {
        "repeat_bias": blend.repeat_linear.bias.detach(),
        "repeat_hidden_bias": blend.repeat_hidden.bias.detach(),
        "repeat_output": blend.repeat_output.weight.detach(),
    }
    for index, name in enumerate(blend.priors):
        views[f"weight.{name}"] = blend.weights.detach()[index]
    for index, name in enumerate(blend.repeat_inputs):
        views[f"repeat_linear.{name}"] = blend.repeat_linear.weight.detach()[0, index]
        views[f"repeat_hidden.{name}"] = blend.repeat_hidden.weight.detach()[:, index]
    return views


def _select(arrays: Mapping[str, Array], prefix: str) -> dict[str, Array]:
    return {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}
