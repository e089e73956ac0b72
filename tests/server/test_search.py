"""The search behind `/search`."""

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextlike.server.search import TitleSearch

TITLES = {  # the most popular first
    "1": "Superman (1978)",
    "2": "Spider-Man 2 (2004)",
    "3": "Spider-Man (2002)",
    "4": "The Wallet",
    "5": "WALL·E (2008)",
    "6": "Ocean's Eleven (2001)",
    "7": "Up (2009)",
    "8": "Fast & Furious",
    "9": "Amélie",
    "10": "The Attack",
    "85123A": None,
}
SEARCH = TitleSearch(pd.DataFrame({"item": list(TITLES), "title": list(TITLES.values())}))


@pytest.mark.parametrize(
    ("text", "items"),
    [
        ("spiderman", ["3", "2"]),
        ("spider man 2004", ["2"]),
        ("wall-e", ["5", "4"]),
        ("oceans eleven", ["6"]),
        ("ocean\N{RIGHT SINGLE QUOTATION MARK}s", ["6"]),
        ("eleven OCEAN", ["6"]),
        ("up", ["7", "1"]),
        ("fast and furious", ["8"]),
        ("amelie", ["9"]),
        ("heat", []),
        ("85123", ["85123A"]),
        ("(.*", []),
        (" ", ["1", "2", "3"]),
    ],
)
def test_spelling_and_punctuation_do_not_hide_a_title(text, items):
    assert SEARCH.find(text, 3)["item"].tolist() == items


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(st.text(max_size=200))
def test_any_title_finds_itself_once(title):
    search = TitleSearch(pd.DataFrame({"item": ["a"], "title": [f"x {title}"]}))
    assert search.find(title, 5)["item"].tolist() == ["a"]
