"""HTML views for a notebook: what the `_repr_html_` methods return.

They hold no script and no colours of their own, so they follow the notebook's theme. Every text is escaped.
"""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

import pandas as pd

from nextlike.parsing.findings import Finding

# Notebooks would typeset text between two dollar signs as mathematics. These classes switch that off.
NO_MATH = "tex2jax_ignore mathjax_ignore"
LEFT = 'style="text-align: left; vertical-align: top"'
SIDE_BY_SIDE = 'style="display: flex; flex-wrap: wrap; gap: 0.5em 2em; align-items: flex-start"'


def render_evaluation(blocks: Iterable[pd.DataFrame], verdicts: Iterable[str]) -> str:
    """Show tables of metrics, and the verdicts below them."""
    tables = [_table(block) for block in blocks]
    return _view(_side_by_side(tables), *map(_paragraph, verdicts))


def render_model(title: str, evaluation_html: str, facts: Mapping[str, Any]) -> str:
    """Show a fitted model. `facts` is what its `inspect` returns."""
    training = facts["training"]
    about = f"Split {facts['split']}; {facts['parameters']:,} parameters"
    if training["losses"]:
        about += f"; epoch {training['best_epoch']} of {len(training['losses'])} kept"
    guesses = "\n".join(facts["guesses"])
    return _view(
        _heading(title),
        _paragraph(f"{about}."),
        evaluation_html,
        _folded("Guesses", f'<pre style="white-space: pre-wrap">{escape(guesses)}</pre>'),
        _folded("Settings", _rows(facts["settings"].items())),
    )


def render_plan(model: str, findings: Iterable[Finding], settings: Mapping[str, object]) -> str:
    """Show a dry run: each guess with the option that changes it, and the settings."""
    guesses = [(finding.topic, finding.text, finding.option or "") for finding in findings]
    return _view(_heading(f"Plan for {model}"), _rows(guesses), _folded("Settings", _rows(settings.items())))


def render_comparison(
    verdict: str, warnings: Iterable[str], means: Mapping[str, pd.DataFrame], differences: Mapping[str, pd.DataFrame]
) -> str:
    """Show a comparison. `means` and `differences` hold tables by their titles."""
    return _view(
        _heading(verdict),
        *map(_paragraph, warnings),
        _titled_tables(means),
        _folded("Differences", _titled_tables(differences)),
    )


def _view(*parts: str) -> str:
    return f'<div class="{NO_MATH}">{"".join(parts)}</div>'


def _heading(text: str) -> str:
    return f"<p><b>{escape(text)}</b></p>"


def _paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _folded(title: str, html: str) -> str:
    return f"<details><summary>{escape(title)}</summary>{html}</details>"


def _side_by_side(parts: Iterable[str]) -> str:
    return f"<div {SIDE_BY_SIDE}>{''.join(parts)}</div>"


def _table(frame: pd.DataFrame) -> str:
    return frame.to_html(escape=True, border=0, na_rep="", float_format="{:.4f}".format)


def _titled_tables(tables: Mapping[str, pd.DataFrame]) -> str:
    return _side_by_side(f"<div>{_paragraph(title)}{_table(table)}</div>" for title, table in tables.items())


def _rows(rows: Iterable[Sequence[object]]) -> str:
    """A table with no header. Each row's first value names it."""
    lines = []
    for name, *values in rows:
        cells = "".join(f"<td {LEFT}>{escape(str(value))}</td>" for value in values)
        lines.append(f"<tr><th {LEFT}>{escape(str(name))}</th>{cells}</tr>")
    return f"<table>{''.join(lines)}</table>"
