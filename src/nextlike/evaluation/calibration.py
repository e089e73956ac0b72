"""What is fitted on the validation events after training: the like calibration and the blend."""

import math
from collections.abc import Callable
from dataclasses import replace
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import expit, logit
from torch import Tensor
from torch.nn.functional import softplus
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from nextlike.data.fields import Array
from nextlike.evaluation.holdout import Holdout
from nextlike.ranking import selection
from nextlike.ranking.blend import ITEMS, VOTES, Blend, Signals
from nextlike.ranking.chunking import tiles
from nextlike.ranking.ranker import Ranker, Reading
from nextlike.runtime.random_streams import get_run_generator
from nextlike.runtime.thread_pool import thread_pool

CALIBRATION_PRIOR = 10.0  # pulls slope and intercept to 1 and 0, which matters only with few labels
BLEND_PRIOR = 5.0
HEAD = 200  # without repeats, the weights are fitted to order so many of each user's best items
HEAD_PRIOR = 1.0
VOTES_PRIOR = 0.1  # of the other weights' precision, since votes are small numbers
RIVALS = 150  # items sampled for each user, to stand for the catalogue
LATER_BASKETS = 0.5  # the score is of the next basket, so each later one counts this much less
HOPELESS = 0.01  # a target with less chance than this hardly counts
UNORDERED_HOPELESS = 0.1  # among the head; with less, such a log's lists fall behind its counts alone
MOST_TARGETS = 10  # a user counts for at most this many events
# With no times or orders, an event held out at random has the rest of its order in the history, and a future one does
# not. That makes new items look easier to foresee than they are, so a user's own items get this much more log odds.
UNTIMED_REPEAT_BONUS = 2.0


class Calibrating(Enum):
    """When the like is calibrated."""

    ONCE = auto()  # on the validation events
    THROUGH_REFIT = auto()  # the refit moves the rate of a rare outcome, so the intercept is then set again
    AFTER_REFIT = auto()  # on other events, since those that validate are no fair sample


class Sample(NamedTuple):
    """Every wanted, own and leading item and a sample of the rest, user by user."""

    signals: Signals
    sizes: Array  # how many each user has
    log_weight: Tensor  # of how many items each stands for
    wanted: Tensor  # its weight as a target
    leads: Tensor  # whether it is in the user's head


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


def find_shift(logits: Array, rate: float) -> float:
    """What to add to the logits so that their mean probability is `rate`."""
    from scipy.optimize import brentq  # slow to import, and most commands fit nothing

    logits, level = logits.astype(float), logit(rate)
    lowest, highest = level - logits.max() - 1, level - logits.min() + 1
    return float(brentq(lambda shift: expit(logits + shift).mean() - rate, lowest, highest))


def fit_blend(ranker: Ranker, holdout: Holdout) -> Blend:
    """The blend that best ranks the held-out items, scaled so that the score is their likeliest log probability."""
    blend = Blend()
    if not len(holdout.listed):
        return blend
    signals, sizes, log_weight, wanted, leads = _sample(replace(ranker, blend=blend), holdout)
    target = wanted.nonzero().squeeze(1)
    user = torch.from_numpy(np.searchsorted(np.cumsum(sizes), target.numpy(), "right"))
    targets = torch.zeros(len(sizes)).index_add_(0, user, wanted[target])
    influence = targets.clamp(max=MOST_TARGETS)
    credit = wanted[target] * (influence / targets.clamp(min=1))[user]
    start = parameters_to_vector(blend.parameters()).detach()
    stiffness = torch.ones_like(start)
    stiffness[VOTES] = VOTES_PRIOR  # the linear weights are the first parameter

    ordered = ranker.model.sizes.ordered
    # Counts tell more among the best items than over the catalogue. A user's own items need all of it.
    among, counts, hopeless, precision = (
        (log_weight, credit, HOPELESS, BLEND_PRIOR)
        if ranker.model.sizes.repeats
        else (~leads * -1e4, credit * leads[target], HOPELESS if ordered else UNORDERED_HOPELESS, HEAD_PRIOR)
    )

    def log_chance(scores: Tensor, rivals: Tensor = log_weight) -> Tensor:
        return scores.index_select(0, target) - _LogTotals.apply(scores + rivals, sizes).index_select(0, user)

    def ranking_loss() -> Tensor:
        # Plain likelihood would spend the weights on targets that no list of ten will reach.
        gain = counts @ softplus(log_chance(blend(signals), among) - math.log(hopeless))
        prior = stiffness @ (parameters_to_vector(blend.parameters()) - start).square()
        return (precision * prior - gain) / (influence.sum() + 1)

    lowest = np.full(len(start), -np.inf)
    if not ordered and ranker.model.sizes.repeats:
        # A negative weight only offsets the votes, and would give a visitor, who has none, the rarest items.
        lowest[ITEMS.start] = 0
    _minimise(ranking_loss, list(blend.parameters()), 60, lowest)
    scores, log_scale = blend.requires_grad_(False)(signals), torch.zeros((), requires_grad=True)

    def scale_loss() -> Tensor:
        return (BLEND_PRIOR * log_scale**2 - credit @ log_chance(scores * log_scale.exp())) / (influence.sum() + 1)

    _minimise(scale_loss, [log_scale], 10)
    blend = blend.scaled(log_scale.exp().item())
    if not ordered and ranker.model.sizes.repeats and holdout.before.events.opens.all():
        blend.own_linear.bias.add_(UNTIMED_REPEAT_BONUS)
    return blend


def _minimise(
    loss: Callable[[], Tensor], parameters: list[Tensor], steps: int, lowest: Array | float = -np.inf
) -> None:
    from scipy.optimize import Bounds, minimize  # slow to import, and most commands fit nothing

    def evaluated(point: Array) -> tuple[float, Array]:
        vector_to_parameters(torch.tensor(point, dtype=torch.float32), parameters)
        value = loss()
        gradients = torch.autograd.grad(value, parameters, materialize_grads=True)
        return value.item(), parameters_to_vector(gradients).double().numpy()

    start = parameters_to_vector(parameters).detach().double().numpy()
    with (
        thread_pool()
    ):  # for one lane's share of PyTorch's threads: SciPy's own spin between steps, and would stall the rest
        options = {"maxiter": steps, "ftol": 1e-6}
        evaluated(minimize(evaluated, start, jac=True, method="L-BFGS-B", bounds=Bounds(lowest), options=options).x)


class _LogTotals(torch.autograd.Function):
    """The logsumexp of each run of scores, given the runs' sizes, none 0. Scattering takes several times as long."""

    @staticmethod
    def forward(context: Any, scores: Tensor, sizes: Array) -> Tensor:
        starts = np.cumsum(sizes) - sizes
        peak = np.maximum.reduceat(scores.detach().numpy(), starts)
        powers = np.exp(scores.detach().numpy() - peak.repeat(sizes))
        total = np.add.reduceat(powers, starts)
        context.kept = powers, total, sizes
        return torch.from_numpy(peak + np.log(total))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        powers, total, sizes = context.kept
        return torch.from_numpy((gradient.numpy() / total).repeat(sizes) * powers), None


def _sample(ranker: Ranker, holdout: Holdout) -> Sample:
    nearness = holdout.nearness(LATER_BASKETS if ranker.model.sizes.ordered else 1)[:, : holdout.items]
    # Drawn here, so that the threads' order does not matter.
    phases = torch.rand(len(holdout.listed), 1, generator=get_run_generator())

    def sampled(users: Array, reading: Reading) -> tuple[Any, ...]:
        evidence, near = ranker.evidence(reading), nearness[users].tocoo()
        scores = ranker.scoring.scores(evidence, keep=True)
        scores = selection.mask_seen(scores, reading.histories.events, ranker.seen_policy())
        wanted = near.row.astype(np.int64) * holdout.items + near.col
        row, _, item = selection.top(scores, 1 if ranker.model.sizes.repeats else HEAD)
        head = row * holdout.items + item
        pair, chance = _rivals(scores, phases[users], np.concatenate([wanted, evidence.own_pair, head]))
        weight, own = np.zeros(len(pair), np.float32), np.zeros(len(pair), bool)
        flat = scores.view(-1).numpy()
        open_wanted, open_own = flat[wanted] > -np.inf, flat[evidence.own_pair] > -np.inf
        weight[pair.searchsorted(wanted[open_wanted])] = near.data[open_wanted]
        own[pair.searchsorted(evidence.own_pair[open_own])] = True
        general, sizes = ranker.scoring.general(evidence, pair), np.bincount(pair // holdout.items)
        log_weight, own_signals = torch.from_numpy(-np.log(chance)), evidence.own[:, torch.from_numpy(open_own)]
        leads = torch.zeros(len(pair), dtype=torch.bool).index_fill_(0, torch.from_numpy(pair.searchsorted(head)), True)
        return general, own, own_signals, sizes[sizes > 0], log_weight, torch.from_numpy(weight), leads

    general, is_own, own, sizes, *columns = zip(*ranker.each(sampled, holdout.listed, scored=True), strict=True)
    own_pair = torch.from_numpy(np.flatnonzero(np.concatenate(is_own)))
    signals = Signals(torch.cat(general, dim=1), own_pair, torch.cat(own, dim=1))
    return Sample(signals, np.concatenate(sizes), *map(torch.cat, columns))


def _rivals(scores: Tensor, phases: Tensor, certain: Array) -> tuple[Array, Array]:
    """The `certain` pairs and a sample of the others, in order and less the masked, with each one's chance to be in.

    Sampling is systematic: evenly spaced points on each row's cumulative probability, from a random phase.
    """
    items, drawn, totals, first = scores.shape[1], [certain], selection.log_total(scores), 0
    for tile in tiles(scores):
        rows = slice(first, first := first + len(tile))
        cumulative = selection.exp_(tile - torch.from_numpy(totals[rows, None])).cumsum_(1)
        points = (torch.arange(RIVALS) + phases[rows]) / RIVALS
        item = torch.searchsorted(cumulative, points, right=True).numpy()
        drawn.append((np.arange(rows.start, rows.stop)[:, None] * items + item)[item < items])
    pair, flat = np.sort(np.concatenate(drawn)), scores.view(-1).numpy()
    chance = np.minimum(RIVALS * np.exp(flat[pair] - totals[pair // items]), 1)
    chance[pair.searchsorted(certain)] = 1
    kept = (np.diff(pair, prepend=-1) > 0) & (flat[pair] > -np.inf)
    return pair[kept], chance[kept]
