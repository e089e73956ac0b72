"""Folders, patterns, lists of files, archives, and the other kinds of local source."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from fit_helpers import clean, quick_fit
from hypothesis import given, settings
from hypothesis import strategies as st
from log_helpers import read_table
from pyarrow import dataset, parquet
from scipy import sparse

from nextlike import NextlikeError
from nextlike.sources import pieces
from nextlike.sources.reading import read_pieces

HEADER = "user,item,day\n"
LINES = ["ann,007,2024-01-01\n", "bob,fig,2024-01-01\n", "ann,pear,2024-01-02\n", "cy,fig,2024-01-03\n"]
WHOLE = HEADER + "".join(LINES)
CELLS = pd.read_csv(io.StringIO(WHOLE), dtype=str).to_dict("list")
TYPED = pa.table(CELLS)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def cells(source):
    return {name: column.to_pylist() for name, column in read_table(source).columns.items()}


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def arrow_bytes(new_writer):
    with new_writer(sink := io.BytesIO(), TYPED.schema) as writer:
        writer.write_table(TYPED, 1)
    return sink.getvalue()


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


PACKED = {
    "gzip": gzip.compress(WHOLE.encode()),
    "bzip2": bz2.compress(WHOLE.encode()),
    "xz": lzma.compress(WHOLE.encode()),
    "zstd": zstd(WHOLE[:20].encode()) + zstd(WHOLE[20:].encode()),
    "zip": zipped({"export/log.csv": WHOLE, "__MACOSX/export/._log.csv": "\0", "README.txt": "Hello"}),
    "zip of gzip": zipped({"log.csv.gz": gzip.compress(WHOLE.encode())}),
    "Feather": arrow_bytes(pa.ipc.new_file),
    "Feather stream": arrow_bytes(pa.ipc.new_stream),
    "zstd of Parquet": zstd(TYPED.to_pandas().to_parquet()),
}


@pytest.mark.parametrize("kind", PACKED)
def test_content_tells_the_format_of_a_file_or_a_pipe(kind, monkeypatch):
    write({"log": PACKED[kind], "log.zip": PACKED[kind]})
    pipe = io.BytesIO(PACKED[kind])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(pipe))
    assert cells("log") == cells("log.zip") == cells("-") == CELLS
    assert not pipe.closed


@pytest.mark.parametrize("kind", PACKED)
def test_a_cut_part_is_named(kind):
    name = "log/part-1.zip" if kind.startswith("zip") else "log/part-1"
    write({"log/part-0": WHOLE, name: PACKED[kind][:-12]})
    with pytest.raises(NextlikeError, match=f"^{name} is a damaged or cut-short {kind.split()[0]} file"):
        cells("log")


FIRST, REST = "".join(LINES[:2]), "".join(LINES[2:])
FOLDERS = {
    "Spark": {
        "_SUCCESS": "",
        "._SUCCESS.crc": b"crc\0",
        "part-00000-c000.csv": "",
        "part-00001-c000.csv": HEADER + FIRST,
        ".part-00001-c000.csv.crc": b"crc\0",
        "part-00002-c000.csv": HEADER,
        "part-00003-c000.csv.gz": gzip.compress(b""),
        "part-00004-c000.csv": HEADER + REST,
    },
    "one header": {"xaa": HEADER + FIRST, "xab": REST},
    "a header alone": {"log-000000000000.csv": HEADER, "log-000000000001.csv": FIRST, "log-000000000002.csv": REST},
    "numbers sort by value": {"part-2.csv": HEADER + FIRST, "part-10.csv": HEADER + REST},
    "partitions": {
        "day=2024-01-01/part-0.csv": "user,item\nann,007\nbob,fig\n",
        "day=2024-01-02/part-0.csv": "user,item\nann,pear\n",
        "day=2024%2D01%2D03/part-0.jsonl": '{"item": "fig", "user": "cy"}\n',
    },
    "a file's own column wins": {"user=9/part-0.csv": WHOLE},
    "exports": {
        "a[1].csv": HEADER + FIRST,
        "b.tsv": "Day\tUser\tItem\n2024-01-02\tann\tpear\n",
        "c.csv": LINES[3],
        "README.md": "# The log",
    },
}


@pytest.mark.parametrize("kind", FOLDERS)
def test_a_folder_is_one_table(kind):
    write({f"log/{name}": content for name, content in FOLDERS[kind].items()})
    write({"log.zip": zipped(FOLDERS[kind])})
    for source in ("log", Path("log").absolute(), "log/", "log/*", "l?g/**", "log.zip"):
        assert cells(source) == CELLS, source


def test_no_row_of_a_headerless_part_is_taken_for_a_header():
    write({"log/part-0.csv": "user,item\nann,fig\n", "log/part-1.csv": "bob,book\ncy,pear\n"})
    assert cells("log") == {"user": ["ann", "bob", "cy"], "item": ["fig", "book", "pear"]}
    write({"bare/day=1/part-0.csv": "1,2,\n", "bare/day=__HIVE_DEFAULT_PARTITION__/part-0.csv": "3,4,5\n"})
    assert cells("bare") == {"1": ["1", "3"], "2": ["2", "4"], "3": [None, "5"], "day": ["1", None]}


def test_partitioned_parquet_as_a_folder_a_list_and_a_dataset():
    parquet.write_to_dataset(TYPED, "log", partition_cols=["day"])
    opened = dataset.dataset("log", partitioning="hive")
    for source in ("log", "log/day=*/*.parquet", sorted(Path("log").glob("*/*")), opened, opened.scanner()):
        assert cells(source) == CELLS
    assert cells("log/day=2024-01-03") == {"user": ["cy"], "item": ["fig"], "day": ["2024-01-03"]}
    table = read_table("log")
    assert table.place(3).startswith("row 1 of log/day=2024-01-03/")
    assert table.typed.column_names == ["user", "item", "day"]


def test_brackets_and_stars_in_a_name_are_that_file():
    write({"r[1].csv": WHOLE, "r1.csv": HEADER + FIRST, "r*.csv": WHOLE, "x[1]/part-0.csv": WHOLE, "a:b.csv": WHOLE})
    for source in ("r[1].csv", "r[1]*", "r*.csv", "x[1]", "x[1]/*.csv", "a:b.csv", ["r[1].csv", "./r[1].csv"]):
        assert cells(source) == CELLS
    Path("r[1].csv").unlink()
    with pytest.raises(NextlikeError, match=r"There is no file r\[1\].csv"):
        cells("r[1].csv")


REFUSED = {
    "log/part-1.csv seems cut short": {"part-0.csv": "user,item\n1,234\n", "part-1.csv": "user,item\n5,6"},
    "log/part-0.csv seems cut short": {"part-0.csv": "user,item\n1,2", "part-1.csv": "user,item\n5,678\n"},
    "log/part-2.csv seems cut short": {"part-0.csv": WHOLE, "part-2.csv": "user,it"},
    "log/part-1.csv, line 1: found 2 fields": {"part-0.csv": WHOLE, "part-1.csv": "u1,i"},
    "log/part-1.parquet is empty": {"part-0.csv": WHOLE, "part-1.parquet": ""},
    "log/part-1.csv.gz is empty": {"part-0.csv": WHOLE, "part-1.csv.gz": ""},
    "log/part-1.parquet is a damaged": {"part-0.csv": WHOLE, "part-1.parquet": TYPED.to_pandas().to_parquet()[:-9]},
    "log/june.csv is empty": {"july.csv": WHOLE, "june.csv": ""},
    "log has no rows": {"_SUCCESS": "", "part-0.csv": HEADER},
    "has not finished": {"part-0.csv": WHOLE, "_temporary/0/part-1.csv": WHOLE},
    "Delta Lake": {"part-0.csv": WHOLE, "_delta_log/0.json": "{}"},
    "movies.csv has other columns.*--sql": {"log.csv": WHOLE, "movies.csv": "item,title\nfig,A fig\n"},
    "stock.csv has other columns": {"log.csv": WHOLE, "stock.csv": "item,day\nfig,2024-01-01\n"},
    "tags.csv has other columns": {"stars.csv": "user,item,rating\n1,2,3\n", "tags.csv": "user,item,tag\n1,2,fun\n"},
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(message):
    write({f"log/{name}": content for name, content in REFUSED[message].items()})
    with pytest.raises(NextlikeError, match=message):
        cells("log")


def test_a_name_that_is_not_utf8():
    write({"caf\udce9.csv": WHOLE})
    assert cells("caf\udce9.csv") == CELLS


def test_a_pattern_that_matches_nothing_and_a_loop_of_links():
    with pytest.raises(NextlikeError, match=r"No file matches logs/\*.csv"):
        cells("logs/*.csv")
    with pytest.raises(NextlikeError, match="name is empty"):
        cells("")
    Path("loop").symlink_to(".")
    with pytest.raises(NextlikeError, match="loop of links"):
        cells(".")


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(sizes=st.lists(st.integers(0, 40), min_size=1, max_size=6).filter(any))
def test_parts_of_any_size_come_in_order_in_pieces_of_the_usual_size(sizes):
    frames = [pd.DataFrame({"part": number, "row": range(size)}) for number, size in enumerate(sizes)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pieces, "PIECE_BYTES", 320)  # ten rows
        read = list(read_pieces(frames))
    assert pieces.join_pieces(read).typed.equals(pd.concat([frame for frame in frames if len(frame)]))
    assert all(min(10, sum(sizes)) <= len(piece) < 40 for piece in read)


@pytest.mark.parametrize(
    ("values", "extra"),
    [([1, 1, 1], {}), ([4.5, 2, 4.5], {"rating": ["4.5", "2", "4.5"]}), ([1, 1, 70], {"count": ["1", "1", "70"]})],
)
def test_a_sparse_matrix_is_users_by_items(values, extra):
    matrix = sparse.coo_array(([*values, 0], ([0, 0, 3, 4], [1, 2, 1, 0])))
    for kind in (sparse.coo_array, sparse.csr_matrix, sparse.csc_array, sparse.dok_array):
        assert cells(kind(matrix)) == {"user": ["0", "0", "3"], "item": ["1", "2", "1"], **extra}
    assert matrix.nnz == 4


def test_a_model_of_a_matrix_answers_in_its_numbers():
    log = clean().drop_duplicates(["user_id", "item_id"])
    matrix = sparse.csr_array((log["rating"], (log["user_id"].factorize()[0], log["item_id"].factorize()[0])))
    model = quick_fit(matrix, "popular")
    listed = model.recommend(users=[3], k=5)["item"]
    assert (len(listed), listed.dtype.kind) == (5, "i")
    assert not matrix[[3]][:, listed.to_numpy()].nnz
