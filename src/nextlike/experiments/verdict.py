"""The standings in one sentence."""

from nextlike.api.summary import MIN_TEST_SIZE
from nextlike.experiments.standings import Standings
from nextlike.parsing.findings import format_list

BASELINE_WORDS = {"popular": "the bestseller list", "bias": "user and item averages", "base-rate": "the base rate"}
LIKE_METRIC_LABELS = {"auc": "AUC", "logloss": "log loss"}


def name_task(metric: str) -> str:
    """Return the task that a main metric measures, in words."""
    return "likes" if metric in LIKE_METRIC_LABELS else "the next item"


def label_metric(metric: str) -> str:
    """Return a metric's name as a sentence spells it."""
    return LIKE_METRIC_LABELS.get(metric, metric)


def write_verdict(standings: Standings) -> str:
    """Say which method is best at each task, and whether it clearly beats the simplest baseline."""
    like_metric = "auc" if standings.methods_with("auc") else "logloss"  # a test of one class has no AUC
    metrics = [metric for metric in (standings.ndcg, like_metric) if standings.methods_with(metric)]
    clauses = [f"at {name_task(metric)}, {_write_clause(standings, metric)}" for metric in metrics]
    sentence = "; ".join(clauses) or "no events could be held out, so nothing can be judged"
    return f"{sentence[0].upper()}{sentence[1:]}."


def _write_clause(standings: Standings, metric: str) -> str:
    if standings.sample_size(metric) < MIN_TEST_SIZE:
        return "the test is too small to judge by"
    best, *others = standings.rank(metric)
    best_value = f"{label_metric(metric)} {standings.mean(best, metric):.3f}"
    baseline = standings.references(metric).get("baseline")
    if baseline is None:
        return f"{best} is best ({best_value})"

    def clearly_beats(other: str) -> bool:
        return standings.difference(best, other, metric).verdict == "better"

    def quote_values(other: str) -> str:
        return f"({best_value} against {standings.mean(other, metric):.3f})"

    if best == baseline:
        runner_up = f" {quote_values(others[0])}" if others else ""
        return f"nothing beats {BASELINE_WORDS[best]}{runner_up}"
    winner = f"the simple baseline {best}" if best in standings.baselines else best
    lead = " and clearly beats" if clearly_beats(baseline) else ", but does not clearly beat"
    close = [other for other in others if other != baseline and not clearly_beats(other)]
    rivals = " and ".join(close) if len(close) == 2 else format_list(close, 2)
    caveat = f", with {rivals} too close to call" if close else ""
    return f"{winner} is best{lead} {BASELINE_WORDS[baseline]} {quote_values(baseline)}{caveat}"
