"""The conditions of `--where`."""

import datetime
import operator
from functools import cache

import numpy as np
import pandas as pd
import pytest
from fit_helpers import ITEMS, quick_fit, rich_fit
from hypothesis import given, settings
from hypothesis import strategies as st
from log_helpers import read

import nextlike
from nextlike import NextlikeError
from nextlike.ingest.catalogue import filter_column

LOG = pd.DataFrame({"user": list("uuuvvv"), "item": list("abcdef")})
FEATURES = {  # f has no row
    "item": list("abcde"),
    "genres": ["Horror|Comedy", "Comedy", "horror", None, "Drama|Horror Comedy"],
    "price": ["4.95", "4.950", "5", None, "12.5"],
    "preis": ["4,95 €", "1.200,00 €", "0,50 €", "n/a", "-3,00 €"],
    "discount": ["12.3%", "5%", "50%", "0%", None],
    "added": ["2024-03-31 18:00", "2024-03-31 00:00", "2024-04-01 00:00", None, "2023-12-31 09:30"],
    "datum": ["01/02/2024", "13/02/2024", "02/01/2024", "01/03/2024", None],
    "created_at": [1711908000, 1711843200, 1711929600, None, 1704015000],
    "income": [">50K", "<=50K", ">50K", "<=50K", None],
    "size": ["<10", "10-20", "<10", ">20", "S"],
    "sizes": ["38|40", "40|42", "44", None, "36|38"],
    "rooms": ["1", "2", "3+", "2", "1"],
    "zone": ["007", "7", "12", "007", "7"],
    "Weight (<=kg)": [1, 2, 3, 4, 5],
    "new!": ["yes", "no", "yes", "no", "no"],
    "a=b": ["x", "y", "x", "y", "y"],
}


@cache
def model() -> nextlike.Recommender:
    return quick_fit(LOG, "popular", item_features=pd.DataFrame(FEATURES))


def allowed(where, fitted=None) -> str:
    return "".join(sorted((fitted or model()).recommend(history=[], k=20, where=where)["item"]))


@pytest.mark.parametrize(
    ("where", "items"),
    [
        ("genres!=Horror", "bdef"),
        ("genres != 'HORROR'", "bdef"),
        ("genres<>Horror", "bdef"),
        ("genres == Horror", "ac"),
        (["genres!=Horror", "genres!=Comedy"], "def"),
        (["genres=Comedy", "genres=Drama", "genres!=Horror"], "be"),
        ("price<=4.95", "ab"),
        ("price<4.95", ""),
        ("price=4.95", "ab"),
        ("price!=4.95", "cdef"),
        (" Price > 4,95 ", "ce"),
        ("price≥$5", "ce"),
        (["price>4.95", "price<12.5"], "c"),
        (["price=5", "price=12.50", "price<6"], "c"),
        ("preis<=4.95", "ace"),
        ("preis>=1.200", "b"),
        ("preis=0.5", "c"),
        ("preis<-1", "e"),
        ({"preis": {">=": 1.234}}, "ab"),
        ("discount>=12.3%", "ac"),
        ("discount<=0.123", "abd"),
        ("added<=2024-03-31", "abe"),
        ("added<2024-03-31", "e"),
        ("added>2024-03-31", "c"),
        ("added=2024-03-31", "ab"),
        ("added>2024-03-31 12:00", "ac"),
        ("added<=2024-03", "abe"),
        ("added>2023", "abc"),
        ("added<1 April 2024", "abe"),
        ({"added": {">=": datetime.date(2024, 4, 1)}}, "c"),
        ("datum<02/02/2024", "ac"),
        ("datum>=2024-02-13", "bd"),
        ("created_at<=2024-03-31", "abe"),
        ("created_at<2024", "e"),
        ("created_at>1711843200", "ac"),
        ("income=>50K", "ac"),
        ("income=<=50K", "bd"),
        ("income!=>50K", "bdef"),
        ({"income": ">50K"}, "ac"),
        ("size=<10", "ac"),
        ("sizes=40", "ab"),
        ("sizes!=40", "cdef"),
        ("sizes>40", "bc"),
        ("rooms>=2", "bd"),
        ("zone=7", "be"),
        ("zone!=007", "bcef"),
        ("weight (<=kg)<=2", "ab"),
        ("weight kg>4", "e"),
        ({"Weight (<=kg)": 3}, "c"),
        ("new!=yes", "ac"),
        ("new!!=yes", "bdef"),
        ("a=b=x", "ac"),
        ({"genres": {"!=": ["Horror", "Drama"]}}, "bdf"),
        ({"genres!=": "Horror", "price <=": 5}, "b"),
        ({"price": {">": 4.95, "<=": 5}}, "c"),
        ({"price": [*range(100), 12.5]}, "ce"),
        ({"genres": {"!=": [*"ABCDEFGHIJ", "Comedy"]}}, "cdef"),
        ({"genres": []}, ""),
        ({"genres": {"!=": []}}, "abcdef"),
    ],
)
def test_conditions(where, items):
    assert allowed(where) == items


@pytest.mark.parametrize(
    ("where", "words"),
    [
        ("genres>Horror", "genres holds words, such as 'Horror|Comedy'"),
        ("income>50K", "write 'income=>50K'"),
        ("prize<=5", "'prize', which is not a column.*Choose from genres, price"),
        ("genres~=Horror", "unknown sign"),
        ({"genres!": "Horror"}, "unknown sign"),
        ("price<cheap", "'cheap' is not a number"),
        ("price<1,000", "is ambiguous"),
        ("price=<5", "write the sign alone"),
        ({"price": "<=5"}, "write the sign alone"),
        ({"genres": "!=Horror"}, "write the sign alone"),
        ({"price": {"lte": 5}}, "cannot compare price by 'lte'"),
        ({"price": {"<": None}}, "has no value"),
        ("price<= ", "has no value"),
        ("price", "is no condition"),
        ([("price", "<", 5)], "is no condition"),
        ("discount>10", "Write 10%"),
        ("added>soon", "no clear date"),
        ("added>01/02/2024", "no clear date"),
    ],
)
def test_refusals(where, words):
    with pytest.raises(NextlikeError, match=words.replace("|", r"\|")):
        allowed(where)


def test_notes(caplog):
    assert allowed(["genres!=Horor", "rooms<2"]) == "ae"
    assert caplog.messages[-2:] == [
        "note: no item has 'Horor' in genres",
        "note: 1 value of rooms left out for being no number, such as '3+'",
    ]


def test_conditions_follow_an_update():
    fitted = quick_fit(LOG, "popular", item_features=pd.DataFrame(FEATURES)[["item", "preis"]])
    assert allowed("preis<1", fitted) == "ce"
    fitted.update(pd.DataFrame({"user": ["u"], "item": ["g"]}), pd.DataFrame({"item": ["b"], "preis": ["0.75"]}))
    assert allowed("preis<1", fitted) == "bce"
    assert allowed("preis!=0.75", fitted) == "acdefg"


def test_a_column_is_parsed_once(monkeypatch):
    conditions = ["price<=5", "genres!=Horror", "added>2024-01-01"]
    before = allowed(conditions)
    for name in ("factorize", "read_scale", "matches", "is_numeric"):
        monkeypatch.setattr(filter_column, name, None)
    assert allowed(conditions) == before == "b"
    assert allowed("price>5") == "e"


def test_on_the_command_line(cli):
    rich_fit().save("model.nextlike")
    conditions = ["--where", "genre!=Horror", "--where", "minutes<=94"]
    lists = cli("recommend", "model.nextlike", "--history", "i30", *conditions).csv()
    assert sorted(lists["item"]) == ITEMS[:5:2]
    assert "needs numbers or dates" in cli("recommend", "model.nextlike", "--all", "--where", "genre<B").refusal()


SPELLINGS = [
    lambda cents: f"{cents / 100}",
    lambda cents: f"${cents / 100:,.2f}",
    lambda cents: f"{cents / 100:,.2f} €".translate(str.maketrans(",.", ".,")),
]
COMPARISONS = {"=": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


@settings(max_examples=25, derandomize=True, database=None, deadline=None)
@given(st.lists(st.integers(0, 500_000), min_size=5, max_size=5), st.sampled_from(SPELLINGS), st.integers(0, 4))
def test_prices_compare_as_numbers_do(cents, spell, chosen):
    features = pd.DataFrame({"item": list("abcde"), "price": list(map(spell, cents))})
    preprocessor = read(LOG, features).preprocessor
    for sign, name in COMPARISONS.items():
        expected = getattr(operator, name)(np.array([*cents, np.nan]), cents[chosen])
        assert preprocessor.where([f"price{sign}{cents[chosen] / 100}"])[1:].tolist() == expected.tolist()
