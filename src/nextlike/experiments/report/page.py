"""The report's page, from a comparison."""

from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from nextlike.api.summary import in_words
from nextlike.experiments.bootstrap import DRAWS
from nextlike.experiments.comparison import Comparison
from nextlike.experiments.report.gallery import Gallery
from nextlike.experiments.standings import BETTER, Standings
from nextlike.experiments.verdict import IN_WORDS, LABELS, TASKS

TOLD = ("time", "like", "repeats", "split")  # other findings may quote a user's id
LOWER_IS_BETTER = ("logloss", "ece", "gini@10")
MOST_COLUMNS = 15


def page(comparison: Comparison, source: str) -> str:
    standings, gallery = comparison.standings, Gallery(comparison.standings)
    examples, importance = gallery.portraits("examples"), gallery.portraits("importance")
    lister = next((name for name in standings.ranked("ndcg@10") if name in examples), None)
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("page.html").render(
        comparison=comparison,
        source=source,
        size=in_words(standings.plan.data),
        findings=[finding for finding in standings.plan.findings if finding.topic in TOLD],
        baselines=standings.baselines,
        pens=gallery.pens,
        panels=list(_panels(standings)),
        tables={title: (block, _best(comparison, list(block))) for title, block in comparison.blocks().items()},
        sections=gallery.sections(),
        examples=lister and (lister, examples[lister]),
        importance=next(((name, list(rises.items())[:MOST_COLUMNS]) for name, rises in importance.items()), None),
        draws=DRAWS,
        version=version("nextlike"),
    )


def _panels(standings: Standings) -> Iterator[dict[str, Any]]:
    """For each figure, everyone's value and paired differences, with a scale for each reference."""
    for figure in filter(standings.having, BETTER):
        references = {}
        for against in dict.fromkeys(reversed(standings.references(figure).values())):
            if rows := standings.differences(figure, against):
                ends = [0.0, *(end for row in rows for end in (row.low, row.difference, row.high))]
                references[against] = {
                    "words": IN_WORDS.get(against, against),
                    "rows": {row.model: row for row in rows},
                    "start": min(ends),
                    "span": max(ends) - min(ends) or 1,
                }
        yield {
            "title": f"{TASKS[figure].capitalize()}: {LABELS.get(figure, figure)}",
            "higher": BETTER[figure] > 0,
            "values": {name: standings.mean(name, figure) for name in standings.ranked(figure)},
            "references": references,
        }


def _best(comparison: Comparison, columns: list[Any]) -> dict[str, list[str]]:
    """Who is best in each column of figures."""
    means = comparison.means[[column for column in columns if comparison.standings.having(column)]].round(4)
    best = {name: own.min() if name in LOWER_IS_BETTER else own.max() for name, own in means.items()}
    return {str(name): list(own.index[own == best[name]]) for name, own in means.items()}
