"""Fill the report's template from a comparison."""

from importlib.metadata import version
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from nextlike.api.summary import in_words
from nextlike.experiments.bootstrap import DRAWS
from nextlike.experiments.comparison import Comparison
from nextlike.experiments.report.gallery import Gallery
from nextlike.experiments.standings import Standings, is_higher_better
from nextlike.experiments.verdict import BASELINE_WORDS, label_metric, name_task

SHOWN_TOPICS = ("time", "like", "repeats", "split")  # other findings may quote a user's id
MAX_IMPORTANT_COLUMNS = 15


def render_page(comparison: Comparison, data_name: str) -> str:
    """Return the report as one HTML document."""
    standings = comparison.standings
    gallery = Gallery(standings)
    measured = [metric for metric in standings.main_metrics if standings.methods_with(metric)]
    tables = {title: (block, _find_best(comparison, list(block))) for title, block in comparison.blocks().items()}
    return load_template("page.html").render(
        comparison=comparison,
        source=data_name,
        size=in_words(standings.plan.data),
        findings=[finding for finding in standings.plan.findings if finding.topic in SHOWN_TOPICS],
        baselines=standings.baselines,
        pens=gallery.pens,
        panels=[_make_panel(standings, metric) for metric in measured],
        tables=tables,
        sections=gallery.make_sections(),
        examples=_choose_examples(standings, gallery),
        importance=_choose_importance(gallery),
        draws=DRAWS,
        version=version("nextlike"),
    )


def load_template(name: str) -> Template:
    """Return a template of this folder. It escapes every value."""
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template(name)


def _choose_examples(standings: Standings, gallery: Gallery) -> tuple[str, Any] | None:
    """Return the name and the example lists of the best model that has any."""
    examples = gallery.collect_diagnostics("examples")
    for name in standings.rank(standings.ndcg):
        if name in examples:
            return name, examples[name]
    return None


def _choose_importance(gallery: Gallery) -> tuple[str, list[tuple[str, float]]] | None:
    """Return the name and the most important columns of the first model that has any."""
    for name, importance in gallery.collect_diagnostics("importance").items():
        return name, list(importance.items())[:MAX_IMPORTANT_COLUMNS]
    return None


def _make_panel(standings: Standings, metric: str) -> dict[str, Any]:
    """Return every method's value of a metric and its paired differences, with a scale for each reference."""
    references = {}
    for against in dict.fromkeys(reversed(standings.references(metric).values())):
        differences = standings.differences(metric, against)
        if not differences:
            continue
        ends = [0.0]
        for row in differences:
            ends += [row.low, row.difference, row.high]
        references[against] = {
            "words": BASELINE_WORDS.get(against, against),
            "rows": {row.model: row for row in differences},
            "start": min(ends),
            "span": max(ends) - min(ends) or 1,
        }
    return {
        "title": f"{name_task(metric).capitalize()}: {label_metric(metric)}",
        "higher": is_higher_better(metric),
        "values": {name: standings.mean(name, metric) for name in standings.rank(metric)},
        "references": references,
    }


def _find_best(comparison: Comparison, columns: list[Any]) -> dict[str, list[str]]:
    """Return, for each column that is a metric, the methods with the best value as it is printed."""
    best = {}
    for metric in columns:
        if comparison.standings.methods_with(metric):
            values = comparison.means[metric].round(4)
            best_value = values.max() if is_higher_better(metric) else values.min()
            best[metric] = list(values.index[values == best_value])
    return best
