"""The top of a report: what to ship and what it gains, in a manager's words."""

from collections.abc import Sequence
from typing import NamedTuple

ADVICE = {"better": "Ship", "worse": "Do not ship", "unclear": "No clear reason to ship"}
SURENESS = {"better": "clearly better", "worse": "clearly worse", "unclear": "too close to call"}


class Tile(NamedTuple):
    """One question, with the model's figure and another method's."""

    title: str
    gain: str
    figure: str  # with its unit
    against: str  # the other method's figure and name
    cases: str
    verdict: str  # better, worse or unclear; or ahead or behind, where there is no interval

    @property
    def sureness(self) -> str:
        return SURENESS.get(self.verdict, self.verdict)


class Opening(NamedTuple):
    advice: str  # what to ship
    gain: str = ""
    remarks: Sequence[str] = ()
    model: str = ""  # whose figures the tiles have
    tiles: Sequence[Tile] = ()


def advise(model: str, verdict: str) -> str:
    """What to ship, given the verdict on `model` against the strongest other method."""
    return f"{ADVICE[verdict]} {model}."


def describe_lists(*, ours: float, theirs: float, other: str, verdict: str, verb: str) -> str:
    """How a model's lists compare with those of `other`. The figures are hits, and the verdict is by their order."""
    if verdict == "unclear":
        return f"This test cannot tell its lists from those of {other}."
    is_better = verdict == "better"
    change = ours / theirs - 1 if theirs else 0
    if abs(change) < 0.005 or (change > 0) != is_better:
        return f"It ranked what users {verb} next {'higher' if is_better else 'lower'} than {other}."
    amount = (
        f"{ours / theirs:.1f} times as much" if change >= 1 else f"{abs(change):.0%} {'more' if is_better else 'less'}"
    )
    return f"Its lists held {amount} of what users {verb} next {'as' if change >= 1 else 'than'} those of {other}."


def format_gain(metric: str, ours: float, theirs: float) -> str:
    """A difference as a share of the other's figure, or in points where a share would mislead."""
    if metric in ("auc", "accuracy"):
        text = f"{100 * (ours - theirs):+.1f} points"
    elif theirs:
        text = f"{ours / theirs - 1:+,.0%}"
    else:
        text = "up from 0" if ours else "no gain"
    return text.replace("-", "−")


def compare_plainly(ours: float, theirs: float) -> str:
    """The verdict of a tile that has no interval."""
    if ours == theirs:
        return "level"
    return "ahead" if ours > theirs else "behind"
