"""The learned ranker: a small network that moves probability among the blend's best items for a user."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from nextlike.data.array_or_tensor import Values, get_library, log_softmax, look_up, multiply_matrices, to_float
from nextlike.data.fields import Array
from nextlike.signals import Signals
from nextlike.signals.describing import Describer, ItemTables, Profiles, repeat_for_candidates

CANDIDATES = 100
LOWEST_LOG_PROBABILITY = -30.0  # stands for an empty place among the candidates
LOW, HIGH, MEAN, LINEAR, HIDDEN = 0, 1, 2, 3, slice(4, None)  # the parts of an input's array


@dataclass(frozen=True, eq=False)
class RankerWeights:
    """linear(x) + output(relu(hidden(x))), where x is the features, clipped to their range in training and centred."""

    inputs: Mapping[str, Array]  # by feature: its range, its mean, and its linear and hidden weights
    bias: Array  # [hidden units]
    output: Array  # [hidden units]

    def to_arrays(self) -> dict[str, Array]:
        inputs = {f"input.{name}": array for name, array in self.inputs.items()}
        return inputs | {"bias": self.bias, "output": self.output}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        """Raises ValueError if an array is missing or of the wrong shape."""
        inputs = {key.removeprefix("input."): array for key, array in arrays.items() if key.startswith("input.")}
        bias, output = arrays.get("bias", np.zeros(())), arrays.get("output", np.zeros(()))
        shapes = {array[HIDDEN].shape for array in inputs.values() if array.ndim}
        if shapes | {bias.shape} != {output.shape} or len(arrays) != len(inputs) + 2:
            raise ValueError("the learned ranker's weights are incomplete")
        return cls(inputs, bias, output)


class CandidateFeatures:
    """All that the ranker knows of the candidates.

    Args:
        retrieved_names: The features that the caller has at hand from retrieval. The network's logit is the first.
        signals: The model's.
        items: What the model knows of the items.
    """

    def __init__(self, retrieved_names: list[str], signals: Signals, items: ItemTables) -> None:
        describers: dict[str, Describer] = {"history": HistoryDescriber(items)}
        for name, signal in signals.items():
            describer = signal.describer(items)
            if describer is not None:
                describers[name] = describer
        self.describers = list(describers.values())
        self.names = ["blend", "blend_best", *retrieved_names]
        self.names += [f"{owner}.{name}" for owner, describer in describers.items() for name in describer.names]

    def compute(self, profiles: Profiles, items: Values, log_probability: Values, retrieved: Values) -> Values:
        """[users, candidates, features]. The candidates are in the blend's order."""
        best = repeat_for_candidates(log_probability[:, :1], items)
        logits = retrieved[:, :, :1] - retrieved[:, :1, :1]  # only their differences mean anything
        blocks = [log_probability[:, :, None], best, logits, retrieved[:, :, 1:]]
        for describer in self.describers:
            blocks += describer.describe(profiles, items)
        return get_library(items).concatenate(blocks, 2)


class HistoryDescriber(Describer):
    """The candidate's mean and largest cosine with the user's items, and their likeness, popularity and number."""

    def __init__(self, items: ItemTables) -> None:
        self.names = [f"cosine_{profile}" for profile in items.profiles]
        self.names += ["cosine_nearest"] if items.ordered else []  # a history with no order may be too long for it
        self.names += [f"{name}_{profile}" for name in ("focus", "popularity") for profile in items.profiles]
        self.names.append("length")
        self.ordered = items.ordered
        self.vectors = items.vectors
        lengths = np.sqrt(np.einsum("ij,ij->i", items.vectors, items.vectors))
        self.scales = 1 / np.maximum(lengths, 1e-12)[:, None]
        self.log_counts = np.log(items.counts + 0.5, dtype=np.float32)[:, None]

    def describe(self, profiles: Profiles, items: Values) -> list[Values]:
        library = get_library(items)
        directions = look_up(self.vectors, profiles.item) * look_up(self.scales, profiles.item)
        means = profiles.average(directions)
        candidates, scales = look_up(self.vectors, items), look_up(self.scales, items)
        cosines = [candidates @ means.swapaxes(1, 2) * scales]
        if self.ordered:
            cosines.append(profiles.find_nearest(candidates, directions)[:, :, None] * scales)
        focus = (means * means).sum(2)
        popularity = profiles.average(look_up(self.log_counts, profiles.item))[:, :, 0]
        length = library.log(to_float(profiles.length) + 1)[:, None]
        return [*cosines, repeat_for_candidates(library.concatenate([focus, popularity, length], 1), items)]


class LearnedRanker:
    """The weights, arranged for a model's features. One that they do not name has no effect."""

    def __init__(self, weights: RankerWeights, names: list[str]) -> None:
        unknown = np.zeros(HIDDEN.start + len(weights.bias), np.float32)
        inputs = np.array([weights.inputs.get(name, unknown) for name in names], np.float32)
        self.low, self.high = inputs[:, LOW].copy(), inputs[:, HIGH].copy()
        # relu(x + bias) is max(x, -bias) plus a constant, which a softmax ignores. The linear term is one more unit.
        self.hidden = np.column_stack([inputs[:, HIDDEN], inputs[:, LINEAR]])
        thresholds = inputs[:, MEAN] @ inputs[:, HIDDEN] - weights.bias
        self.thresholds = np.append(thresholds, -np.inf).astype(np.float32)
        self.output = np.append(weights.output, 1).astype(np.float32)

    def compute_changes(self, features: Values, log_probability: Values) -> Values:
        """[users, candidates]: what to add to the scores. Each user's candidates keep their total probability."""
        library = get_library(features)
        features = library.minimum(library.maximum(features, self.low), self.high)
        hidden = library.maximum(multiply_matrices(features, self.hidden), self.thresholds)
        change = hidden @ self.output
        return log_softmax(log_probability + change) - log_probability


def normalise_candidates(scores: Values) -> Values:
    """The log softmax of [users, candidates], where an empty place is minus infinity."""
    return log_softmax(scores.clip(min=-1e30)).clip(min=LOWEST_LOG_PROBABILITY)
