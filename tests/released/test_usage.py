"""The commands and Python calls that the README and the guide of release 0.1.0 show, word for word.

They are promises, so they stay as they are here when the docs change.
"""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import simulators
from server_helpers import serving

import nextlike

FILMS = [1, 260, 589, 1196, *range(2000, 2036)]
LIST_COLUMNS = ["user", "rank", "item", "score", "like", "title"]


def write_films():
    rng = np.random.default_rng(0)
    rows = [
        (user, film, rng.integers(1, 11) / 2, simulators.START + user * 1000 + place * simulators.DAY)
        for user in range(1, 41)
        for place, film in enumerate(rng.choice(FILMS[4:] if user == 1 else FILMS, 12, replace=False))
    ]
    pd.DataFrame(rows, columns=["userId", "movieId", "rating", "timestamp"]).to_csv("ratings.csv", index=False)
    genres = ["Comedy|Drama", "Horror"] * 20
    movies = pd.DataFrame({"movieId": FILMS, "title": [f"Film {film}" for film in FILMS], "genres": genres})
    movies.to_csv("movies.csv", index=False)
    pd.DataFrame({"user": [1, 2], "item": [589, 260]}).to_csv("pairs.csv", index=False)
    pd.DataFrame({"movieId": FILMS[:3]}).to_csv("stock.csv", index=False)
    pd.DataFrame({"movieId": FILMS[3:]}).to_csv("hidden.csv", index=False)


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    """A folder with the guide's files and the model that Python fitted on them."""
    folder = tmp_path_factory.mktemp("films")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        write_films()
        model = nextlike.fit("ratings.csv", item_features="movies.csv")
        model.save("movies.nextlike")
    return folder


@pytest.fixture
def shell(cli):
    def run(line):
        program, *words = shlex.split(line)
        assert program == "nextlike"
        result = cli(*words)
        assert result.code == 0, result.err
        return result

    return run


@pytest.fixture
def in_films(films, shell, monkeypatch):
    monkeypatch.chdir(films)
    return shell


def test_fitting_ratings(shell):
    write_films()
    assert "rating" in shell("nextlike fit ratings.csv --dry-run").err
    figures = shell("nextlike fit ratings.csv --item-features movies.csv -o movies.nextlike").csv()
    assert {"fatrec", "popular", "bias"} <= set(figures["model"])
    assert nextlike.load("movies.nextlike").evaluation["data"] == {"events": 480, "users": 40, "items": 40}


def test_asking_about_ratings(in_films):
    own = in_films("nextlike recommend movies.nextlike --user 1 -k 5").csv()
    assert (list(own), list(own["rank"]), set(own["user"])) == (LIST_COLUMNS, [1, 2, 3, 4, 5], {"1"})
    visitor = in_films("nextlike recommend movies.nextlike --history 1,260,1196").csv()
    assert len(visitor) == 10
    assert not {"1", "260", "1196"} & set(visitor["item"])
    in_films("nextlike recommend movies.nextlike --all -o lists.parquet")
    assert pd.read_parquet("lists.parquet").shape == (400, 6)
    likes = in_films("nextlike predict movies.nextlike pairs.csv").csv()
    assert list(likes) == ["user", "item", "like"]
    assert likes["like"].between(0, 1).all()
    assert list(in_films("nextlike similar movies.nextlike 260").csv()["query"]) == ["260"] * 10
    reasons = in_films("nextlike explain movies.nextlike --user 1 --item 589").csv()
    assert list(reasons) == ["rank", "item", "effect", "title"]


def test_steering_a_list(in_films):
    def items(options):
        return list(in_films(f"nextlike recommend movies.nextlike --user 1 {options}").csv()["item"].astype(int))

    seen = set(pd.read_csv("ratings.csv").query("userId == 1")["movieId"])
    assert set(items("--among stock.csv")) == set(items("--exclude hidden.csv")) == set(FILMS[:3])
    assert set(items("--where genres=Comedy -k 40")) == set(FILMS[::2]) - seen
    assert set(items("--seen only -k 40")) == seen
    assert set(items("--seen exclude -k 40")) == set(FILMS) - seen
    both = in_films("nextlike recommend movies.nextlike --user 1 --rank-by both").csv()
    assert (both["score"] + np.log(both["like"])).round(4).is_monotonic_decreasing
    assert len(items("--tail 0.5")) == 10


def test_ratings_in_python(films):
    model = nextlike.load(films / "movies.nextlike")
    assert "ndcg@10" in str(model.evaluation)
    lists = model.recommend(users=[1, 2], k=10)
    assert (list(lists), len(lists)) == (LIST_COLUMNS, 20)
    comedies = model.recommend(history=[1, 260, 1196], where={"genres": "Comedy"}, rank_by="both")
    assert len(comedies) == 10
    assert set(comedies["item"].astype(int)) <= set(FILMS[::2])


def test_comparing(in_films):
    # The README's command, with fewer models and seeds to keep the test short.
    in_films("nextlike compare ratings.csv --report report.html --models counter,popular --seeds 1")
    assert "counter" in Path("report.html").read_text(encoding="utf-8")


def test_options_for_other_logs(shell):
    simulators.funnel(users=20).log.to_csv("funnel.csv", index=False)
    assert "event is cart,purchase" in shell("nextlike fit funnel.csv --like cart,purchase --dry-run").err
    assert "context" in shell("nextlike fit funnel.csv --context device --dry-run").err
    simulators.fans(users=20).to_csv("fans.csv", index=False)
    assert "the order of the rows" in shell("nextlike fit fans.csv --file-order --dry-run").err


def test_a_table(shell):
    people = simulators.customers(rows=400)[0].rename(columns={"churn": "income"})
    people[:380].to_csv("census.csv", index=False)
    people[380:].drop(columns="income").to_csv("more_people.csv", index=False)
    shell("nextlike fit census.csv --label-col income -o income.nextlike")
    assert shell("nextlike predict income.nextlike more_people.csv").csv()["like"].between(0, 1).sum() == 20
    assert "Rise in validation log loss" in shell("nextlike inspect income.nextlike").out


def test_every_night_and_all_day(shell, tmp_path):
    orders = simulators.shop(customers=20, items=30).log
    orders = orders.assign(CustomerID=orders["CustomerID"].astype("Int64") + 17849)
    last_day = orders["InvoiceDate"].max()
    orders[orders["InvoiceDate"] < last_day - pd.Timedelta(days=3)].to_csv("orders.csv", index=False)
    orders[orders["InvoiceDate"] > last_day - pd.Timedelta(days=9)].to_csv("last-week.csv", index=False)
    products = orders[["StockCode"]].drop_duplicates()
    products.assign(aisle=np.arange(len(products)) % 3).to_csv("products.csv", index=False)

    fit = shell("nextlike fit orders.csv --item-features products.csv -o shop.nextlike --json").json()
    assert "precision@10" in fit["test"]
    (tmp_path / "served").mkdir()
    with serving(nextlike.load("shop.nextlike"), tmp_path / "served") as server:
        answer = server.http.post("/recommend", json=json.loads('{"user": "17850", "k": 10, "seen": "exclude"}'))
    assert [each["rank"] for each in answer.json()["items"]] == list(range(1, 11))
    update = shell("nextlike update shop.nextlike last-week.csv --item-features products.csv --json").json()
    assert update["changed"]
    assert update["known"] > 0
    shell("nextlike forget shop.nextlike --user 17850")
    assert nextlike.load("shop.nextlike").stored_users(["17850", "17851"]) == [None, "17851"]
