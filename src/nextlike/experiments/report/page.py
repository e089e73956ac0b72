"""What a report holds, and its HTML. `fit`, `compare` and `backtest` fill the same template."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from nextlike.experiments.report.charts import Chart, Pen
from nextlike.experiments.report.opening import Opening
from nextlike.version import __version__


class Interval(NamedTuple):
    """A paired difference."""

    difference: float
    low: float
    high: float
    verdict: str


class PanelRow(NamedTuple):
    name: str
    value: float
    interval: Interval | None
    remark: str = ""


class Panel(NamedTuple):
    """Each method's value of one metric, beside a paired difference."""

    title: str
    subtitle: str  # what the difference is
    rows: list[PanelRow]
    digits: int = 4

    def place(self, value: float) -> str:
        """Where a difference lies on the panel's scale, as a CSS length."""
        intervals = [row.interval for row in self.rows if row.interval]
        ends = [0.0, *(end for each in intervals for end in (each.low, each.difference, each.high))]
        return f"{(value - min(ends)) / (max(ends) - min(ends) or 1):.1%}"


class Table(NamedTuple):
    title: str
    cells: pd.DataFrame  # of text
    best: Mapping[str, Collection[str]] = {}  # the rows to stress, by column


@dataclass(frozen=True)
class Page:
    source: str  # the data's name, or ""
    about: str
    opening: Opening
    warnings: Sequence[str]
    panels: Sequence[Panel]
    sections: Mapping[str, Sequence[Chart]]
    tables: Sequence[Table]
    terms: Mapping[str, str]
    method: Sequence[tuple[str, str]]  # how it was measured, by topic
    pens: Mapping[str, Pen]
    baselines: Collection[str]
    verb: str  # what users did, such as "bought"
    importance: tuple[str, list[tuple[str, float]]] | None = None  # a model, and its columns
    examples: tuple[str, Any] | None = None  # a model, and its lists

    def render(self) -> str:
        """Return one HTML document. Every value is escaped."""
        templates = Environment(
            loader=PackageLoader(__package__, "."),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        return templates.get_template("page.html").render(vars(self), version=__version__)
