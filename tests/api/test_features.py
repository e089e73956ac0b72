"""Item and user features change the model, and speak for ids that have no events."""

import pandas as pd
import pytest
from simulators import fans, fit_log, fit_table, genre_column

NEW_ITEMS, NEW_USERS = range(80, 88), range(240, 248)


@pytest.fixture(scope="module")
def log():
    return fans()


def own_genre(lists: pd.DataFrame) -> float:
    """By chance it is a quarter."""
    return (lists["user"] % 4 == lists["item"] % 4).mean()


@pytest.mark.parametrize("kind", ["category", "list", "number", "date", "text"])
def test_an_item_with_no_events_goes_to_the_fans_of_its_like(log, kind):
    model = fit_log(log, item_features=pd.DataFrame({"item": range(88), "about": genre_column(kind, 88)}))
    assert f"{kind}: about" in "\n".join(model.inspect()["guesses"])
    assert own_genre(model.recommend(all=True, k=2, among=NEW_ITEMS)) > 0.6


def test_tags_on_rows_of_their_own(log):
    tags = pd.DataFrame({"item": range(88), "tag": genre_column("list", 88).str.split("|")}).explode("tag")
    model = fit_log(log, item_features=tags)  # an item's first tag says nothing
    assert own_genre(model.recommend(all=True, k=2, among=NEW_ITEMS)) > 0.6
    assert set(model.recommend(history=[], k=100, where={"tag": "drama"})["item"]) == set(range(1, 88, 4))


def test_a_user_with_no_history_gets_a_personal_list(log):
    model = fit_log(log, user_features=pd.DataFrame({"user": range(248), "club": genre_column("category", 248)}))
    assert own_genre(model.recommend(NEW_USERS)) > 0.7


def test_a_table_model_joins_both_feature_files():
    pairs = pd.MultiIndex.from_product([range(240), range(80)], names=["user", "item"]).to_frame(index=False)
    rated = pairs.sample(3000, random_state=0).assign(
        rating=lambda rows: 1 + 4 * (rows["user"] % 4 == rows["item"] % 4)
    )
    model = fit_table(
        rated,
        model="arfm",
        item_features=pd.DataFrame({"item": range(88), "about": genre_column("list", 88)}),
        user_features=pd.DataFrame({"user": range(248), "club": genre_column("category", 248)}),
    )
    assert own_genre(model.recommend(NEW_USERS, k=2, among=NEW_ITEMS)) > 0.7
