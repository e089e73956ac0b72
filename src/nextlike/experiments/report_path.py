"""The check of `--report`, which needs nothing that makes one."""

from nextlike.options import FilePath
from nextlike.runtime.extras import require
from nextlike.sources.writing import check_writable


def check_report(path: FilePath | None) -> None:
    """Refuse, before any training, a report that could not be written."""
    if path is not None:
        check_writable(path, (".html", ".htm"))
        require("report", "jinja2", "matplotlib")
