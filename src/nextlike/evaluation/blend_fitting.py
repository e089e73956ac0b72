"""Fit the blend's weights on validation events."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from nextlike.data.fields import Array
from nextlike.evaluation.blend_sample import BlendSample, sample_pairs
from nextlike.evaluation.holdout import Holdout
from nextlike.models.base import Sizes
from nextlike.ranking.blend import Blend
from nextlike.ranking.ranker import Ranker
from nextlike.runtime.thread_pool import thread_pool

CATALOGUE_PRECISION = 5.0  # of the prior on the weights, where targets compete with the whole catalogue
HEAD_PRECISION = 1.0  # where they compete with the user's top items
HOPELESS = 0.01  # a target with a lower probability than this hardly counts
UNORDERED_HOPELESS = 0.1  # among the top items; with less, such a log's lists fall behind its counts alone
MOST_TARGETS = 10  # a user counts for at most this many events
# With no times or orders, an event held out at random has the rest of its order in the history, and a future one does
# not. That makes new items look easier to foresee than they are, so a user's own items get this much more log odds.
UNTIMED_REPEAT_BONUS = 2.0


def fit_blend(ranker: Ranker, holdout: Holdout, *, new_only: bool = False) -> Blend:
    """The blend of the ranker's signals that best ranks the held-out items, scaled to give their log probabilities."""
    assert ranker.signals is not None
    blend = Blend(ranker.signals, new_only=new_only)
    ranker = replace(ranker, blend=blend)
    sizes = replace(ranker.model.sizes, repeats=ranker.repeats)
    if not len(holdout.listed):
        return blend
    targets = _Targets(sample_pairs(ranker, holdout))
    _fit_ranking(blend, targets, sizes)
    blend.requires_grad_(False)
    blend.scale(_fit_scale(blend, targets))
    if not sizes.ordered and sizes.repeats and holdout.before.events.opens.all():
        blend.repeat_linear.bias.add_(UNTIMED_REPEAT_BONUS)
    return blend


class _Targets:
    """The held-out pairs of a sample, with their weights in the loss."""

    def __init__(self, sample: BlendSample) -> None:
        self.sample, self.inputs = sample, sample.to_inputs()
        self.index = sample.target_weight.nonzero().squeeze(1)
        self.user = torch.searchsorted(sample.sizes.cumsum(0), self.index, right=True)
        weight = sample.target_weight[self.index]
        user_totals = torch.zeros(len(sample.sizes)).index_add_(0, self.user, weight)
        capped_totals = user_totals.clamp(max=MOST_TARGETS)
        self.weight = weight * (capped_totals / user_totals.clamp(min=1))[self.user]
        self.total_weight = capped_totals.sum() + 1

    def log_probability(self, scores: Tensor, log_weight: Tensor) -> Tensor:
        """Each target's log softmax among its user's pairs, which count as often as `log_weight` says."""
        totals = _SegmentLogSumExp.apply(scores + log_weight, self.sample.sizes.numpy())
        return scores.index_select(0, self.index) - totals.index_select(0, self.user)


def _fit_ranking(blend: Blend, targets: _Targets, sizes: Sizes) -> None:
    sample = targets.sample
    # Counts tell more among the top items than over the catalogue. A user's own items need all of it.
    if sizes.repeats:
        log_weight, target_weight = sample.log_weight, targets.weight
        hopeless, precision = HOPELESS, CATALOGUE_PRECISION
    else:
        log_weight, target_weight = ~sample.in_head * -1e4, targets.weight * sample.in_head[targets.index]
        hopeless, precision = HOPELESS if sizes.ordered else UNORDERED_HOPELESS, HEAD_PRECISION

    # The linear weights come first in the vector of all parameters.
    prior_mean = parameters_to_vector(blend.parameters()).detach()
    relative_precision = torch.ones_like(prior_mean)
    relative_precision[: len(blend.priors)] = torch.tensor([prior.precision for prior in blend.priors.values()])
    lowest = np.full(len(prior_mean), -np.inf)
    if not sizes.ordered and sizes.repeats:
        # A negative weight only offsets the co-occurrence, and would give a visitor, who has none, the rarest items.
        lowest[list(blend.priors).index("trend.popularity")] = 0

    def compute_loss() -> Tensor:
        log_probability = targets.log_probability(blend(targets.inputs), log_weight)
        # Plain likelihood would spend the weights on targets that no list of ten will reach.
        gain = target_weight @ softplus(log_probability - math.log(hopeless))
        penalty = relative_precision @ (parameters_to_vector(blend.parameters()) - prior_mean).square()
        return (precision * penalty - gain) / targets.total_weight

    _minimise(compute_loss, list(blend.parameters()), steps=60, lowest=lowest)


def _fit_scale(blend: Blend, targets: _Targets) -> float:
    """The factor on the scores under which the targets are likeliest."""
    scores = blend(targets.inputs)
    log_scale = torch.zeros((), requires_grad=True)

    def compute_loss() -> Tensor:
        likelihood = targets.weight @ targets.log_probability(scores * log_scale.exp(), targets.sample.log_weight)
        return (CATALOGUE_PRECISION * log_scale**2 - likelihood) / targets.total_weight

    _minimise(compute_loss, [log_scale], steps=10)
    return log_scale.exp().item()


def _minimise(
    compute_loss: Callable[[], Tensor], parameters: list[Tensor], *, steps: int, lowest: Array | float = -np.inf
) -> None:
    """L-BFGS-B, which leaves the parameters at the best point."""
    from scipy.optimize import Bounds, minimize  # slow to import, and most commands fit nothing

    def move_to(point: Array) -> None:
        vector_to_parameters(torch.tensor(point, dtype=torch.float32), parameters)

    def compute_loss_and_gradient(point: Array) -> tuple[float, Array]:
        move_to(point)
        loss = compute_loss()
        gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
        return loss.item(), parameters_to_vector(gradients).double().numpy()

    start = parameters_to_vector(parameters).detach().double().numpy()
    options = {"maxiter": steps, "ftol": 1e-6}
    # The pool lowers PyTorch's thread count. SciPy's own threads spin between steps, and would stall the others.
    with thread_pool():
        result = minimize(
            compute_loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=Bounds(lowest), options=options
        )
    move_to(result.x)


class _SegmentLogSumExp(torch.autograd.Function):
    """The logsumexp of each run of scores, given the runs' sizes, none 0. Scattering takes several times as long."""

    @staticmethod
    def forward(context: Any, scores: Tensor, sizes: Array) -> Tensor:
        values = scores.detach().numpy()
        starts = np.cumsum(sizes) - sizes
        peak = np.maximum.reduceat(values, starts)
        powers = np.exp(values - peak.repeat(sizes))
        total = np.add.reduceat(powers, starts)
        context.kept = powers, total, sizes
        return torch.from_numpy(peak + np.log(total))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        powers, total, sizes = context.kept
        return torch.from_numpy((gradient.numpy() / total).repeat(sizes) * powers), None
