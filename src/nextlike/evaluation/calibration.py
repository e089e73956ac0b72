"""What is fitted on the validation events after training: the like calibration and the blend."""

import math
from collections.abc import Callable

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit
from torch import Tensor
from torch.nn.functional import softplus
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from nextlike.data.fields import Array
from nextlike.evaluation.holdout import Holdout
from nextlike.ranking import selection
from nextlike.ranking.blend import Blend, Signals
from nextlike.ranking.ranker import Ranker

CALIBRATION_PRIOR = 10.0  # pulls slope and intercept to 1 and 0, which matters only with few labels
BLEND_PRIOR = 5.0
RIVALS = 150  # items sampled for each user, to stand for the catalogue
LATER_BASKETS = 0.5  # the score is of the next basket, so each later one counts this much less
HOPELESS = 0.01  # a target with less chance than this hardly counts
MOST_TARGETS = 10  # a user counts for at most this many events


def like_calibration(logits: Array, liked: Array) -> tuple[float, float]:
    """Platt scaling, by damped Newton steps."""
    inputs = np.stack([logits, np.ones(len(logits))], axis=1)
    neutral = np.array([1.0, 0.0])
    fitted = neutral.copy()
    for _ in range(30):
        like = expit(inputs @ fitted)
        slope = inputs.T @ (liked - like) - CALIBRATION_PRIOR * (fitted - neutral)
        curvature = (inputs.T * like * (1 - like)) @ inputs + CALIBRATION_PRIOR * np.eye(2)
        fitted += np.clip(np.linalg.solve(curvature, slope), -0.3, 0.3)
    return max(float(fitted[0]), 0.01), float(fitted[1])


def fitted_blend(ranker: Ranker, holdout: Holdout) -> Blend:
    """The blend that best ranks the held-out items, scaled so that the score is their likeliest log probability."""
    blend = Blend()
    if not len(holdout.listed):
        return blend
    signals, user, log_weight, wanted = _sample(ranker, holdout, blend)
    targets = torch.bincount(user, wanted, len(holdout.listed)).float()  # of no pairs, it gives integers
    influence, target = targets.clamp(max=MOST_TARGETS), wanted.nonzero().squeeze(1)
    credit = (wanted * (influence / targets.clamp(min=1))[user])[target]
    start = [parameter.detach().clone() for parameter in blend.parameters()]

    def log_chance(scores: Tensor) -> Tensor:
        rivals = scores + log_weight
        peak = torch.full_like(targets, -1e30).scatter_reduce(0, user, rivals.detach(), "amax")
        total = torch.zeros_like(targets).index_add(0, user, (rivals - peak[user]).exp())
        return scores[target] - (peak + (total + 1e-30).log())[user[target]]

    def ranking_loss() -> Tensor:
        # Plain likelihood would spend the weights on targets that no list of ten will reach.
        gain = credit @ softplus(log_chance(blend(signals)) - math.log(HOPELESS))
        prior = sum((now - then).square().sum() for now, then in zip(blend.parameters(), start, strict=True))
        return (BLEND_PRIOR * prior - gain) / (influence.sum() + 1)

    _minimise(ranking_loss, list(blend.parameters()), 60)
    scores, log_scale = blend.requires_grad_(False)(signals), torch.zeros((), requires_grad=True)

    def scale_loss() -> Tensor:
        return (BLEND_PRIOR * log_scale**2 - credit @ log_chance(scores * log_scale.exp())) / (influence.sum() + 1)

    _minimise(scale_loss, [log_scale], 10)
    return blend.scaled(log_scale.exp().item())


def _minimise(loss: Callable[[], Tensor], parameters: list[Tensor], steps: int) -> None:
    def evaluated(point: Array) -> tuple[float, Array]:
        vector_to_parameters(torch.tensor(point, dtype=torch.float32), parameters)
        value = loss()
        gradients = torch.autograd.grad(value, parameters, materialize_grads=True)
        return value.item(), parameters_to_vector(gradients).double().numpy()

    start = parameters_to_vector(parameters).detach().double().numpy()
    evaluated(minimize(evaluated, start, jac=True, method="L-BFGS-B", options={"maxiter": steps, "ftol": 1e-6}).x)


@torch.no_grad()
def _sample(ranker: Ranker, holdout: Holdout, blend: Blend) -> tuple[Signals, Tensor, Tensor, Tensor]:
    """Every wanted and own item and a sample of the rest: their signals, user, log weight and weight as a target."""
    parts, count = [], 0
    nearness = holdout.nearness(LATER_BASKETS if ranker.model.sizes.ordered else 1)
    for users, cohort in selection.chunks(holdout.listed, holdout.items):
        signals = ranker.signals(ranker.read(cohort))
        scores = blend(signals).masked_fill_(torch.from_numpy(~ranker.recommendable), -torch.inf)
        scores = selection.mask_seen(scores, cohort.events, ranker.seen_policy())
        wanted = torch.from_numpy(nearness[users][:, : holdout.items].toarray()) * scores.isfinite()
        chance = scores.softmax(1).nan_to_num_().mul_(RIVALS).clamp_(max=1).masked_fill_(wanted > 0, 1).view(-1)
        chance[signals.own_pair] = scores.view(-1)[signals.own_pair].isfinite().float()
        kept = (torch.rand(len(chance)) < chance).nonzero().squeeze(1)
        row, item = kept // holdout.items, kept % holdout.items
        own = chance[signals.own_pair] > 0
        parts.append(
            (
                torch.stack([signal.expand_as(scores)[row, item] for signal in signals.general], dim=1),
                count + torch.searchsorted(kept, signals.own_pair[own]),
                signals.own[own],
                torch.from_numpy(users)[row],
                -chance[kept].log(),
                wanted[row, item],
            )
        )
        count += len(kept)
    general, own_pair, own, user, log_weight, wanted = (torch.cat(column) for column in zip(*parts, strict=True))
    return Signals(list(general.T.contiguous()), own_pair, own), user, log_weight, wanted
