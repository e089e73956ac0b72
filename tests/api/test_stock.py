"""`--among` with a column that says what is in stock."""

from functools import cache

import pandas as pd
import polars as pl
import pytest
from fit_helpers import quick_fit
from log_helpers import write

import nextlike
from nextlike import NextlikeError


@cache
def model() -> nextlike.Recommender:
    return quick_fit(pd.DataFrame({"user": list("uuvvww"), "StockCode": [1, 2, 3, 4, 5, 6]}), "popular")


def listed(**controls) -> list[int]:
    return sorted(model().recommend(history=[], **controls)["item"])


@pytest.mark.parametrize(
    "name",
    [
        *("stock", "In stock?", "stock_level", "UnitsInStock", "Variant Inventory Qty", "qty_on_hand", "is_available"),
        *("availability", "Stock (units)", "Lagerbestand", "verfügbar", "Disponibilité", "existencias", "库存", "qty"),
    ],
)
def test_names_of_stock(name):
    assert listed(among=pd.DataFrame({"item": [1, 2, 3], name: [4, 0, 1]})) == [1, 3]


@pytest.mark.parametrize("name", ["out_of_stock", "Sold out", "is_discontinued", "ausverkauft", "unavailable"])
@pytest.mark.parametrize("cells", [[0, 1, 0], ["no", "yes", "no"], [None, "x", None], [None, "sold out", "in stock"]])
def test_inverted_names(name, cells):
    assert listed(among=pd.DataFrame({"item": [1, 2, 3], name: cells})) == [1, 3]


@pytest.mark.parametrize(
    "name", ["StockCode", "stock_number", "stock_id", "min_stock", "stock_value", "manage_stock", "available_from"]
)
def test_names_that_are_no_stock(name):
    assert listed(among=pd.DataFrame({"item": [1, 2, 3], name: [0, 0, 0]})) == [1, 2, 3]


@pytest.mark.parametrize(
    ("some", "none"),
    [
        ("1,200", "0"),
        ("0,5", "0,0"),
        ("3", "-2"),
        ("3", "-"),
        ("10+", "none"),
        ("<5", "0 pcs"),
        ("Only 2 left", "Sold out!"),
        ("Yes", "No"),
        ("TRUE", "FALSE"),
        ("ja", "nein"),
        ("x", ""),
        ("low", "out"),
        ("In stock (3)", "Out of Stock"),
        ("in_stock", "preorder"),
        ("instock", "onbackorder"),
        ("https://schema.org/InStock", "https://schema.org/OutOfStock"),
        ("auf Lager", "nicht verfügbar"),
        ("disponible", "épuisé"),
    ],
)
def test_cells(tmp_path, some, none):
    assert listed(among=write(tmp_path, f"item;stock\n1;{some}\n2;{none}\n3;{some}")) == [1, 3]


@pytest.mark.parametrize(
    ("text", "items"),
    [
        ("item,warehouse,stock\n1,A,0\n1,B,2\n2,A,0\n2,B,\n3,A,-5\n3,B,1", [1, 3]),
        ("Artikel,Lager,Bestand\n1,Köln,0\n1,Ulm,2\n2,Köln,0", [1]),
        ("item,stock_berlin,stock_paris\n1,0,2\n2,0,0\n3,1,", [1, 3]),
        ("item,Stock (Berlin),Stock (Paris)\n1,0,2\n2,0,0\n3,1,", [1, 3]),
        ("item,stock,discontinued\n1,5,yes\n2,5,no\n3,0,no", [2]),
        ("SKU,In stock?,Stock\n1,1,\n2,0,\n3,1,7", [1, 3]),
        ("stock,ref\n1,4\n0,5\n2,6", [4, 6]),
        ("item,available_languages\n1,en\n2,de", [1, 2]),
        ("item,stock\n1,0\n2,0", []),
    ],
)
def test_layouts(tmp_path, text, items):
    assert listed(among=write(tmp_path, text)) == items


def test_sources_in_memory():
    stock = pd.DataFrame({"item": [1, 2, 3], "in_stock": [True, False, True]})
    for source in (stock.to_dict("records"), stock.set_index("item")["in_stock"], pl.from_pandas(stock)):
        assert listed(among=source) == [1, 3]


def test_pairs():
    pairs = pd.DataFrame({"user": list("uuv"), "item": [5, 6, 6], "stock": [1, 0, 2], "quantity": 0})
    for among, expected in [(pairs, [5, 6]), (pairs.drop(columns="stock"), [5, 6, 6])]:
        assert sorted(model().recommend(["u", "v"], among=among)["item"]) == expected


def test_notes_say_what_was_left_out(cli, tmp_path):
    model().save("model.nextlike")
    write(tmp_path, "item,stock\n1,3\n2,0\n3,\n4,0", "stock.csv")
    result = cli("recommend", "model.nextlike", "--user", "w", "--among", "stock.csv")
    assert sorted(result.csv()["item"]) == ["1", "3"]
    assert "2 items of stock.csv left out as not in stock, by stock: 2, 4" in result.err
    assert "1 item of stock.csv kept, with nothing said in stock: 3" in result.err


@pytest.mark.parametrize("cell", ["ask us", "3 weeks", "2024-05-01"])
def test_an_unreadable_cell_is_refused(tmp_path, cell):
    with pytest.raises(NextlikeError, match=f"line 3, column 'stock': '{cell}' does not say what is in stock"):
        listed(among=write(tmp_path, f"item,stock\n1,3\n2,{cell}"))


def test_exclude_blocks_every_item_that_it_lists(tmp_path, caplog):
    assert listed(exclude=write(tmp_path, "item,stock\n1,3\n2,0\n3,ask us")) == [4, 5, 6]
    assert "whatever its stock" in caplog.text


@pytest.mark.parametrize(
    "columns",
    [
        {"Unavailable": [1, 0, "not stocked"], "Available": [40, 0, "not stocked"], "On hand": [41, 0, "not stocked"]},
        {"salable_quantity": [3, 0, 0]},
        {"afn-fulfillable-quantity": [3, 0, 0]},
        {"status": ["in stock", "out of stock", "sold out"]},
    ],
    ids=["Shopify", "Magento", "Amazon", "a status"],
)
def test_inventory_exports(columns):
    assert listed(among=pd.DataFrame({"item": [1, 2, 3]} | columns).astype(str)) == [1]
