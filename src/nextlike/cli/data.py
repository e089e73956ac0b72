"""The argument `DATA...`, and the default names of outputs that follow from it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Annotated

import typer

from nextlike.urls import get_scheme, parse_url

PLACES = "Give files, folders, patterns, a URL, or - for standard input."
LATER_DATA = f"Later events, or more rows of a table. {PLACES}"

Data = Annotated[
    list[str], typer.Argument(metavar="DATA...", help=f"A log of events, or a table with a yes/no column. {PLACES}")
]


def as_source(data: Sequence[str] | None) -> str | list[str] | None:
    """The arguments as the library takes them."""
    if not data:
        return None
    return data[0] if len(data) == 1 else list(data)


def stem_of(data: Sequence[str]) -> str:
    """The words that the sources' names start with, such as "orders" for orders-may.csv and orders-june.csv."""
    stems = [_find_stem(source, is_alone=len(data) == 1) for source in data]
    shared_words = os.path.commonprefix([re.split(r"(?=[-_. ])", stem) for stem in stems])  # noqa: RUF071
    return "".join(shared_words) or stems[0]


def _find_stem(source: str, is_alone: bool) -> str:
    from nextlike.sources.part_names import find_stem, find_table_path

    if source == "-":
        return "data"
    if get_scheme(source) is not None:
        url = parse_url(source)
        source = url.parameters.get("table", "").replace(".", "-") or url.location.partition("/")[2] or "data"
    if is_alone and os.path.isfile(source):  # noqa: PTH113  (Path raises on a long name)
        return find_stem(PurePath(source))
    path = PurePath(re.split(r"[-_.]?[*?]", source)[0])  # of a pattern, what comes before its first wildcard
    path = find_table_path(path) or path
    return find_stem(Path(path).resolve() if path.name in ("", "..") else path) or "data"
