"""Train the learned ranker on held-out events, and keep as much of it as cross-validation supports."""

import math
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from nextlike.data.fields import Array
from nextlike.evaluation.blend_fitting import MOST_TARGETS
from nextlike.evaluation.blend_sample import weigh_targets
from nextlike.evaluation.holdout import Holdout
from nextlike.layers.descent import minimise_by_batches
from nextlike.ranking.learned import RankerWeights
from nextlike.ranking.network import EncodedUsers
from nextlike.ranking.ranker import Ranker
from nextlike.runtime.random_streams import get_run_generator
from nextlike.runtime.thread_pool import thread_pool

FEWEST_CASES = 150  # with a target among their candidates; with fewer, the blend stands alone
FOLDS = 4  # a small network for each, which never sees that fold's users. Their mean is the ranker.
HIDDEN_UNITS = 16
BATCH = 64  # cases
EPOCHS = 8
FEWEST_STEPS, MOST_STEPS = 80, 500
RATE = 1e-2
WEIGHT_DECAY = 0.1
CLIPPED_SHARE = 0.001  # of each feature's values, at either end
SCALES = (0.25, 0.5, 0.75, 1.0)
LEAST_EVIDENCE = 1.5  # standard errors of the gain on the folds left out
SAMPLED_ROWS = 50_000


class RankerSample(NamedTuple):
    """The cases that have a target among their candidates."""

    features: Tensor  # [cases, candidates, features]
    log_probability: Tensor  # [cases, candidates], by the blend
    targets: Tensor  # [cases, candidates]: each one's weight, or 0
    fold: Tensor  # [cases]

    @classmethod
    def concatenate(cls, samples: list[Self]) -> Self:
        return cls._make(torch.cat(column) for column in zip(*samples, strict=True))


def sample_candidates(ranker: Ranker, cases: Holdout) -> RankerSample:
    """The blend's candidates for each case. Targets that it did not retrieve are left out, as they are in serving."""
    targets = weigh_targets(cases, ordered=ranker.model.sizes.ordered)
    source_users = cases.listed_users if cases.source_users is None else cases.source_users[cases.listed_users]

    _ = ranker.second_stage  # or each thread would make its own

    def sample_chunk(users: Array, encoded: EncodedUsers) -> RankerSample:
        candidates = ranker.make_shortlist(encoded)[1]
        weights = targets[users[:, None], candidates.items].toarray()
        totals = weights.sum(1, keepdims=True)
        weights *= np.minimum(totals, MOST_TARGETS) / np.maximum(totals, 1e-9)
        columns = candidates.features, candidates.log_probability, weights, source_users[users] % FOLDS
        has_target = totals[:, 0] > 0.1
        return RankerSample._make(torch.from_numpy(column[has_target]) for column in columns)

    return RankerSample.concatenate(ranker.map_encoded(sample_chunk, cases.listed, scored=True))


def fit_ranker(sample: RankerSample, names: list[str]) -> RankerWeights | None:
    """The ranker for features of these names, or None if it does not clearly beat the blend."""
    if len(sample.fold) < FEWEST_CASES:
        return None
    rows = sample.features.flatten(0, 1)
    rows = rows[torch.randint(len(rows), (SAMPLED_ROWS,), generator=get_run_generator())]
    low, high = torch.from_numpy(np.quantile(rows, [CLIPPED_SHARE, 1 - CLIPPED_SHARE], axis=0)).float()
    rows = rows.clamp(low, high)
    mean, deviation = rows.mean(0), rows.std(0)
    scale = torch.where(deviation > 1e-5, 1 / deviation, 0)
    sample = sample._replace(features=sample.features.clamp(low, high).sub_(mean).mul_(scale))

    networks = _Networks.start(len(names))
    with thread_pool():  # it lowers PyTorch's thread count, so that the result does not depend on the machine's
        _train(networks, sample)
        share = _choose_share(networks, sample) / FOLDS
    if not share:
        return None
    linear = networks.linear.sum(1) * scale * share
    inputs = torch.column_stack([low, high, mean, linear, networks.hidden * scale[:, None]]).numpy()
    output = networks.output.flatten() * share
    return RankerWeights(dict(zip(names, inputs, strict=True)), networks.bias.numpy(), output.numpy())


class _Networks(NamedTuple):
    """The folds' networks side by side."""

    hidden: Tensor  # [features, FOLDS * HIDDEN_UNITS]
    bias: Tensor
    output: Tensor  # [FOLDS, HIDDEN_UNITS]
    linear: Tensor  # [features, FOLDS]

    @classmethod
    def start(cls, features: int) -> Self:
        """They start at zero, and so as the blend."""
        random = torch.rand(features + 1, FOLDS * HIDDEN_UNITS, generator=get_run_generator())
        random = (2 * random - 1) / features**0.5
        return cls(random[1:], random[0], torch.zeros(FOLDS, HIDDEN_UNITS), torch.zeros(features, FOLDS))

    def __call__(self, features: Tensor) -> Tensor:
        """[cases, FOLDS, candidates]: each network's change to the scores."""
        rows = features.flatten(0, 1)
        hidden = torch.addmm(self.bias, rows, self.hidden).relu_()
        change = torch.addmm(rows @ self.linear, hidden, torch.block_diag(*self.output).T)
        return change.unflatten(0, features.shape[:2]).transpose(1, 2)


def _train(networks: _Networks, sample: RankerSample) -> None:
    """Minimise the cross-entropy of a softmax over each case's candidates."""
    cases = len(sample.fold)
    steps = int(np.clip(EPOCHS * cases // BATCH, FEWEST_STEPS, MOST_STEPS))
    epochs = math.ceil(steps * BATCH / cases)
    order = torch.cat([torch.randperm(cases, generator=get_run_generator()) for _ in range(epochs)])
    trains_on = sample.fold[:, None] != torch.arange(FOLDS)

    def compute_loss(batch: Tensor) -> Tensor:
        scores = sample.log_probability[batch, None] + networks(sample.features.index_select(0, batch))
        likelihood = (scores.log_softmax(2) * sample.targets[batch, None]).sum(2)
        return -(likelihood * trains_on[batch]).mean()

    minimise_by_batches(compute_loss, networks, order.split(BATCH)[:steps], rate=RATE, weight_decay=WEIGHT_DECAY)


def _choose_share(networks: _Networks, sample: RankerSample) -> float:
    """The factor on the networks' changes under which the targets that they never saw are likeliest; or 0."""
    changes = torch.cat([networks(features) for features in sample.features.split(BATCH)])
    change = changes[torch.arange(len(changes)), sample.fold]
    gains = {}
    for share in SCALES:
        log_ratio = (sample.log_probability + share * change).log_softmax(1) - sample.log_probability
        gains[share] = (log_ratio * sample.targets).sum(1)
    best = max(gains, key=lambda share: float(gains[share].mean()))
    standard_error = gains[best].std() / len(change) ** 0.5
    return best if gains[best].mean() > LEAST_EVIDENCE * standard_error else 0.0
