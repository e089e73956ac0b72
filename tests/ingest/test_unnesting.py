"""Lists, nested objects, ragged lines and matrices give the events that a row for each would."""

import csv
import datetime
import io
import json
import shlex
from collections import Counter
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from log_helpers import listing, pieces_of, read, read_table, said, write

import nextlike
from nextlike.errors import NextlikeError
from nextlike.ingest.data_kind import LOG, TABLE

LAYOUTS = Path(__file__).parent.parent / "layouts"
TITLES = [f"{colour} {thing}" for colour in ("Amber", "Birch", "Dune", "Fern") for thing in ("Mug", "Lamp", "Tray")]
TINY = {"settings": {"epochs": 1, "width": 8}, "quiet": True}


def make_orders(count=60, seed=0):
    """Each is a user, a time and some items."""
    rng = np.random.default_rng(seed)
    start = datetime.datetime(2024, 1, 13) + datetime.timedelta(days=100 * seed)
    return [
        (
            int(rng.integers(1, 13)),
            (start + datetime.timedelta(hours=7 * number)).isoformat(),
            (101 + rng.choice(12, rng.integers(1, 6), replace=False)).tolist(),
        )
        for number in range(count)
    ]


ORDERS = make_orders()
PAIRS = Counter((str(user), str(item)) for user, _, items in ORDERS for item in items)


def pairs(dataset):
    return Counter((str(user), str(item)) for user, item in listing(dataset, "user", "item"))


def counts(dataset):
    preprocessor = dataset.preprocessor
    return len(dataset.events), len(preprocessor.users) - 1, len(preprocessor.items) - 1


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **dialect).writerows(rows)
    return text.getvalue()


def as_lines(records):
    return "\n".join(map(json.dumps, records))


def offers(source, **options):
    """The values of --unnest in the commands that a refusal offers."""
    with pytest.raises(NextlikeError) as refusal:
        read(source, **options)
    commands = [shlex.split(line) for line in str(refusal.value).splitlines() if line.startswith("    nextlike fit")]
    assert all(command[2:4] == [str(source), "--unnest"] for command in commands)
    return [command[4] for command in commands]


def shopify(orders):
    return [
        {
            "id": 5000 + number,
            "created_at": f"{time}-05:00",
            "customer": {"id": user, "first_name": f"Name {user}"},
            "tax_lines": [{"title": "VAT", "rate": 0.2}],
            "line_items": [
                {"id": number * 1000 + item, "product_id": item, "title": TITLES[item - 101], "quantity": 1}
                for item in items
            ],
        }
        for number, (user, time, items) in enumerate(orders)
    ]


@pytest.mark.parametrize(
    ("name", "options", "expected", "topic", "text"),
    [
        ("basket_in_cell.csv", {}, (440, 38, 40), "unnested", "each entry of products"),
        ("basket_per_line.csv", {}, (440, 0, 40), "anonymous", "150 anonymous baskets"),
        ("user_per_line.txt", {}, (440, 38, 40), "time", "the order of the rows"),
        ("ga4_nested.jsonl", {}, (513, 35, 40), "like", "49 of 358 funnels"),
        ("wide_ones.csv", {"unnest": "matrix"}, (480, 40, 40), "unnested", "a column for each item"),
        ("wide_ratings.csv", {}, (480, 40, 40), "like", "194 of 480"),
        ("pretty_objects.json", {}, (80, 19, 36), "time", "from 2024-01-13"),
        ("wrapped.json", {}, (80, 19, 36), "file", "under 'reviews'"),
        ("half_converted_dates.xlsx", {}, (440, 38, 40), "time", "from 2024-01-13 to 2024-05-06"),
    ],
)
def test_real_layouts(name, options, expected, topic, text):
    dataset = read(LAYOUTS / name, **options)
    assert counts(dataset) == expected
    assert text in said(dataset, topic)


@pytest.mark.parametrize(
    "spell",
    [
        "|".join,
        ", ".join,
        ";".join,
        " ".join,
        json.dumps,
        repr,
        lambda items: str(np.array(items)),
        lambda items: str(np.array(items, int)),
        lambda items: str(list(map(int, items))),
        lambda items: "{" + ",".join(items) + "}",
    ],
)
def test_lists_in_cells_in_any_spelling(tmp_path, spell):
    rows = [(user, time, spell(list(map(str, items)))) for user, time, items in ORDERS]
    assert pairs(read(write(tmp_path, as_csv([("user_id", "date", "product_ids"), *rows])))) == PAIRS


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame, pa.Table.from_pylist])
def test_lists_in_frames_keep_integer_ids_and_odd_titles(make_frame):
    dataset = read(make_frame([{"user": user, "time": time, "items": items} for user, time, items in ORDERS]))
    assert Counter(listing(dataset, "user", "item")) == {(int(user), int(item)): n for (user, item), n in PAIRS.items()}
    titled = [{"user": user, "items": [f'Mug | {item}, "big"' for item in items]} for user, _, items in ORDERS]
    assert pairs(read(make_frame(titled))) == {(user, f'Mug | {item}, "big"'): n for (user, item), n in PAIRS.items()}


def write_parquet(folder, records):
    pyarrow.parquet.write_table(pa.Table.from_pylist(records), folder / "orders.parquet")
    return folder / "orders.parquet"


ORDER_EXPORTS = {
    "lines": lambda folder, records: write(folder, as_lines(records), "orders.jsonl"),
    "wrapped": lambda folder, records: write(folder, json.dumps({"orders": records, "count": 1}), "orders.json"),
    "pages": lambda folder, records: write(folder, as_lines([{"orders": records[:9]}, {"orders": records[9:]}])),
    "indented": lambda folder, records: write(folder, json.dumps(records, indent=2), "orders.json"),
    "parquet": write_parquet,
    "pandas": lambda folder, records: pd.DataFrame(records),
    "pandas from parquet": lambda folder, records: pd.read_parquet(write_parquet(folder, records)),
    "pandas to csv": lambda folder, records: write(folder, pd.DataFrame(records).to_csv(index=False)),
    "polars": lambda folder, records: pl.DataFrame(records),
}


@pytest.mark.parametrize("export", ORDER_EXPORTS)
def test_orders_with_their_lines(tmp_path, export):
    dataset = read(ORDER_EXPORTS[export](tmp_path, shopify(ORDERS)))
    roles = dataset.preprocessor.schema.roles
    assert (roles.user, roles.item, roles.strength) == ("customer.id", "product_id", "quantity")
    assert pairs(dataset) == PAIRS
    assert "without tax_lines" in said(dataset, "unnested")


@pytest.mark.parametrize("as_text", [False, True])
def test_a_tracker_names_one_product_in_a_view_and_lists_them_in_an_order(tmp_path, as_text):
    events = []
    for number, (user, time, items) in enumerate(ORDERS):
        properties = {"product_id": items[0]}
        if number % 2:
            properties = {"order_id": number, "products": [{"product_id": item} for item in items]}
        name = "Order Completed" if number % 2 else "Product Viewed"
        properties = json.dumps(properties) if as_text else properties
        events.append({"userId": user, "event": name, "timestamp": time, "properties": properties})
    events.append({"userId": 1, "event": "Signed In", "timestamp": ORDERS[-1][1], "properties": None})
    dataset = read(write(tmp_path, as_lines(events), "events.jsonl"))
    taken = [(user, items if number % 2 else items[:1]) for number, (user, _, items) in enumerate(ORDERS)]
    assert pairs(dataset) == Counter((str(user), str(item)) for user, items in taken for item in items)


def test_lists_of_ratings_and_times_go_with_their_items():
    rows = [
        {"user": number, "movies": items, "ratings": [1 + item % 5 for item in items], "timestamps": times}
        for number, (_, _, items) in enumerate(ORDERS)
        for times in [[1_700_000_000 - item for item in items]]
    ]
    dataset = read(pd.DataFrame(rows))
    expected = [(row["user"], item, item % 5 >= 3) for row in rows for item in sorted(row["movies"], reverse=True)]
    assert listing(dataset, "user", "item", "label") == expected


@pytest.mark.parametrize("entry", ["{1} x {0}", "{0} \N{MULTIPLICATION SIGN}{1}", "{0} (x{1})"])
def test_an_entry_may_give_its_quantity(entry):
    rows = [
        (user, time, ", ".join(entry.format(TITLES[item - 101], 1 + user % 3) for item in items))
        for user, time, items in ORDERS
    ]
    dataset = read(pd.DataFrame(rows, columns=["user", "time", "products"]))
    assert pairs(dataset) == {(user, TITLES[int(item) - 101]): count for (user, item), count in PAIRS.items()}
    assert dataset.preprocessor.schema.roles.strength == "quantity"


def test_a_list_for_each_user_or_each_column(tmp_path):
    by_user = {}
    for user, item in PAIRS:
        by_user.setdefault(user, []).append(item)
    by_column = dict(zip(["user", "item"], zip(*PAIRS, strict=True), strict=True))
    after_a_tab = "\n".join(f"{user}\t{','.join(items)}" for user, items in by_user.items())
    for text in (json.dumps(by_user), json.dumps(by_column), after_a_tab):
        assert pairs(read(write(tmp_path, text))) == Counter(set(PAIRS))


def test_items_with_their_reviews():
    reviews = {item: [] for item in range(101, 113)}
    for user, item in PAIRS:
        reviews[int(item)].append({"user_id": user, "rating": 1 + int(user) % 5})
    dataset = read(pd.DataFrame({"item_id": list(reviews), "reviews": list(reviews.values())}))
    assert pairs(dataset) == Counter(set(PAIRS))


BASKETS = [[TITLES[item - 101] for item in items] for _, _, items in ORDERS]
PADDED = [basket + [""] * (5 - len(basket)) for basket in BASKETS]
ONE_HOT = pd.DataFrame([{title: title in basket for title in TITLES} for basket in BASKETS])


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (as_csv(BASKETS), {}),
        (as_csv(BASKETS, delimiter="\t"), {}),
        (as_csv(BASKETS, delimiter=";", quoting=csv.QUOTE_ALL), {}),
        (as_csv([["items"], *BASKETS]), {}),
        (as_csv(PADDED), {}),
        ("Exported on Monday\n\n" + as_csv(BASKETS), {}),
        ("sep=,\n" + as_csv(BASKETS), {}),
        (as_csv([[f"Item {place}" for place in range(1, 6)], *PADDED]), {}),
        (as_csv([["items"], *([", ".join(basket)] for basket in BASKETS)]), {}),
        (as_csv([[f"T{number}", *basket] for number, basket in enumerate(BASKETS)]), {"unnest": "orders"}),
        (ONE_HOT.to_csv(index=False), {"unnest": "matrix"}),
        (ONE_HOT.astype(int).to_csv(), {"unnest": "matrix"}),
        (ONE_HOT.map({True: "x", False: ""}.get).to_csv(index_label="order_id"), {}),
    ],
    ids=range(13),
)
def test_baskets_without_users(tmp_path, text, options):
    dataset = read(write(tmp_path, text), **options)
    found = {}
    for owner, item in zip(dataset.events.user, dataset.preprocessor.items.ids(dataset.events.item), strict=True):
        found.setdefault(owner, []).append(item)
    assert sorted(map(sorted, found.values())) == sorted(map(sorted, BASKETS))


RATINGS = pd.DataFrame(
    [(int(user), int(item), 1 + (int(user) + int(item)) % 5) for user, item in PAIRS if (int(user) * int(item)) % 3],
    columns=["user_id", "item_id", "rating"],
)
RATINGS = pd.concat([RATINGS, RATINGS.assign(user_id=RATINGS.user_id + 20, item_id=RATINGS.item_id + 20)])
PIVOT = RATINGS.pivot(index="user_id", columns="item_id", values="rating")


@pytest.mark.parametrize(
    "source",
    [
        PIVOT.reset_index().iloc[:, ::-1].assign(remark="checked"),
        PIVOT,
        PIVOT.fillna(0),
        PIVOT.T,
        PIVOT.to_csv(),
        PIVOT.to_csv(index_label=""),
        PIVOT.fillna(0).to_csv(sep=";"),
    ],
    ids=range(7),
)
def test_ratings_matrices(tmp_path, source):
    dataset = read(write(tmp_path, source) if isinstance(source, str) else source)
    found = {(int(user), int(item)): label for user, item, label in listing(dataset, "user", "item", "label")}
    assert found == {(user, item): rating > 3 for user, item, rating in RATINGS.itertuples(index=False)}


def test_a_zero_beside_empty_cells_is_a_dislike():
    dataset = read((PIVOT > 3).astype(int).where(PIVOT.notna()))
    assert len(dataset.events) == len(RATINGS)
    assert dataset.events.label.sum() == (RATINGS.rating > 3).sum()


@pytest.mark.parametrize(
    "frame",
    [
        ONE_HOT.astype(int).assign(churn=[0, 1] * 30),
        ONE_HOT.astype(int).assign(answered=["yes", "no"] * 30),
        ONE_HOT.astype(int).assign(age=range(20, 80), answered=[0, 1] * 30),
        ONE_HOT.astype(int).add_prefix("has_").assign(answered=[0, 1] * 30),
        ONE_HOT.astype(int).add_prefix("colour_").assign(answered=[0, 1] * 30),
        ONE_HOT.astype(int).assign(kind=["spam", "ham"] * 30),
        (~ONE_HOT).astype(int).assign(answered=[0, 1] * 30),
        pd.DataFrame({"customer_id": range(60), "products": BASKETS, "churn": [0, 1] * 30}),
    ],
    ids=range(8),
)
def test_a_plain_table_stays_one(frame):
    dataset = read(frame)
    assert dataset.preprocessor.kind == TABLE
    assert len(dataset.events) == 60


def test_lists_that_are_no_baskets_stay_whole():
    log = pd.DataFrame(
        [(user, item, time) for user, time, items in ORDERS for item in items], columns=["user", "item", "time"]
    )
    genres = log.item.map(lambda item: "|".join(["Comedy", "Drama", "Action"][item % 3 :]))
    dataset = read(log.assign(genres=genres, related_products=log.item.map(lambda item: [item + 1, item + 2])))
    assert (dataset.preprocessor.kind, pairs(dataset)) == (LOG, PAIRS)
    assert "genres" in dataset.preprocessor.schema.roles.item_columns
    for spell in ("Mug, size {}".format, lambda item: f"{item}|{213 - item}"):
        assert counts(read(log.assign(item=log.item.map(spell)))) == (len(log), 12, 12)


def test_a_table_with_a_few_broken_lines_is_still_refused(tmp_path):
    lines = [f"{user},{items[0]},{1 + user % 5}" for user, _, items in ORDERS]
    lines[7], lines[20] = "3,105", "3,105,4,4"
    with pytest.raises(NextlikeError, match="line 8: found 2 fields"):
        read(write(tmp_path, "\n".join(lines)))


def test_a_doubt_is_asked_and_each_answer_reads(tmp_path):
    assert offers(LAYOUTS / "wide_ones.csv") == ["matrix", "none"]
    assert read(LAYOUTS / "wide_ones.csv", unnest="none").preprocessor.kind == TABLE
    numbers = write(tmp_path, PIVOT.fillna(0).to_csv(header=False, index=False))
    assert offers(numbers) == ["matrix"]
    assert len(read(numbers, unnest="matrix").events) == len(RATINGS)
    lines = write(tmp_path, as_csv([[f"u{user}", *items] for user, _, items in ORDERS]))
    assert offers(lines) == ["histories", "orders", "baskets"]
    assert pairs(read(lines, unnest="histories")).total() == PAIRS.total()
    rows = [(user, time, "|".join(map(str, items))) for user, time, items in ORDERS]
    cells = write(tmp_path, as_csv([("user", "time", "item_id"), *rows]))
    assert offers(cells) == ["item_id", "none"]
    assert pairs(read(cells, unnest="item_id")) == PAIRS
    assert len(read(cells, unnest="none").events) == len(ORDERS)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("user,items\n1,a|b\n1,b|a", {"unnest": "goods"}, "--unnest takes none, matrix or a column.*user, items"),
        ("user,a,b\n1,1,0\n2,1,lots", {"unnest": "matrix"}, "line 3, column 'b': 'lots' is no number or mark"),
        ('[{"user": 1, "item": 2},\n{"user": 1, "item": 3}\n', {}, "ends inside its array"),
        ('{\n"user": 1}\n{\n"user": 1,,\n}', {}, "line 4: not valid JSON"),
        (as_lines([{"user": 1}] * 2) + "\n" + '{"a":' * 40 + "1" + "}" * 40, {}, "limit of 32 levels"),
        (as_lines([{"user": 1}] * 2) + '\n{"a":' + "[" * 200_000 + "]" * 200_000 + "}", {}, "limit of 32 levels"),
        (as_lines([{"items": [{"items": [{"items": [{"items": [{"items": [{"a": 1}]}]}]}]}]}] * 2), {}, "4 steps"),
        ('{"orders": []}', {}, "has no rows"),
    ],
    ids=range(8),
)
def test_bad_input_gets_its_cause(tmp_path, text, options, message):
    with pytest.raises(NextlikeError, match=message):
        read(write(tmp_path, text), **options)


@pytest.mark.parametrize("export", ["lines", "indented", "parquet"])
def test_a_large_log_is_unnested_piece_by_piece(tmp_path, export):
    orders = make_orders(400)
    source = ORDER_EXPORTS[export](tmp_path, shopify(orders))
    whole = sorted(listing(read(source), "user", "item", "time"))
    with pieces_of(16_000):
        assert sorted(listing(read(source), "user", "item", "time")) == whole
    assert len(whole) == sum(len(items) for _, _, items in orders)


def spell_orders(folder, orders):
    return write(folder, json.dumps({"orders": shopify(orders)}), "orders.json")


def spell_cells(folder, orders):
    return write(folder, as_csv([("user", "items"), *((user, ",".join(map(str, items))) for user, _, items in orders)]))


def spell_lines(folder, orders):
    return write(folder, as_csv([items for _, _, items in orders], delimiter=" "))


@pytest.mark.parametrize("spell", [spell_orders, spell_cells, spell_lines])
def test_a_saved_model_unnests_later_files(tmp_path, spell):
    nextlike.fit(spell(tmp_path, ORDERS), output=tmp_path / "m.nextlike", **TINY)
    model = nextlike.load(tmp_path / "m.nextlike")
    later = spell(tmp_path, [(1, "2024-06-01T10:00:00", [101, 102, 103]), (2, "2024-06-02T10:00:00", [104, 105, 106])])
    before = len(model._histories.events)
    for _ in range(2):
        assert len(model.update(later, train=False)._histories.events) == before + 6


def test_one_later_line_is_split_only_as_the_training_lines_were(tmp_path):
    preprocessor = read(LAYOUTS / "basket_per_line.csv").preprocessor
    for line in ("Amber Soap", "Amber Soap,Grey Tray"):
        parsed = preprocessor.read_events(write(tmp_path, line))
        assert sorted(parsed.items.ids(parsed.events.item)) == line.split(",")


def test_a_later_matrix_may_have_new_items_or_be_a_log():
    preprocessor = read(PIVOT).preprocessor
    matrix = pd.DataFrame({"user_id": [1, 2], "101": [5, None], "999": [None, 2]})
    log = pd.DataFrame({"user_id": [1, 2], "item_id": [101, 999], "rating": [5, 2]})
    for later in (matrix, log):
        parsed = preprocessor.read_events(later)
        assert parsed.items.ids(parsed.events.item).tolist() == [101, 999]
        assert parsed.events.label.tolist() == [1, 0]


ENTRIES = st.text("ab1 ,;|'\"\\[]é", min_size=1, max_size=5).map(lambda text: f"x{text}x")


@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.lists(st.lists(ENTRIES, min_size=1, max_size=4, unique=True), min_size=2, max_size=5))
def test_any_listed_text_comes_back_as_an_item(lists):
    lists = [["a", "b"], *lists]
    expected = Counter((str(user), item) for user, items in enumerate(lists, 1) for item in items)
    for spell in (list, json.dumps, repr, lambda items: [{"sku": item} for item in items]):
        frame = pd.DataFrame({"user": range(1, len(lists) + 1), "items": list(map(spell, lists))})
        assert pairs(read(frame, unnest="items")) == expected
        assert pairs(read(pa.Table.from_pandas(frame), unnest="items")) == expected


@pytest.mark.parametrize("pattern", ["{0.month}/{0.day}/{0.year}", "{0.day}.{0.month}.{0.year}"])
def test_only_dates_that_excel_half_converted_are_swapped(tmp_path, pattern):
    days = [datetime.datetime(2024, 1, 5) + datetime.timedelta(days=3 * number) for number in range(30)]
    book = openpyxl.Workbook()
    book.active.append(["half converted", "partly typed"])
    for number, day in enumerate(days):
        half_converted = pattern.format(day) if day.day > 12 else day.replace(month=day.day, day=day.month)
        book.active.append([half_converted, pattern.format(day) if day.day > 12 and number % 2 else day])
    book.save(tmp_path / "dates.xlsx")
    for column in read_table(tmp_path / "dates.xlsx").columns.values():
        assert all(cell in (str(day), pattern.format(day)) for cell, day in zip(column.to_pylist(), days, strict=True))


@pytest.mark.parametrize("name", ["atomic.item", "atomic_genres.item"])
def test_recbole_types_are_followed(name):
    dataset = read(LAYOUTS / "atomic.inter", item_features=LAYOUTS / name)
    preprocessor = dataset.preprocessor
    assert counts(dataset) == (480, 40, 40)
    assert list(preprocessor.schema.encoders["item"].kinds.values())[-1] == "list"
    assert preprocessor.where(["class:token_seq=Comedy"]).sum() == 9
    assert preprocessor.where(["release_year:token<1965"]).sum() == 5
    assert preprocessor.titles(preprocessor.items.codes(pa.array(["1"]))).tolist() == ["Amber Mug"]
