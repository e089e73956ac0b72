"""Sources of several pieces, made so by a small piece size, give what reading them whole gives."""

import csv
import gzip
import json
import mmap
import shutil
import sys
import tempfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from log_helpers import CASES, listing, pieces_of, read, read_table, rows_of, said, write
from simulators import START, customers, fans, fit_log, funnel, impressions, shop

import nextlike
from nextlike.data.fields import Fields
from nextlike.errors import NextlikeError
from nextlike.ingest.large import log as large_log
from nextlike.parsing.groups import argsort_by
from nextlike.sources.reading import read_pieces
from nextlike.storage.contents import pack_preprocessor
from nextlike.storage.model_file import read_model, write_model

PROPERTY = settings(max_examples=40, derandomize=True, deadline=None, database=None, phases=[Phase.generate])


def outcome(function):
    try:
        return function()
    except NextlikeError as error:
        return str(error)


def as_read(source, **options):
    table = read_table(source, known_names=["id"], **options)
    cells = {name: column.to_pylist() for name, column in table.columns.items()}
    return cells, [table.place(row) for row in range(len(table))], table.notes


def everything(dataset):
    meta, arrays = pack_preprocessor(dataset.preprocessor)
    for name, column in (dataset.events.columns() | {"of items": dataset.item_fields}).items():
        is_fields = isinstance(column, Fields)
        arrays |= {f"{name} tokens": column.tokens, f"{name} weights": column.weights} if is_fields else {name: column}
    exact = {name: (array.dtype, array.shape, array.tobytes()) for name, array in arrays.items()}
    return {"findings": dataset.findings, "users": dataset.events.users, "meta": meta} | exact


def is_mapped(array):
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(getattr(array, "obj", array), mmap.mmap)


def assert_same_in_pieces(source, size, *sides, **options):
    whole = read(source, *sides, **options)
    with pieces_of(size):
        assert len(list(read_pieces(source))) > 2
        large = read(source, *sides, **options)
    assert everything(large) == everything(whole)
    return large


def ratings(rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    columns = {name: rng.integers(1, top, rows) for name, top in (("user", 150), ("item", 90), ("rating", 6))}
    return pd.DataFrame(columns | {"time": START + 3600 * rng.integers(60, size=rows)})


@pytest.mark.parametrize("name", sorted(path.name for path in CASES.iterdir()))
def test_cases(name):
    size = 60_000 if name.endswith(".gz") else 2000
    whole = outcome(lambda: everything(read(CASES / name)))
    with pieces_of(size):
        in_pieces = outcome(lambda: everything(read(CASES / name)))
    if name == "ambiguous_dates.csv":  # every date is, so any line may be named
        whole, in_pieces = (message.partition(" is ambiguous")[2] for message in (whole, in_pieces))
    assert in_pieces == whole


ROWS = "".join(f'{row},"caf\xe9\n{row}",\'=x\n' if row % 7 == 3 and row > 20 else f"{row},a,b\n" for row in range(90))
UNTIDY = "Orders\n\nid,text,more\n" + ROWS + "\n,,\nid,text,more\n" + ROWS + "Total,1,2\n"
RECORDS = [{"id": row, "by": {"name": "ann"}} | ({"late": 1.5} if row > 60 else {}) for row in range(90)]
TEXTS = {
    "untidy": UNTIDY.encode(),
    "crlf": UNTIDY.replace("\n", "\r\n").encode(),
    "cr": UNTIDY.replace("\n", "\r").encode(),
    "utf-16": UNTIDY.replace("\n", "\r\n").encode("utf-16"),
    "cp1252": UNTIDY.encode("cp1252"),
    "gzip": gzip.compress(UNTIDY.encode()),
    "backslashes": ("id,text\n" + '1,"say \\"hi\\",\nBo"\n' * 60).encode(),
    "inches": ("id,text\n" + '1,7" single\n2,"a\nb"\n' * 60).encode(),
    "colons": ("1::2::3\n" * 200).encode(),
    "blank middle": ("a,b\n" + "1,2\n" * 60 + "\n" * 900 + "3,4\n" + "\n" * 900).encode(),
    "late column": ("1,2,\n" * 200 + "1,2,3\n").encode(),
    "json": "\n\n".join(map(json.dumps, RECORDS)).encode(),
    "json array": json.dumps(RECORDS, indent=1).encode(),
    "bad json": ('{"a": 1}\n' * 90 + '{"a": \n' + '{"a": 1}\n' * 90).encode(),
    "ragged": (UNTIDY + "1,2\n" + ROWS).encode(),
    "open quote": ("a,b\n" + "1,2\n" * 200 + '1,"x\n' + "1,2\n" * 200).encode(),
    "cut gzip": gzip.compress(UNTIDY.encode())[:-10],
    "parquet": ratings(100).to_parquet(),
}


@pytest.mark.parametrize("name", TEXTS)
def test_cells_places_notes_and_refusals(tmp_path, name):
    (path := tmp_path / "log").write_bytes(TEXTS[name])
    whole = outcome(lambda: as_read(path))
    for size in (150, 151, 333):
        with pieces_of(size):
            assert outcome(lambda: as_read(path)) == whole


def test_what_only_a_later_piece_shows(tmp_path):
    path = tmp_path / "log"
    with pieces_of(200):
        path.write_bytes("a,b\n1,é\n".encode() + b"1,2\n" * 200 + "1,é\n".encode("cp1252"))
        assert "line 203: the text is not utf_8" in outcome(lambda: as_read(path))
        assert as_read(path, encoding="cp1252")[0]["b"][-1] == "é"
        path.write_text("a\tb\n" + "1\t2\n" * 200 + '1\t"Al" Live\n')
        cells, _, notes = as_read(path)
        assert cells["b"][-1] == '"Al" Live'
        assert "line 202 has a stray one" in notes[0]


@PROPERTY
@given(
    texts=st.lists(st.text('a ,\r\n"\\é竿', max_size=12), min_size=20, max_size=40),
    size=st.integers(60, 120),
    encoding=st.sampled_from(["utf-8", "utf-16"]),
)
def test_cuts_fall_outside_quotes(tmp_path_factory, texts, size, encoding):
    path = tmp_path_factory.getbasetemp() / "cut.csv"
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file).writerows([["id", "text"], *enumerate(["a"] * 3 + texts)])
    whole = as_read(path)
    with pieces_of(size):
        assert as_read(path) == whole


def test_a_shop_with_guests_titles_and_feature_files():
    log = shop(60).log
    rng = np.random.default_rng(0)
    users = log["CustomerID"].astype("Int64").astype(object)
    users = users.mask(rng.random(len(log)) < 0.2, None).mask(rng.random(len(log)) < 0.05, "Guest")
    log = log.assign(CustomerID=users, Description="The " + log["StockCode"]).sample(frac=1, random_state=0)
    sides = (
        pd.DataFrame({"StockCode": ["S01", "new"], "colour": ["red", "blue"]}),
        pd.DataFrame({"CustomerID": [1, 9999], "age": [30, 40]}),
    )
    large = assert_same_in_pieces(pd.concat([log, log[:30]]), 12_000, *sides)
    assert all(said(large, topic) for topic in ("guests", "anonymous", "returns", "dropped"))
    assert is_mapped(large.events.item)
    assert type(large.events.item) is np.ndarray


@pytest.mark.parametrize(
    ("log", "options"),
    [
        (lambda: funnel(60).log, {"ignore": ("dwell", "device")}),
        (lambda: impressions(1500), {"ignore": "slot"}),
        (fans, {}),
        (fans, {"file_order": True}),
        (lambda: shop(40).log.drop(columns="CustomerID"), {}),
        (lambda: shop(40).log.drop(columns="InvoiceDate"), {}),
        (lambda: ratings().assign(rating=1), {}),
        (lambda: ratings().assign(user=lambda log: log.user.where(log.index % 3 > 0, 0)), {}),
        (lambda: ratings().assign(user=lambda log: log.user - 1), {}),
        (lambda: ratings().assign(rating=lambda log: log.rating.where(log.index != 2900, 0.5)), {}),
        (lambda: customers(1500)[0].sort_values("churn"), {"label_col": "churn"}),
        (lambda: impressions(1500), {"tabular": True}),
    ],
    ids=[
        *("funnel", "impressions", "no times", "file order", "no users", "untimed orders", "one class"),
        *("0 is a guest", "0 is a user", "a rare rating", "a table", "a log as a table"),
    ],
)
def test_simulated(log, options):
    assert_same_in_pieces(log(), 12_000, **options)


def test_feature_columns_follow_their_events():
    with pieces_of(12_000):
        log = funnel(100).log
        dataset = read(log, context="device")
    events, preprocessor = dataset.events, dataset.preprocessor
    keys = {"user": preprocessor.users.ids(events.user), "time": events.time // 10**6}
    rows = pd.DataFrame(keys).merge(log, how="left")
    for name in ("context", "details"):
        expected = preprocessor.schema.encode(name, read_table(rows))
        assert expected.given.all()
        np.testing.assert_array_equal(getattr(events, name).tokens, expected.tokens)
        np.testing.assert_array_equal(getattr(events, name).weights, expected.weights)


@settings(PROPERTY, max_examples=12)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["1", "2", "2.0", "3", "20", "guest", "", "NA"]),
            st.sampled_from(["7", "8", "8.0", "9", "10", ""]),
            st.sampled_from(["o1", "o2", "o3", "o4", ""]),
            st.sampled_from(["1", "5", ""]),
        ),
        min_size=30,
        max_size=50,
    )
)
def test_any_log(tmp_path_factory, rows):
    first = [(user, item, "", item[0]) for user in ("1", "2", "3", "20") for item in ("37", "48", "59")]
    last = [("1", item, "o5", "5") for item in ("37", "48")]  # an order column that stays empty has no role
    lines = "\n".join(map(",".join, [("user", "item", "order_id", "rating"), *first, *rows, *last]))
    path = write(tmp_path_factory.getbasetemp(), lines)
    whole = everything(read(path, file_order=True))
    with pieces_of(120):
        assert everything(read(path, file_order=True)) == whole


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda log: log.assign(time=log.time.astype(object).where(log.index != 2500, "soon")), "row 2501"),
        (lambda log: log.assign(rating=log.rating.astype(object).where(log.index != 2500, "good")), "row 2501"),
        (lambda log: log.assign(rating=log.rating.where(log.index != 2500, 99)), "is 99 in 0% of its rows (1)"),
        (lambda log: log.assign(user="guest"), "left: 3,000 rows with no user, the first on row 1."),
    ],
)
def test_refusals_count_through_all_pieces(change, message):
    log = change(ratings())
    with pieces_of(12_000):
        refusal = outcome(lambda: read(log))
    assert message in refusal
    assert refusal == outcome(lambda: read(log))


@pytest.fixture
def temporary_folder(tmp_path, monkeypatch):
    folder = tmp_path / "it's temporary"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def test_a_full_disk_names_the_cure_and_leaves_nothing(temporary_folder):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pieces_of(12_000):
            refusal = outcome(lambda: read(ratings()))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "File too large" in refusal
    assert "TMPDIR" in refusal
    assert not list(temporary_folder.iterdir())


def test_the_text_on_disk_is_private_and_what_a_kill_left_is_removed(temporary_folder, tmp_path, monkeypatch):
    sort = large_log.sort_into_batches
    modes = []

    def copy_and_sort(*arguments):
        modes.extend(path.parent.stat().st_mode & 0o777 for path in temporary_folder.rglob("*.arrow"))
        shutil.copytree(temporary_folder, tmp_path / "at the kill", dirs_exist_ok=True)
        return sort(*arguments)

    with pieces_of(12_000):
        with monkeypatch.context() as patch:
            patch.setattr(large_log, "sort_into_batches", copy_and_sort)
            assert is_mapped(read(ratings()).events.time)
        assert set(modes) == {0o700}
        assert not list(temporary_folder.iterdir())
        shutil.copytree(tmp_path / "at the kill", temporary_folder, dirs_exist_ok=True)
        read(ratings())
    assert not list(temporary_folder.iterdir())


def test_any_column_names_and_a_column_that_comes_late(tmp_path):
    names = {"user": 'who"; --', "item": "row_number", "rating": "ROW_NUMBER"}
    records = ratings(600).rename(columns=names).to_dict("records")
    records[-1]["piece"] = "late"
    path = write(tmp_path, "\n".join(map(json.dumps, records)), "log.jsonl")
    options = {"user_col": names["user"], "item_col": names["item"], "label_col": names["rating"]}
    whole = read(path, **options)
    with pieces_of(4000):
        large = read(path, **options)
    assert is_mapped(large.events.item)
    assert listing(large, "user", "item", "time", "grade") == listing(whole, "user", "item", "time", "grade")


def test_a_small_log_does_not_import_duckdb(monkeypatch):
    for name in ("log", "database", "queries"):
        monkeypatch.delitem(sys.modules, f"nextlike.ingest.large.{name}")
    monkeypatch.setitem(sys.modules, "duckdb", None)
    assert len(read(ratings()).events)
    with pieces_of(12_000), pytest.raises(ImportError):
        read(ratings())


@pytest.mark.parametrize("form", ["csv", "pandas", "arrow"])
def test_rows_to_predict_for(tmp_path, form):
    preprocessor = read(impressions(500), context="slot").preprocessor
    asked = impressions(2000, seed=1)[["item", "user"]]
    source = {"csv": write(tmp_path, asked.to_csv(index=False)), "pandas": asked[::-1], "arrow": pa.table(asked)}[form]
    whole = rows_of(preprocessor, source)
    with pieces_of(3000):
        parts = list(preprocessor.read_rows_in_pieces(source))
    assert len(parts) > 2
    pd.testing.assert_frame_equal(pd.concat(part.frame for part in parts), whole.frame)
    assert np.concatenate([part.item for part in parts]).tolist() == whole.item.tolist()
    assert [note for part in parts for note in part.notes] == whole.notes != []


@pytest.mark.filterwarnings("error")
def test_a_mapped_log_is_fitted_saved_and_updated(tmp_path):
    small = {"epochs": 1, "layers": 0, "width": 8}
    with pieces_of(12_000):
        fit_log(ratings(1500), small).save(tmp_path / "model")
    models = [nextlike.load(tmp_path / "model"), fit_log(ratings(1500), small)]
    for _ in range(2):
        pd.testing.assert_frame_equal(*(model.recommend([1]) for model in models))
        for model in models:
            model.update(ratings(50, seed=1))


def test_a_constant_column_is_stored_as_one_row(tmp_path):
    ones = np.broadcast_to(np.float32([[1, 2]]), (10**6, 2))
    write_model(file := tmp_path / "file", {}, {"ones": ones})
    assert file.stat().st_size < 1000
    np.testing.assert_array_equal(read_model(file)[1]["ones"], ones, strict=True)
    file.write_bytes(file.read_bytes().replace(b"1000000", b"1000001"))
    with pytest.raises(NextlikeError, match="damaged"):
        read_model(file)


@PROPERTY
@given(st.lists(st.tuples(*[st.sampled_from([-(2**63), -1, 0, 1, 2**62])] * 2, st.integers(0, 2)), max_size=30))
def test_sorting_agrees_with_numpy(rows):
    keys = np.array(rows, np.int64).reshape(-1, 3).T
    assert argsort_by(*keys).tolist() == np.lexsort(keys[::-1]).tolist()


def test_a_log_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(large_log, "MAX_ROWS", 599)
    with pieces_of(2_000), pytest.raises(NextlikeError, match="more than 599 rows"):
        read(CASES / "clean.csv")
