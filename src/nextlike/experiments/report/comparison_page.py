"""The report of `fit` and of `compare`."""

from typing import Any

from nextlike.api.summary import in_words
from nextlike.experiments.bootstrap import DRAWS
from nextlike.experiments.comparison import Comparison
from nextlike.experiments.report.comparison_opening import write_opening
from nextlike.experiments.report.gallery import Gallery
from nextlike.experiments.report.glossary import define_terms
from nextlike.experiments.report.page import Interval, Page, Panel, PanelRow, Table
from nextlike.experiments.standings import Standings, is_higher_better
from nextlike.experiments.verdict import label_metric, name_task
from nextlike.ingest.verbs import choose_verbs
from nextlike.parsing.findings import format_count

SHOWN_TOPICS = ("time", "like", "repeats", "split")  # other findings may quote a user's id
TABLE_TOPICS = {"like": "predicts", "split": "split"}
ALWAYS_YES = {"always-like": "always-yes"}  # a table has no likes
MAX_IMPORTANT_COLUMNS = 15


def render_comparison(comparison: Comparison, data_name: str) -> str:
    """Return the report as one HTML document."""
    standings = comparison.standings
    gallery = Gallery(standings)
    verb = str(choose_verbs(standings.plan.preprocessor.schema)[0])
    shown_names = {} if standings.outcome is None else ALWAYS_YES
    tables = [
        Table(title, block.rename(index=shown_names), _find_best(comparison, list(block), shown_names))
        for title, block in comparison.blocks().items()
    ]
    terms = define_terms(standings.baselines, [str(column) for table in tables for column in table.cells])
    page = Page(
        source=data_name,
        about=in_words(standings.plan.data),
        opening=write_opening(standings, verb),
        warnings=comparison.warnings(),
        panels=[panel for metric in standings.main_metrics for panel in _make_panels(standings, metric)],
        sections=gallery.make_sections(),
        tables=tables,
        terms={shown_names.get(term, term): meaning for term, meaning in terms.items()},
        method=_describe_method(comparison),
        pens={shown_names.get(name, name): pen for name, pen in gallery.pens.items()},
        baselines=standings.baselines,
        verb=verb,
        importance=_choose_importance(standings, gallery),
        examples=_choose_examples(standings, gallery),
    )
    return page.render()


def _choose_examples(standings: Standings, gallery: Gallery) -> tuple[str, Any] | None:
    """Return the name and the example lists of the best model that has any."""
    examples = gallery.collect_diagnostics("examples")
    name = standings.find_best_model(standings.ndcg) if examples else None
    return (name, examples[name]) if name in examples else None


def _choose_importance(standings: Standings, gallery: Gallery) -> tuple[str, list[tuple[str, float]]] | None:
    """Return the name and the most important columns of the best model that has any."""
    importance = gallery.collect_diagnostics("importance")
    for name in standings.rank(standings.deciding_metrics[-1]) if standings.deciding_metrics else ():
        if name in importance:
            return name, list(importance[name].items())[:MAX_IMPORTANT_COLUMNS]
    return None


def _make_panels(standings: Standings, metric: str) -> list[Panel]:
    """Return the differences from the best simple method and, if there are several models, from the first."""
    references = standings.references(metric)
    models = [name for name in standings.methods_with(metric) if name not in standings.baselines]
    task = name_task(standings, metric)
    direction = "higher" if is_higher_better(metric) else "lower"
    title = f"{task[0].upper()}{task[1:]}: {label_metric(metric)}, where {direction} is better"
    panels = []
    if "best_baseline" in references:
        simple = references["best_baseline"]
        rows = _make_rows(standings, metric, simple, standings.methods_with(metric))
        panels.append(Panel(title, f"against {simple}, the best simple method", rows))
    if len(models) > 1 and metric in standings.deciding_metrics:
        rows = _make_rows(standings, metric, models[0], models)
        panels.append(Panel(title, f"against {models[0]}, the first model", rows))
    return panels


def _make_rows(standings: Standings, metric: str, against: str, names: list[str]) -> list[PanelRow]:
    rows = []
    for name in filter(names.__contains__, standings.rank(metric)):
        gap = standings.difference(name, against, metric)
        interval = None if name == against else Interval(gap.difference, gap.low, gap.high, gap.verdict)
        rows.append(PanelRow(name, standings.mean(name, metric), interval))
    return rows


def _find_best(comparison: Comparison, columns: list[Any], shown_names: dict[str, str]) -> dict[str, list[str]]:
    """Return, for each column that is a metric, the methods with the best value as it is printed."""
    best = {}
    for metric in columns:
        if comparison.standings.methods_with(metric):
            values = comparison.means[metric].round(4).rename(shown_names)
            best_value = values.max() if is_higher_better(metric) else values.min()
            best[metric] = list(values.index[values == best_value])
    return best


def _describe_method(comparison: Comparison) -> list[tuple[str, str]]:
    standings = comparison.standings
    plan = standings.plan
    topics = {topic: topic for topic in SHOWN_TOPICS} if standings.outcome is None else TABLE_TOPICS
    facts = [(topics[finding.topic], finding.text) for finding in plan.findings if finding.topic in topics]
    if comparison.minutes:
        facts.append(("budget", f"At most {comparison.minutes:g} minutes for each run."))
    if standings.methods_with(standings.ndcg):
        rules = sum(map(len, plan.preprocessor.rules.values()))
        ruled = f" They follow the model's {format_count(rules, 'rule')}, as the simple methods' do." if rules else ""
        facts.append(("lists", f"Ranked over the whole catalogue.{ruled}"))
    if standings.deciding_metrics:
        units = "users" if plan.problem.sizes.users > 1 else "rows"
        luck = "They cover the luck of the test, and not that of the seed."
        facts.append(("intervals", f"{DRAWS:,} resamples of the test's {units}, the same for every method. {luck}"))
    if any(len(runs) > 1 for runs in standings.runs.values()):
        first = "The further questions, the examples and the other charts are of each model's first seed."
        facts.append(("seeds", f"Figures and breakdowns are means over seeds. {first}"))
    return facts
