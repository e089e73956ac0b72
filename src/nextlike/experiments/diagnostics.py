"""What the report shows of a model besides its metrics. It holds no user's id."""

import math
from typing import Any

import numpy as np

from nextlike.api.controls import NO_USER, make_request
from nextlike.data.fields import Array
from nextlike.evaluation import evaluate
from nextlike.evaluation.holdout import Holdout
from nextlike.evaluation.metrics import Metrics
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.ranking.pipeline import Request
from nextlike.ranking.ranker import Ranker
from nextlike.ranking.reasons import reasons

TAILS = (0.0, 0.25, 0.5, 0.75, 1.0)
TAIL_USERS = 2_000  # the most users on whom each value of `tail` is tried
EXAMPLE_USERS = 3
SHOWN_ITEMS = 5  # of an example's history, and of its list
MAX_EXAMPLE_HISTORY = 40  # events; finding a reason costs a forward pass for each of them
FREQUENCIES = 33
MAX_CHANNELS = 32


def diagnose(ranker: Ranker, holdout: Holdout, preprocessor: Preprocessor, cutoff: int) -> dict[str, Any]:
    """Return the "tail" trade-off, the "examples" and the filter's "gains", as far as the model has them."""
    diagnostics: dict[str, Any] = {}
    if holdout.tests_lists(ranker.model):
        diagnostics["tail"] = _tail_trade_off(ranker, holdout, preprocessor, cutoff)
        users = _choose_example_users(holdout)
        diagnostics["examples"] = [_make_example(ranker, holdout, preprocessor, user) for user in users]
    kernel = ranker.model.filter_kernel()
    if kernel is not None:
        diagnostics["gains"] = filter_gains(kernel.detach().cpu().numpy()).tolist()
    return diagnostics


def filter_gains(kernel: Array) -> Array:
    """Return the frequency response of the input plus its filtered self, for some of the channels.

    `kernel` is [lag, channel]. The result is [frequency, channel], from 0 to half a cycle a step.
    """
    lags, width = kernel.shape
    channels = kernel[:, :: math.ceil(width / MAX_CHANNELS)]
    frequencies = np.linspace(0, 0.5, FREQUENCIES)
    waves = np.exp(-2j * np.pi * np.outer(frequencies, np.arange(lags)))
    return np.abs(1 + waves @ channels)


def _tail_trade_off(ranker: Ranker, holdout: Holdout, preprocessor: Preprocessor, cutoff: int) -> list[Metrics]:
    """Return the list metrics at each value of `recommend --tail`."""
    sample = holdout.sample(TAIL_USERS, len(holdout.events))
    points = []
    for tail in TAILS:
        request = _make_request(ranker, preprocessor, k=cutoff, tail=tail)
        result = evaluate.evaluate_model(ranker, sample, (cutoff,), request, likes=False)
        points.append({"tail": tail} | result.metrics)
    return points


def _choose_example_users(holdout: Holdout) -> Array:
    """Draw users with a history of readable length, whether or not their lists were any good."""
    lengths = np.diff(holdout.listed.events.offsets)
    distance_from_readable = np.abs(lengths - np.clip(lengths, SHOWN_ITEMS, MAX_EXAMPLE_HISTORY))
    tie_breaker = np.random.default_rng(0).random(len(lengths))
    return np.lexsort((tie_breaker, distance_from_readable))[:EXAMPLE_USERS]


def _make_example(ranker: Ranker, holdout: Holdout, preprocessor: Preprocessor, user: int) -> dict[str, Any]:
    """Describe one user's latest items and their list, with a reason for each recommendation."""
    histories = holdout.listed.select(np.array([user]))
    history = histories.events.item[histories.events.taken]
    lists = ranker.lists(histories, _make_request(ranker, preprocessor, k=SHOWN_ITEMS))
    recommendations = []
    for item, like, title in zip(lists.item, lists.like, _titles(preprocessor, lists.item), strict=True):
        reason_items = reasons(ranker, histories, int(item), 1)[0]
        recommendations.append(
            {
                "title": title,
                "like": None if np.isnan(like) else float(like),
                "because": _titles(preprocessor, reason_items),
                "repeat": bool(item in reason_items),
                "taken": bool(holdout.wanted[user, item]),
            }
        )
    return {"events": len(history), "history": _titles(preprocessor, history[-SHOWN_ITEMS:]), "list": recommendations}


def _make_request(ranker: Ranker, preprocessor: Preprocessor, *, k: int, tail: float = 0) -> Request:
    """As `recommend` makes it, and so with the model's stored rules."""
    return make_request(preprocessor, ranker.model, {"tail": tail}, k=k, names=preprocessor.users, users=NO_USER)


def _titles(preprocessor: Preprocessor, items: Array) -> list[str]:
    """Return each item's title, or its id if it has none."""
    ids = preprocessor.items.ids(items)
    titles = preprocessor.titles(items)
    return [str(title or id_) for id_, title in zip(ids, ids if titles is None else titles, strict=True)]
