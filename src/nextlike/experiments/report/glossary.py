"""What the names of simple methods and of metrics mean."""

from collections.abc import Iterable

METHODS = {
    "popular": "lists the bestsellers of all time",
    "recently-popular": "lists what is popular now",
    "buy-again": "lists each user's own earlier items, the most frequent and recent first",
    "counter": "lists what other users chose close to this user's latest items",
    "signals": "weighs counts of what goes together, what is popular and what is bought again, with no network",
    "item-knn": "lists what the users of this user's items also chose",
    "ease": "lists what goes with the user's items, by one linear formula",
    "bias": "predicts from two averages: the user's and the item's",
    "base-rate": "gives every row the same probability: the overall rate",
    "always-like": "says yes to everything",
}
LIST_METRICS = {
    "ndcg": "How good a list is, from 0 to 1. A hit is a listed item that the user went on to choose, and counts for "
    "more near the top. The number after @ is the list's length.",
    "hr": "The share of lists with at least one hit.",
    "precision": "The share of a list's items that are hits.",
    "recall": "The share of what a user went on to choose that was in their list.",
    "mrr": "1 if the first hit is at the top, a half if it is second, and so on.",
    "map": "The precision down to each hit, averaged.",
    "value": "What a user spent on the items of their list.",
    "coverage": "The share of the catalogue that some list shows.",
    "tail_share": "The share of places that go to the tail: all but the most popular fifth of the items.",
    "gini": "0 if all items are shown equally often, and near 1 if a few have every place.",
}
PROBABILITY_METRICS = {
    "auc": "Given one yes and one no, how often the yes gets the higher probability. A coin has 0.5, and 1 is perfect.",
    "logloss": "How far the probabilities are from what happened. Lower is better.",
    "accuracy": "The share of right answers, where a probability above 50% is a yes.",
    "precision": "Of the answers that say yes, the share that are right.",
    "recall": "Of the real yeses, the share that are found.",
    "ece": "How far a probability is, on average, from the rate at which it comes true. Lower is better.",
}
COSTS = {
    "seconds": "The time to train and test.",
    "parameters": "The numbers that the model learns.",
    "epochs": "Passes over the training data.",
    "seeds": "Runs from different random starts.",
}


def define_terms(methods: Iterable[str], columns: Iterable[str]) -> dict[str, str]:
    """The meaning of each of these simple methods and metrics. A metric at several cut-offs is defined once."""
    terms = {name: f"A simple method. It {METHODS[name]}." for name in methods if name in METHODS}
    defined = set()
    for column in columns:
        metric, at, _ = column.partition("@")
        meanings = LIST_METRICS if at else PROBABILITY_METRICS | COSTS
        if metric in meanings and (metric, at) not in defined:
            defined.add((metric, at))
            terms[column] = meanings[metric]
    return terms


def introduce_method(name: str) -> list[str]:
    """A sentence on the best simple method, if it has a definition."""
    return [f"“{name}” {METHODS[name]}."] if name in METHODS else []
