"""A source or a format that is added to its registry works wherever a file does."""

from dataclasses import dataclass
from io import StringIO
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from fit_helpers import clean, quick_fit
from pyarrow import feather

import nextlike
from nextlike import NextlikeError
from nextlike.sources import reading
from nextlike.sources.base import SourceReader
from nextlike.sources.formats import registry
from nextlike.sources.formats.base import FileFormat
from nextlike.sources.formats.typed import read_arrow_pieces

LOG = clean()
TABLES = {
    "log": LOG,
    "later": LOG.tail(3).assign(user_id="newcomer", timestamp=LOG["timestamp"].max() + 60),
    "stock": pd.DataFrame({"item_id": ["i03", "i04"]}),
    "nothing": LOG.head(0),
}


@dataclass
class Query:
    """A source that is an object, as a database connection would be."""

    table: str


class ToyReader(SourceReader):
    def recognises(self, source):
        return isinstance(source, Query) or (isinstance(source, str) and source.startswith("toy://"))

    def read(self, source, hints):
        name = source.table if isinstance(source, Query) else source.rpartition("/")[2]
        table = pa.Table.from_pandas(TABLES[name], preserve_index=False)
        return read_arrow_pieces(name, [table[:2], table[2:2], table[2:]])

    def describe(self, source):
        return None if isinstance(source, Query) else source.replace("secret", "***")


class FeatherFormat(FileFormat):
    def recognises(self, file):
        return file.head.startswith(b"ARROW1")

    def read(self, file):
        return read_arrow_pieces(file.name, [feather.read_table(file.open_seekable())])


@pytest.fixture(autouse=True)
def register(monkeypatch):
    monkeypatch.setattr(reading, "SOURCES", [ToyReader(), *reading.SOURCES])
    monkeypatch.setattr(registry, "FORMATS", [FeatherFormat(), *registry.FORMATS])


@pytest.fixture(params=["url", "object", "format"])
def source(request, tmp_path):
    def write_feather(name: str) -> Path:
        TABLES[name].to_feather(tmp_path / name)
        return tmp_path / name

    return {"url": "toy://{}".format, "object": Query, "format": write_feather}[request.param]


def test_a_new_source_serves_fit_update_and_among(source):
    model = quick_fit(source("log"), "popular")
    from_frame = quick_fit(LOG, "popular")
    pd.testing.assert_frame_equal(model.recommend(all=True), from_frame.recommend(all=True))

    model.update(source("nothing"))
    assert model.stored_users(["newcomer"]) == [None]
    model.update(source("later"))
    assert model.stored_users(["newcomer"]) == ["newcomer"]

    listed = model.recommend(users=["newcomer"], among=source("stock"))
    assert set(listed["item"]) == {"i03", "i04"}


def test_a_source_is_never_taken_for_an_id():
    model = quick_fit(LOG, "popular")
    with pytest.raises(NextlikeError, match="cannot be a Query"):
        model.recommend(users=Query("log"))
    with pytest.raises(NextlikeError, match="listed_in"):
        model.forget(Query("log"))


def test_a_refusal_shows_the_source_as_its_reader_describes_it(monkeypatch):
    monkeypatch.setitem(TABLES, "zeros", LOG.assign(rating=[0, 0, 0, 7, 9] * 120))
    with pytest.raises(NextlikeError, match=r"nextlike fit 'toy://me:\*\*\*@shop/zeros' --unrated 0"):
        nextlike.fit("toy://me:secret@shop/zeros")


def test_the_command_line_reads_a_new_source(cli):
    assert cli("fit", "toy://log", "--model", "popular", "-o", "model").code == 0
    assert cli("update", "model", "toy://later").code == 0
    listed = cli("recommend", "model", "--user", "newcomer", "--among", "toy://stock").out
    assert sorted(pd.read_csv(StringIO(listed))["item"]) == ["i03", "i04"]
