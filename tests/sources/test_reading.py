import csv
import gzip
import io
import json
import random
import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from log_helpers import read_table

from nextlike.errors import NextlikeError
from nextlike.sources.formats.grid import MAX_COLUMNS
from nextlike.sources.formats.text import MAX_LINE_BYTES

CASES = Path(__file__).parents[1] / "cases"
PLAIN = "user,item,rating\nu1,007,4.5\nu2,NA,3\nu3,i3,\n"
PLAIN_CELLS = {"user": ["u1", "u2", "u3"], "item": ["007", "NA", "i3"], "rating": ["4.5", "3", None]}


def cells(table):
    assert all(type(column) is pa.LargeStringArray for column in table.columns.values())
    return {name: column.to_pylist() for name, column in table.columns.items()}


def rows(table):
    return [list(row) for row in zip(*cells(table).values(), strict=True)]


def places(table):
    return [table.place(row) for row in range(len(table))]


@pytest.fixture
def read(tmp_path):
    def read(content, name="log.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **options)

    return read


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, content in sheets.items():
        sheet = book.create_sheet(title)
        for row in content:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize(
    "name", ["excel_semicolon.csv", "no_header.tsv", "double_colon.dat", "messy_lines.csv", "ratings[1].csv"]
)
def test_cases_hold_the_clean_events(name):
    clean = list(csv.reader((CASES / "clean.csv").read_text().splitlines()))[1:]
    table = read_table(CASES / name)
    assert [[cell.replace(",", ".") for cell in row] for row in rows(table)] == clean
    assert table.has_header == name.endswith(".csv")
    assert bool(table.notes) == (name == "messy_lines.csv")


@pytest.mark.parametrize("name", ["ids_exact.csv", "cp1252.csv", "ids_formula_html.csv", "late_change.csv.gz"])
def test_cases_keep_their_spelling(name):
    opener = gzip.open if name.endswith(".gz") else open
    with opener(CASES / name, "rt", encoding="cp1252" if name == "cp1252.csv" else "utf-8") as file:
        assert rows(read_table(CASES / name)) == list(csv.reader(file))[1:]


def test_a_unit_beside_an_id_is_data(read):
    assert rows(read("user,size\nann,m\nbob,38\n")) == [["ann", "m"], ["bob", "38"]]


def test_adult_has_no_header_and_a_junk_line():
    table = read_table(CASES / "adult_like.test")
    assert (len(table), list(table.columns), table.place(0)) == (200, ["1", "2", "3", "4"], "line 2")
    assert cells(table)["4"].count(">50K.") == 57
    assert "Cross validator" in table.notes[0]


@pytest.mark.parametrize(
    "content",
    [
        *(PLAIN.replace(",", separator) for separator in ["\t", ";", "|", "::", ", ", " | "]),
        *(PLAIN.replace("\n", end) for end in ["\r\n", "\r", "\n\n", "\n  \n", ",\n", ",,\n"]),
        *(PLAIN.encode(encoding) for encoding in ["utf-8-sig", "utf-16"]),
        gzip.compress(PLAIN.encode()),
        PLAIN.rstrip(),
        PLAIN + "\x1a",
        PLAIN + ",,,,,\n",
        PLAIN + "Total,,7.5\n",
        "sep=^\n" + PLAIN.replace(",", "^"),
        "\n" * 500 + PLAIN,
        "Ratings\nby, shop\n\nas of 2024\nprivate\n" + PLAIN,
        "Exported:,2024-01-01,\n,,\n" + PLAIN,
        "# one, two, three, four\n" + PLAIN,
        PLAIN.replace("rating\n", "rating,\n"),
        PLAIN.replace("\n", ",\n").replace("rating,", "rating"),
        PLAIN.replace("u2", "user,item,rating\nu2"),
        *(PLAIN.replace("u1", f",,{unit}\nu1") for unit in ["-", "(stars)", "EUR"]),
        PLAIN.replace("007", ' "007" '),
        PLAIN.replace("007", "007\0\0"),
    ],
)
def test_untidy_spellings_of_one_table(read, content):
    assert cells(read(content)) == PLAIN_CELLS


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('id,t\n1, "a, ""b"""\n', [["1", 'a, "b"']]),
        ('id,t\n1,7" single\n2,12" single\n', [["1", '7" single'], ["2", '12" single']]),
        ('id,t\n1,"say \\"hi\\", Bo"\n', [["1", 'say "hi", Bo']]),
        ('id,t\n1,"C:\\"\n', [["1", "C:\\"]]),
        ('id\tt\n1\t"Weird Al" Live\n2\t"Open\n', [["1", '"Weird Al" Live'], ["2", '"Open']]),
        ("1::Fly, The: II::A|B\n2::Ring, The::C|D\n", [["1", "Fly, The: II", "A|B"], ["2", "Ring, The", "C|D"]]),
        ("1;2;3,5\n4;5;1,5\n", [["1", "2", "3,5"], ["4", "5", "1,5"]]),
        ("id,tags\n1,a;b;c\n2,d;e;f\n", [["1", "a;b;c"], ["2", "d;e;f"]]),
        ("1 10\n1 11\n", [["1", "10"], ["1", "11"]]),
        ("Jaws 2\nFly, The\nUp\n", [["Jaws 2"], ["Fly, The"], ["Up"]]),
        ("u1,,\nu2,i2,4\nu3,i3,5\n", [["u1", None, None], ["u2", "i2", "4"], ["u3", "i3", "5"]]),
        ("u1,i1,\nu2,i2,4\nu3,i3,5\n", [["u1", "i1", None], ["u2", "i2", "4"], ["u3", "i3", "5"]]),
        ("user,item\ntotal,1\ntotal,2\n", [["total", "1"], ["total", "2"]]),
        ("id,t\n1,竿告层碧竿告层碧竿告层碧竿告层碧\n", [["1", "竿告层碧" * 4]]),
    ],
)
def test_cells_that_look_like_structure(read, content, expected):
    assert rows(read(content)) == expected


@pytest.mark.parametrize(
    ("content", "options", "names"),
    [
        ("i1\ni2\n", {}, ["1"]),
        ("apple\npear\n", {}, ["1"]),
        ("sku\nA1\nB2\n", {}, ["sku"]),
        ("Item ID\napple\n", {"known_names": ["item_id"]}, ["Item ID"]),
        ("My list\n\nitem\napple\n", {"known_names": ["item"]}, ["item"]),
        ("who,what\nann,pear\n", {}, ["who", "what"]),
        ("ann,pear\nann,fig\n", {}, ["1", "2"]),
        ("x1,x2\n7,8\n", {}, ["x1", "x2"]),
        ("9,034545104X,0\n8,155061224,5\n", {}, ["1", "2", "3"]),
        ("1,2,like\n3,4,like\n", {"known_names": ["like"]}, ["1", "2", "3"]),
        (",user,item\n0,u1,i1\n1,u2,i2\n", {}, ["column 1", "user", "item"]),
        ("a,a,,a\n1,2,,3\n", {}, ["a", "a (2)", "a (3)"]),
        ("#user,item\n1,2\n", {}, ["#user", "item"]),
    ],
)
def test_header(read, content, options, names):
    assert list(read(content, **options).columns) == names


def test_places_are_true_lines(read):
    table = read('Title\n\nid,text\n1,"a\n\nb"\n\n  \n2,c\r\n,\nid,text\n3,"d\ne"\n4,f')
    assert rows(table) == [["1", "a\n\nb"], ["2", "c"], ["3", "d\ne"], ["4", "f"]]
    assert places(table) == ["line 4", "line 9", "line 12", "line 14"]


def test_encodings(read):
    late_accent = "id,name\n" + "1,plain\n" * 20_000 + "2,café\n"
    assert rows(read(late_accent.encode("cp1252")))[-1] == rows(read(late_accent))[-1] == ["2", "café"]
    assert rows(read("id,name\n1,Łódź\n".encode("cp1250"), encoding="cp1250")) == [["1", "Łódź"]]
    with pytest.raises(NextlikeError, match="Unknown encoding 'klingon'"):
        read(PLAIN, encoding="klingon")
    with pytest.raises(NextlikeError, match="line 20002: the text is not utf-8"):
        read(late_accent.encode("cp1252"), encoding="utf-8")


def test_a_folder_name_is_no_column(read, tmp_path):
    (tmp_path / "user=9").mkdir()
    assert cells(read(PLAIN, "user=9/log.csv")) == PLAIN_CELLS
    assert cells(read(pd.DataFrame(PLAIN_CELLS).to_parquet(), "user=9/log.parquet")) == PLAIN_CELLS


REFUSED = {
    "is empty": lambda: b"",
    "no rows": lambda: "user,item\n,\n \n",
    "no rows of data": lambda: ",,,\n,,,\n",
    "has no rows": lambda: (CASES / "header_only.csv").read_bytes(),
    "line 601: found 5 fields": lambda: (CASES / "ragged_long_last.csv").read_bytes(),
    "line 101: found 3 fields": lambda: (CASES / "ragged_short.csv").read_bytes(),
    "line 2: found 2 fields": lambda: "a,b,c\n1,2\n",
    "line 2: found 3 fields": lambda: "a,b\n1,2,3\n4,5,6\n",
    "line 1: found 2 fields": lambda: "1,2\n3,4,5\n6,7,8\n",
    "line 4: found 1 field": lambda: 'a,b\n1,"x\ny"\n2\n3,z\n',
    "line 302: found 3 fields": lambda: "a,b\n" + "1,2,\n" * 300 + "1,2,3\n",
    "line 3: the quote": lambda: 'a,b\n1,x\n2,"y\n3,z\n',
    "line 2: the quote": lambda: 'a,b\n1,"x\n2,"y"\n',
    "binary": lambda: random.Random(0).randbytes(5000),
    "is binary": lambda: bytes(5000),
    "gzip": lambda: gzip.compress(PLAIN.encode())[:-10],
    "Parquet": lambda: pd.DataFrame(PLAIN_CELLS).to_parquet()[:-10],
    "Excel": lambda: workbook(log=[["a"], [1]])[:-100],
    "line 2: not valid JSON": lambda: '{"a": 1}\n{"a": \n',
    "line 3: '5' is no object": lambda: '{"a": 1}\n\n5\n',
    "line 2: longer than the limit": lambda: "a,b\n1," + "x" * MAX_LINE_BYTES,
    "10,000 columns": lambda: ("1," * MAX_COLUMNS + "1\n") * 2,
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(read, message):
    with pytest.raises(NextlikeError, match=f"log.csv.*{message}"):
        read(REFUSED[message]())


def test_sources_that_are_no_table(tmp_path):
    for source, message in [
        (tmp_path / "gone.csv", "no file"),
        (tmp_path, "is a folder"),
        ([1, 2], "got a list"),
        (pl.LazyFrame({"a": [1]}), "collect"),
        (pd.DataFrame({"a": []}), "no rows"),
    ]:
        with pytest.raises(NextlikeError, match=message):
            read_table(source)


def test_long_and_wide_rows_within_the_limits(read):
    assert rows(read(f'id,text\n1,"{"x" * 2**20}"\n')) == [["1", "x" * 2**20]]
    assert len(read((",".join(["7"] * 2000) + "\n") * 3).columns) == 2000


@pytest.mark.parametrize("kind", ["arrow", "polars", "pandas", "parquet"])
def test_typed_values_as_text(read, kind):
    moments = [datetime(2024, 1, 2, 3, 4, 5), None]
    columns = {
        "int": ([2**63 - 1, None], pa.int64(), ["9223372036854775807", None]),
        "whole": ([17850.0, 1e20], pa.float64(), ["17850", "100000000000000000000"]),
        "float": ([0.8123, float("nan")], pa.float32(), ["0.8123", None]),
        "bool": ([True, False], pa.bool_(), ["true", "false"]),
        "text": ([" 007 ", ""], pa.string(), ["007", None]),
        "category": (["a", None], pa.dictionary(pa.int8(), pa.string()), ["a", None]),
        "time": (moments, pa.timestamp("ns"), ["2024-01-02T03:04:05", None]),
        "utc": (moments, pa.timestamp("us", "UTC"), ["2024-01-02T03:04:05Z", None]),
        "zoned": (moments, pa.timestamp("us", "Asia/Kolkata"), ["2024-01-02T08:34:05+05:30", None]),
        "date": ([date(2024, 1, 2), None], pa.date32(), ["2024-01-02", None]),
        "decimal": ([Decimal("12.00"), Decimal("0.50")], pa.decimal128(6, 2), ["12", "0.50"]),
        "list": ([["a", "b"], []], pa.list_(pa.string()), ["a|b", None]),
        "gappy list": ([[1, None, 2], None], pa.list_(pa.int64()), ["1|2", None]),
        "nothing": ([None, None], pa.null(), [None, None]),
    }
    arrow = pa.table({name: pa.array(values, type_) for name, (values, type_, _) in columns.items()})
    frame = arrow.to_pandas(integer_object_nulls=True)
    sources = {"arrow": arrow, "polars": pl.from_arrow(arrow), "pandas": frame}
    table = read(frame.to_parquet(), "log.parquet") if kind == "parquet" else read_table(sources[kind])
    assert cells(table) == {name: expected for name, (_, _, expected) in columns.items()}
    assert table.place(1) == "row 2"


def test_pandas_index_and_mixed_objects(read):
    mixed = [2**63 + 1, "007", 2.0, np.nan, pd.NaT, True]
    frame = pd.DataFrame({"item": pd.Series(mixed, dtype=object), "user": range(6)}).set_index("user")
    assert cells(read_table(frame)) == {
        "user": list("012345"),
        "item": ["9223372036854775809", "007", "2", None, None, "true"],
    }
    filtered = pd.DataFrame({"a": range(5)}).iloc[[0, 1, 4]]
    assert cells(read_table(filtered)) == cells(read(filtered.to_parquet())) == {"a": ["0", "1", "4"]}


@pytest.mark.parametrize("second_id", [7, "007", 2**64 + 1, 0.5])
def test_json_lines(read, second_id):
    records = [
        {"id": 2**53 + 1, "at": "2024-01-02T03:04:05+01:00", "tags": ["a", "b"], "by": {"name": "ann"}},
        {"id": second_id, "new": True},
    ]
    expected = {
        "id": ["9007199254740993", str(second_id)],
        "at": ["2024-01-02T03:04:05+01:00", None],
        "tags": ["a|b", None],
        "by.name": ["ann", None],
        "new": [None, "true"],
    }
    table = read("\n\n".join(map(json.dumps, records)), "log.jsonl")
    assert (cells(table), places(table)) == (expected, ["line 1", "line 3"])
    assert cells(read(json.dumps(records, indent=1), "log.json")) == expected


def test_workbook(read):
    log = [[], ["Orders"], [], ["user", "item", "at"], [17850.0, "007", datetime(2024, 1, 2, 3, 4)], [], [2, 1.5, None]]
    table = read(workbook(cover=[["Read me"]], log=log), "log.xlsx")
    assert cells(table) == {"user": ["17850", "2"], "item": ["007", "1.5"], "at": ["2024-01-02 03:04:00", None]}
    assert places(table) == ["row 5", "row 7"]
    assert "'cover'" in table.notes[0]
    with pytest.raises(NextlikeError, match="no rows"):
        read(workbook(blank=[]), "log.xlsx")


def test_a_workbooks_numbers_keep_their_digits(read):
    numbers = [0.1234567891234, 1e-12, -3.5e-11, 45000.1234567891, 2.5, 3.4999999999999996, "1.50", "007", True]
    table = read(workbook(log=[["id", "value"], *enumerate(numbers)]), "log.xlsx")
    spelled = ["0.1234567891234", "1e-12", "-3.5e-11", "45000.1234567891", "2.5", "3.5", "1.50", "007", "true"]
    assert cells(table)["value"] == spelled


def test_reading_does_not_import_torch():
    code = "import sys, nextlike.sources.reading, nextlike.sources.writing; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    texts=st.lists(st.tuples(*[st.text('ab1 ,;|:\t\n"\\é竿', max_size=6)] * 2), min_size=1, max_size=6),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_reads_what_the_csv_module_writes(tmp_path_factory, texts, separator, quoting):
    written = [[str(number), *pair] for number, pair in enumerate(texts)]
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator, quoting=quoting).writerows([["id", "left", "right"], *written])
    assert rows(read_table(path)) == [[cell.strip() or None for cell in row] for row in written]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(text=st.text('a1 ,;:\t\n\r"#{}\\\x1f\xa0', max_size=24))
def test_any_text_is_read_or_refused(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(text.encode())
    try:
        table = read_table(path, known_names=["a"])
    except NextlikeError:
        return
    assert len(rows(table)) == len(places(table)) > 0


@pytest.mark.parametrize("item", ["20°C", "iPhone壳", "10×15", "5€"])
def test_a_short_utf8_list_is_not_taken_for_windows_1252(read, item):
    table = read(f"{item}\n")
    assert (rows(table), table.notes) == ([[item]], [])


def test_a_long_nested_id_is_not_rounded(read):
    table = read('{"by": {"id": 9007199254740993}}\n{"by": {"id": 0.5}}\n', "log.jsonl")
    assert cells(table) == {"by.id": ["9007199254740993", "0.5"]}
