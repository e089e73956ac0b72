"""Small logs written in place, and their events in words."""

from contextlib import contextmanager
from pathlib import Path
from textwrap import dedent

import pytest

from nextlike.ingest.dataset import Dataset, read_dataset
from nextlike.ingest.options import ReadOptions
from nextlike.parsing.table import Table
from nextlike.sources import pieces
from nextlike.sources.pieces import join_pieces
from nextlike.sources.reading import read_pieces

CASES = Path(__file__).parent / "cases"


def write(folder: Path, text: str, name: str = "log.csv") -> Path:
    path = folder / name
    path.write_text(dedent(text).strip() + "\n", encoding="utf-8")
    return path


@contextmanager
def pieces_of(size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pieces, "PIECE_BYTES", size)
        yield


def read_table(source, **options) -> Table:
    return join_pieces(read_pieces(source, **options))


def read(source, item_features=None, user_features=None, tabular=False, **options) -> Dataset:
    return read_dataset(source, ReadOptions(**options), item_features, user_features, tabular=tabular)


def listing(dataset: Dataset, *columns: str) -> list[tuple]:
    """One tuple an event: the ids for `user` and `item`, and the stored value for any other column."""
    vocabularies = {"user": dataset.preprocessor.users, "item": dataset.preprocessor.items}
    values = [getattr(dataset.events, name) for name in columns]
    named = [vocabularies[n].ids(v) if n in vocabularies else v for n, v in zip(columns, values, strict=True)]
    return list(zip(*(column.tolist() for column in named), strict=True))


def said(result, topic: str) -> str:
    return " | ".join(finding.text for finding in result.findings if finding.topic == topic)


def rows_of(preprocessor, source, **options):
    [rows] = preprocessor.read_rows_in_pieces(source, **options)
    return rows
