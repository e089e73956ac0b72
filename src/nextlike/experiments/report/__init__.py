"""One HTML file that opens offline. Its libraries are an extra, imported only when a report is written."""

from pathlib import Path

from nextlike.experiments.backtest_result import Backtest
from nextlike.experiments.comparison import Comparison
from nextlike.ingest.schema import Schema
from nextlike.options import FilePath
from nextlike.parsing.findings import format_list
from nextlike.sources.reading import describe_sources
from nextlike.sources.writing import replacing


def write_report(path: FilePath, comparison: Comparison, data: object) -> None:
    """Write the report of a comparison. Its title has the name of the `data` file, without the folder."""
    from nextlike.experiments.report.comparison_page import render_comparison

    _write(path, render_comparison(comparison, _name_data(data)))


def write_backtest_report(path: FilePath, result: Backtest, data: object, schema: Schema) -> None:
    """Write the report of a backtest of a log that was read by `schema`."""
    from nextlike.experiments.report.backtest_page import render_backtest

    _write(path, render_backtest(result, _name_data(data), schema))


def _name_data(data: object) -> str:
    return format_list((Path(name).name for name in describe_sources(data) or []), most=2)


def _write(path: FilePath, html: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(html, encoding="utf-8", errors="replace")
