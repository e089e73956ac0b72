"""What the report shows of a model besides its figures. It holds no user's id."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nextlike.data.fields import Array
from nextlike.evaluation import evaluate
from nextlike.evaluation.holdout import Holdout
from nextlike.evaluation.metrics import Metrics
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.ranking.pipeline import Request
from nextlike.ranking.ranker import Ranker
from nextlike.ranking.reasons import reasons
from nextlike.ranking.rules.tail import Tail

TAILS = (0.0, 0.25, 0.5, 0.75, 1.0)
TAIL_USERS = 2_000
EXAMPLES = 3
SHOWN = 5  # items of a history, and of a list
READABLE_HISTORY = (SHOWN, 40)  # events; a reason costs a pass for each of them
FREQUENCIES, CHANNELS = 33, 32


def diagnose(ranker: Ranker, holdout: Holdout, preprocessor: Preprocessor, cutoff: int) -> dict[str, Any]:
    shown: dict[str, Any] = {}
    if holdout.tests_lists(ranker.model):
        shown |= {
            "tail": _tail_trade_off(ranker, holdout, cutoff),
            "examples": list(_examples(ranker, holdout, preprocessor)),
        }
    if (kernel := ranker.model.filter_kernel()) is not None:
        shown["gains"] = filter_gains(kernel.detach().cpu().numpy()).tolist()
    return shown


def filter_gains(kernel: Array) -> Array:
    """[frequency, channel], from 0 to half a cycle a step, of the input plus its filtered self."""
    channels = kernel[:, :: -(-kernel.shape[1] // CHANNELS)]
    waves = np.exp(-2j * np.pi * np.outer(np.linspace(0, 0.5, FREQUENCIES), np.arange(len(kernel))))
    return np.abs(1 + waves @ channels)


def _tail_trade_off(ranker: Ranker, holdout: Holdout, cutoff: int) -> list[Metrics]:
    sample = holdout.sample(TAIL_USERS, len(holdout.events))
    points = []
    for tail in TAILS:
        result = evaluate.model_answers(ranker, sample, (cutoff,), Request(rules=(Tail(tail),)), likes=False)
        points.append({"tail": tail} | result.figures)
    return points


def _examples(ranker: Ranker, holdout: Holdout, preprocessor: Preprocessor) -> Iterator[dict[str, Any]]:
    """Users drawn at random from those with a readable history, whether or not their lists were any good."""
    lengths = np.diff(holdout.listed.events.offsets)
    unreadable = np.abs(lengths - np.clip(lengths, *READABLE_HISTORY))
    for user in np.lexsort((np.random.default_rng(0).random(len(lengths)), unreadable))[:EXAMPLES]:
        person = holdout.listed.select(np.array([user]))
        history, lists = person.events.item[person.events.taken], ranker.lists(person, Request(SHOWN))
        items = [
            {
                "title": title,
                "like": None if np.isnan(like) else float(like),
                "because": _titles(preprocessor, reasons(ranker, person, int(item), 1)[0]),
                "taken": bool(holdout.wanted[user, item]),
            }
            for item, like, title in zip(lists.item, lists.like, _titles(preprocessor, lists.item), strict=True)
        ]
        yield {"events": len(history), "history": _titles(preprocessor, history[-SHOWN:]), "list": items}


def _titles(preprocessor: Preprocessor, items: Array) -> list[str]:
    ids, titles = preprocessor.items.ids(items), preprocessor.titles(items)
    return [str(title or id_) for id_, title in zip(ids, ids if titles is None else titles, strict=True)]
