"""One HTML file that opens offline. Its libraries are an extra, imported only when a report is written."""

import os

from nextlike.experiments.comparison import Comparison
from nextlike.options import FilePath
from nextlike.runtime.extras import require
from nextlike.sources.reading import describe_source
from nextlike.sources.writing import check_writable, replacing


def check_report(path: FilePath | None) -> None:
    if path is not None:
        check_writable(path, (".html", ".htm"))
        require("report", "jinja2", "matplotlib")


def write_report(path: FilePath, comparison: Comparison, data: object) -> None:
    from nextlike.experiments.report.page import page

    source = (describe_source(data) or "").rstrip(os.sep).rpartition(os.sep)[2]
    html = page(comparison, source)
    with replacing(path) as temporary:
        temporary.write_text(html, "utf-8", "replace")
