"""The standings in one sentence."""

from nextlike.api.summary import FEWEST_TO_JUDGE
from nextlike.experiments.standings import Standings
from nextlike.parsing.findings import listed

IN_WORDS = {"popular": "the bestseller list", "bias": "user and item averages", "base-rate": "the base rate"}
TASKS = {"ndcg@10": "the next item", "auc": "likes", "logloss": "likes"}
LABELS = {"auc": "AUC", "logloss": "log loss"}


def deciding_figures(standings: Standings) -> list[str]:
    """One for each task. A test of one class has no AUC."""
    return [
        figure for figure in ("ndcg@10", "auc" if standings.having("auc") else "logloss") if standings.having(figure)
    ]


def verdict(standings: Standings) -> str:
    clauses = [f"at {TASKS[figure]}, {_clause(standings, figure)}" for figure in deciding_figures(standings)]
    sentence = "; ".join(clauses) or "no events could be held out, so nothing can be judged"
    return f"{sentence[0].upper()}{sentence[1:]}."


def _clause(standings: Standings, figure: str) -> str:
    if standings.sample_size(figure) < FEWEST_TO_JUDGE:
        return "the test is too small to judge by"
    best, *others = standings.ranked(figure)
    label, yardstick = LABELS.get(figure, figure), standings.references(figure).get("baseline")
    if yardstick is None:
        return f"{best} is best ({label} {standings.mean(best, figure):.3f})"

    def is_clear(other: str) -> bool:
        return standings.difference(best, other, figure).verdict == "better"

    def against(other: str) -> str:
        return f"({label} {standings.mean(best, figure):.3f} against {standings.mean(other, figure):.3f})"

    if best == yardstick:
        return f"nothing beats {IN_WORDS[best]}" + (f" {against(others[0])}" if others else "")
    winner = f"the simple baseline {best}" if best in standings.baselines else best
    lead = " and clearly beats" if is_clear(yardstick) else ", but does not clearly beat"
    close = [other for other in others if other != yardstick and not is_clear(other)]
    rivals = " and ".join(close) if len(close) == 2 else listed(close, 2)
    caveat = f", with {rivals} too close to call" if close else ""
    return f"{winner} is best{lead} {IN_WORDS[yardstick]} {against(yardstick)}{caveat}"
