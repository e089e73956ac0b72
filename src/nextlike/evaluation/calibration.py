"""Calibrate the like probability on validation events."""

from enum import Enum, auto

import numpy as np
from scipy.special import expit, logit

from nextlike.data.fields import Array

CALIBRATION_PRIOR = 10.0  # pulls the weights to their priors, which matters only with few labels
NEWTON_STEPS = 30
LONGEST_STEP = 0.3
LEAST_SLOPE = 0.01  # calibration must not reverse the order


class Calibrating(Enum):
    """When the like is calibrated."""

    ONCE = auto()  # on the validation events
    THROUGH_REFIT = auto()  # the refit moves the rate of a rare outcome, so the intercept is then set again
    AFTER_REFIT = auto()  # on other events, since those that validate are no fair sample


def like_calibration(logits: Array, liked: Array) -> tuple[float, float]:
    """The slope and intercept of Platt scaling."""
    inputs = np.stack([logits, np.ones(len(logits))], axis=1)
    slope, intercept = fit_logistic(inputs, liked, prior=np.array([1.0, 0.0])).tolist()
    return max(slope, LEAST_SLOPE), intercept


def fit_logistic(inputs: Array, liked: Array, prior: Array) -> Array:
    """The weights of a logistic regression on [rows, features], pulled to `prior`, by damped Newton steps."""
    fitted = prior.copy()
    for _ in range(NEWTON_STEPS):
        like = expit(inputs @ fitted)
        gradient = inputs.T @ (liked - like) - CALIBRATION_PRIOR * (fitted - prior)
        curvature = (inputs.T * like * (1 - like)) @ inputs + CALIBRATION_PRIOR * np.eye(len(prior))
        fitted += np.clip(np.linalg.solve(curvature, gradient), -LONGEST_STEP, LONGEST_STEP)
    return fitted


def find_shift(logits: Array, rate: float) -> float:
    """What to add to the logits so that their mean probability is `rate`."""
    from scipy.optimize import brentq  # slow to import, and most commands fit nothing

    logits = logits.astype(float)
    lowest = logit(rate) - logits.max() - 1
    highest = logit(rate) - logits.min() + 1
    return float(brentq(lambda shift: expit(logits + shift).mean() - rate, lowest, highest))
