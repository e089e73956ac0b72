"""The learned ranker: a small network that moves probability among the blend's best items for a user."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from nextlike.data.fields import Array
from nextlike.signals import Signals
from nextlike.signals.describing import Describer, ItemTables, Profiles, look_up, repeat_for_candidates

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


class CandidateFeatures(nn.Module):
    """All that the ranker knows of the candidates.

    Args:
        retrieved_names: The features that the caller has at hand from retrieval. The network's logit is the first.
        signals: The model's.
        items: What the model knows of the items.
    """

    def __init__(self, retrieved_names: list[str], signals: Signals, items: ItemTables) -> None:
        super().__init__()
        describers: dict[str, Describer] = {"history": HistoryDescriber(items)}
        for name, signal in signals.items():
            describer = signal.describer(items)
            if describer is not None:
                describers[name] = describer
        self.describers = nn.ModuleList(describers.values())
        self.names = ["blend", "blend_best", *retrieved_names]
        self.names += [f"{owner}.{name}" for owner, describer in describers.items() for name in describer.names]

    def forward(self, profiles: Profiles, items: Tensor, log_probability: Tensor, retrieved: Tensor) -> Tensor:
        """[users, candidates, features]. The candidates are in the blend's order."""
        best = repeat_for_candidates(log_probability[:, :1], items)
        logits = retrieved[:, :, :1] - retrieved[:, :1, :1]  # only their differences mean anything
        blocks = [log_probability[:, :, None], best, logits, retrieved[:, :, 1:]]
        for describer in self.describers:
            blocks += describer.forward(profiles, items)
        return torch.cat(blocks, dim=2)


class HistoryDescriber(Describer):
    """The candidate's mean cosine with the user's items, how alike and how popular those are, and their number."""

    def __init__(self, items: ItemTables) -> None:
        super().__init__()
        self.names = [f"cosine_{profile}" for profile in items.profiles]
        self.names += [f"{name}_{profile}" for name in ("focus", "popularity") for profile in items.profiles]
        self.names.append("length")
        self.vectors = nn.Buffer(items.vectors)
        lengths = items.vectors.norm(dim=1).clamp(min=1e-12)
        self.scales = nn.Buffer((1 / lengths)[:, None])
        self.log_counts = nn.Buffer((items.counts + 0.5).log()[:, None])

    def forward(self, profiles: Profiles, items: Tensor) -> list[Tensor]:
        directions = look_up(self.vectors, profiles.item) * look_up(self.scales, profiles.item)
        means = profiles.average(directions)
        cosines = look_up(self.vectors, items) @ means.transpose(1, 2) * look_up(self.scales, items)
        popularity = profiles.average(look_up(self.log_counts, profiles.item))[:, :, 0]
        of_user = torch.cat([means.square().sum(2), popularity, profiles.length.float().log1p()[:, None]], dim=1)
        return [cosines, repeat_for_candidates(of_user, items)]


class LearnedRanker(nn.Module):
    """The weights, arranged for a model's features. One that they do not name has no effect."""

    def __init__(self, weights: RankerWeights, names: list[str]) -> None:
        super().__init__()
        unknown = np.zeros(HIDDEN.start + len(weights.bias), np.float32)
        inputs = torch.from_numpy(np.array([weights.inputs.get(name, unknown) for name in names], np.float32))
        self.low, self.high = nn.Buffer(inputs[:, LOW].clone()), nn.Buffer(inputs[:, HIGH].clone())
        self.linear, self.hidden = nn.Buffer(inputs[:, LINEAR].clone()), nn.Buffer(inputs[:, HIDDEN].T.clone())
        self.bias = nn.Buffer(torch.tensor(weights.bias) - self.hidden @ inputs[:, MEAN])
        self.output = nn.Buffer(torch.tensor(weights.output))

    def forward(self, features: Tensor, log_probability: Tensor) -> Tensor:
        """[users, candidates]: what to add to the scores. Each user's candidates keep their total probability."""
        features = torch.minimum(torch.maximum(features, self.low), self.high)
        change = nn.functional.linear(features, self.hidden, self.bias).relu_() @ self.output + features @ self.linear
        return (log_probability + change).log_softmax(1) - log_probability


def normalise_candidates(scores: Tensor) -> Tensor:
    """The log softmax of [users, candidates], where an empty place is minus infinity."""
    return scores.clamp(min=-1e30).log_softmax(1).clamp(min=LOWEST_LOG_PROBABILITY)
