"""The standings in one sentence."""

from nextlike.api.summary import MIN_TEST_SIZE
from nextlike.experiments.standings import Standings
from nextlike.parsing.findings import format_list

LIKE_METRIC_LABELS = {"auc": "AUC", "logloss": "log loss"}


def name_task(standings: Standings, metric: str) -> str:
    """Return the task that a main metric measures, in words."""
    if metric not in LIKE_METRIC_LABELS:
        return "the next item"
    return "likes" if standings.outcome is None else f"predicting whether {standings.outcome}"


def label_metric(metric: str) -> str:
    """Return a metric's name as a sentence spells it."""
    return LIKE_METRIC_LABELS.get(metric, metric)


def name_close_models(standings: Standings, model: str, metric: str) -> str:
    """Return the other models that `model` does not clearly beat, as a list in words. It is empty if there are none."""
    others = [name for name in standings.rank(metric) if name != model and name not in standings.baselines]
    close = [name for name in others if standings.difference(model, name, metric).verdict != "better"]
    return " and ".join(close) if len(close) <= 2 else format_list(close, 2)


def write_verdict(standings: Standings) -> str:
    """Say which method is best at each task, and whether it clearly beats the best baseline."""
    clauses = [
        f"at {name_task(standings, metric)}, {_write_clause(standings, metric)}"
        for metric in standings.deciding_metrics
    ]
    sentence = (
        "; ".join(clauses)
        or f"no {'events' if standings.outcome is None else 'rows'} could be held out, so nothing can be judged"
    )
    return f"{sentence[0].upper()}{sentence[1:]}."


def _write_clause(standings: Standings, metric: str) -> str:
    if standings.sample_size(metric) < MIN_TEST_SIZE:
        return "the test is too small to judge by"
    best, model = standings.rank(metric)[0], standings.find_best_model(metric)
    simple = standings.references(metric).get("best_baseline", best)
    other = model if best == simple else simple
    values = f"{label_metric(metric)} {standings.mean(best, metric):.3f}"
    if other != best:
        values += f" against {standings.mean(other, metric):.3f} for {other}"
    if best in standings.baselines:
        return f"the simple baseline {best} is best ({values})"

    lead = ""
    if other != best:
        is_clear = standings.difference(best, simple, metric).verdict == "better"
        lead = f"{' and clearly beats' if is_clear else ', but does not clearly beat'} the best simple method"
    close = name_close_models(standings, best, metric)
    caveat = f", with {close} too close to call" if close else ""
    return f"{best} is best{lead} ({values}){caveat}"
