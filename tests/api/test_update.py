"""`update` and `forget`. The oracle for what is stored is a fit on all the rows in one file."""

import copy
import os
import threading
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import simulators
from fit_helpers import (
    DAY,
    ITEMS,
    START,
    assert_same,
    catalogue,
    clean,
    counter,
    held,
    holds_text,
    quick_fit,
    rich_fit,
    rich_log,
)
from sklearn.metrics import roc_auc_score

import nextlike
from nextlike import NextlikeError
from nextlike.api import updating
from nextlike.models import MODELS
from nextlike.models.base import LIKE, NEXT
from nextlike.sources import scratch
from nextlike.sources.writing import replacing
from nextlike.storage.model_file import read_model

LATER = 2 * START


def contents(model, folder) -> dict:
    model.save(folder / "contents")
    return {name: array.tobytes() for name, array in read_model(folder / "contents")[1].items()}


def later_ratings(user="newcomer", items=("i01", "i02", "novel")) -> pd.DataFrame:
    times = LATER + np.arange(len(items))
    return pd.DataFrame({"user_id": user, "item_id": items, "rating": 5, "timestamp": times})


def news(model) -> int:
    return next(iter(model.last_update["data"].values()))


@pytest.fixture
def file(tmp_path) -> Path:
    rich_fit().save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("name", MODELS)
def test_every_model_takes_new_events_once_and_forgets(name, tmp_path):
    log = rich_log()[0]
    later = pd.concat([log.tail(30), later_ratings(), later_ratings("u03", ["novel", "i07"])])
    original = rich_fit(name)
    before, model = contents(original, tmp_path), copy.copy(original)
    assert model.update(later) is model
    report, tasks = model.last_update, MODELS[name].tasks
    assert (report["data"], report["known"]) == ({"events": 5, "users": 2, "items": 4}, 30)
    assert (report["added"], report["trained"]) == ({"users": 1, "items": 1}, model.inspect()["parameters"] > 0)
    assert ("ndcg@10" in report["test"], "logloss" in report["test"]) == (NEXT in tasks, LIKE in tasks)
    assert contents(original, tmp_path) == before
    once = contents(model, tmp_path)
    assert contents(model.update(later), tmp_path) == once

    model.forget("u03").save(tmp_path / "model")
    assert [holds_text(tmp_path / file, "u03") for file in ("contents", "model")] == [True, False]
    answer = nextlike.load(tmp_path / "model").recommend("newcomer", among=["novel"], seen="include")
    assert answer["item"].tolist() == ["novel"] and np.isfinite(answer["score"]).all()


def shop_log() -> pd.DataFrame:
    return simulators.shop(customers=25).log.sort_values("InvoiceDate", kind="stable")


def funnel_log(sessions=False) -> pd.DataFrame:
    log = simulators.funnel(users=12).log.sort_values("time", kind="stable")
    if not sessions:
        return log
    # A session of its own outlasts any pause, and every third user signs in only to buy.
    log["session_id"] = log["user"].astype(str) + "-" + ((log["time"] - START) // (7 * DAY)).astype(str)
    log["user"] = log["user"].astype(str).mask((log["user"] % 3 == 0) & (log["event"] != "purchase"))
    return log.assign(time=START + (log["time"] - START) * 40)


def impression_funnel() -> pd.DataFrame:
    log = funnel_log()
    shown = log[log["event"] == "view"].assign(event="impression", time=lambda rows: rows["time"] - 1)
    return pd.concat([log, shown, shown.assign(item=shown["item"] + 100)]).sort_values("time", kind="stable")


LOGS = {
    "ratings": lambda: clean().sort_values("timestamp"),
    "shop": shop_log,
    "funnel": funnel_log,
    "sessions": lambda: funnel_log(sessions=True),
    "impressions": lambda: simulators.impressions(rows=400, users=20),
    "shown and viewed": impression_funnel,
}


@pytest.mark.parametrize("kind", LOGS)
def test_overlapping_and_late_exports_end_as_one_file_would(kind):
    log = LOGS[kind]()
    edges = np.linspace(len(log) // 2, len(log), 8).astype(int)
    model = counter(log[: edges[0]])
    for part in (0, 1, 2, 4, 5, 6, 3):
        export = log[edges[part] - 7 * (part % 2) : edges[part + 1]]
        model.update(export)
        assert not model.update(export).last_update["changed"]
    assert held(model) == held(whole := counter(log))
    assert not model.update(log.sample(frac=1, random_state=0)).last_update["changed"]
    assert model.catalogue().set_index("item").events.to_dict() == whole.catalogue().set_index("item").events.to_dict()


@pytest.mark.parametrize("pause", [60, 3600])
def test_a_purchase_in_the_next_export_raises_its_views_label_within_a_session(pause):
    view = pd.DataFrame({"user": [1], "item": [99], "event": "view", "time": LATER})
    model = counter(funnel_log()).update(view).update(view.assign(event="purchase", time=LATER + pause))
    events = model._histories.events
    assert events.label[events.time >= LATER * 10**6].tolist() == ([1, -1] if pause == 60 else [0, 1])
    assert (model.last_update["revised"], news(model)) == (int(pause == 60), 1)


def test_a_rating_exported_again_revises_its_event():
    log = clean()
    rerated = log.copy()
    rerated.loc[5, "rating"] = 1 if log["rating"][5] > 3 else 5
    model = counter(log).update(rerated[:20])
    assert (model.last_update["revised"], news(model), held(model)) == (1, 0, held(counter(rerated)))
    assert not model.update(log.drop(columns="rating")).last_update["changed"]


def test_guests_who_buy_the_same_thing_at_once_stay_apart_and_an_order_stays_whole():
    guest = pd.DataFrame({"InvoiceNo": ["A"], "StockCode": "kettle", "Quantity": 1, "CustomerID": None})
    guest["InvoiceDate"] = pd.Timestamp("2030-01-01")
    rest = guest.assign(StockCode="teapot", InvoiceDate=pd.Timestamp("2030-01-01 00:01"))
    parts = [shop_log(), guest, guest.assign(InvoiceNo="B"), guest.assign(InvoiceNo="C", CustomerID=777), rest]
    model = counter(parts[0])
    for part in parts[1:]:
        assert news(model.update(part)) == 1
    assert held(model) == held(counter(pd.concat(parts)))


def plays(rows=600, seed=0) -> pd.DataFrame:
    """No times, and most events are repeats."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"user": rng.integers(20, size=rows), "item": rng.zipf(1.5, rows) % 50})


def test_in_file_order_new_events_follow_and_earlier_files_are_recognised(caplog):
    log = plays()
    model = counter(log[:300], file_order=True)
    for start, stop, new in [(300, 350, 50), (300, 350, 0), (300, 400, 50), (350, 450, 50), (0, 500, 50)]:
        assert news(model.update(log[start:stop])) == new
    assert "taken as new" in caplog.text and "a file applied before" in caplog.text
    assert news(model.update(log.sort_values("user", kind="stable"))) == 100
    assert "cumulative export" in caplog.text
    assert held(model, times=False) == held(counter(log, file_order=True), times=False)


def test_without_times_a_log_that_never_repeats_may_overlap_anyhow():
    log = simulators.fans(users=40).sample(frac=1, random_state=0)
    model = counter(log[:200]).update(log[150:].sort_values("item"))
    assert (news(model), model.last_update["known"]) == (120, 50)
    taken = model.recommend(all=True, k=100, seen="only")
    assert sorted(zip(taken["user"], taken["item"], strict=True)) == sorted(log.itertuples(index=False, name=None))


def test_the_figures_are_from_before_learning_and_only_the_latest_are_kept(file):
    model, later = nextlike.load(file), pd.concat([later_ratings(), later_ratings("u03", ["i07", "i20"])])
    assert model.last_update is None
    expected = model.evaluate(later)
    model.update(later)
    assert (model.last_update["test"], model.last_update["baselines"]) == (expected["test"], expected["baselines"])
    model.update(later_ratings("another")).save(file)
    assert nextlike.load(file).inspect()["last_update"] == nextlike.load(file).last_update == model.last_update
    assert model.last_update["data"]["users"] == 1


def ring(users: range, items: range, start: int) -> pd.DataFrame:
    """Each user walks five steps round the items."""
    rows = [(user, items[(user + step) % len(items)], start + step * DAY) for user in users for step in range(5)]
    return pd.DataFrame(rows, columns=["user", "item", "time"])


def test_training_learns_the_new_and_keeps_the_old_even_when_it_was_put_off():
    def follows(model, items):
        tops = [model.recommend(history=[items[at - 2], items[at - 1]], k=1)["item"][0] for at in range(len(items))]
        return np.mean(np.array(tops) == items)

    old, new = range(20), range(20, 30)
    settings = {"memory": False, "epochs": 12, "rate": 0.02}
    model, later = simulators.fit_log(ring(range(200), old, START), settings), ring(range(200, 400), new, LATER)
    vectors = model._ranker.vectors
    model.update(later, train=False)
    assert model._ranker.vectors[:21].equal(vectors) and follows(model, new) <= 0.5
    assert model.update(later).last_update["trained"] and news(model) == 0
    assert min(follows(model, old), follows(model, new)) >= 0.8
    assert not model.update(later).last_update["changed"]


def test_without_training_new_items_are_recommended_and_the_seed_repeats(file, tmp_path):
    later = pd.concat([later_ratings(f"fan{number}", ["i05", "novel"]) for number in range(40)])
    model = nextlike.load(file).update(later, train=False)
    assert "novel" in model.recommend(history=["i05"], k=3)["item"].tolist()
    assert model._ranker.calibration == rich_fit()._ranker.calibration
    first, again, other = (contents(nextlike.load(file).update(later, seed=seed), tmp_path) for seed in (1, 1, 2))
    assert first == again != other


def test_features_titles_and_attributes_arrive(file):
    items = pd.DataFrame({"item_id": ["sequel"], "title": "Film sequel", "genre": "Western|Horror", "minutes": 90})
    model = nextlike.load(file).update(item_features=items)
    assert model.recommend("u01", where={"genre": "Western"})[["item", "title"]].values.tolist() == [
        ["sequel", "Film sequel"]
    ]
    assert_same(model.similar("i01", 40).query("item == 'i02'")[["score"]], _similarity(rich_fit(), "i01", "i02"))
    assert not model.update(item_features=pd.concat([items, catalogue()])).last_update["changed"]
    model.update(item_features=catalogue()[:1].assign(genre="Western"))
    assert set(model.recommend(history=[], where={"genre": "Western"})["item"]) == {"i01", "sequel"}

    model.update(user_features=pd.DataFrame({"user_id": ["roman", "northerner"], "town": ["Rome", "Oslo"]}))
    roman, northerner, fresh = (model.recommend(each).drop(columns="user") for each in ("roman", "northerner", "fresh"))
    assert northerner.equals(fresh) and not roman.equals(fresh)


def _similarity(model, item, other) -> pd.DataFrame:
    return model.similar(item, 40).query("item == @other")[["score"]]


def test_titles_arrive_from_the_log_and_for_a_model_without_features():
    model = counter(clean().assign(title=lambda log: "Film " + log["item_id"]))
    model.update(later_ratings().assign(title="Renamed"))
    assert model.catalogue().set_index("item").title[["i01", "novel"]].tolist() == ["Film i01", "Renamed"]
    model.update(item_features=catalogue().assign(title="Retitled"))
    assert set(model.recommend(history=[], where={"genre": "Horror"})["title"]) == {"Retitled"}


@cache
def table_fit() -> nextlike.Recommender:
    return simulators.fit_table(simulators.customers(1500)[0][:500], {"epochs": 3})


def test_a_table_learns_from_overlapping_rows_once(caplog, tmp_path):
    rows, unseen = simulators.customers(1500)[0], simulators.customers(seed=1)[0]
    model = copy.copy(table_fit())
    assert not model.update(rows, train=False).last_update["changed"] and "only scored" in caplog.text
    report = model.update(rows[400:].sample(frac=1, random_state=0)).last_update
    assert (report["data"], report["known"], report["trained"]) == ({"rows": 1000}, 100, True)
    before, after = (roc_auc_score(unseen["churn"], each.predict(unseen)["like"]) for each in (table_fit(), model))
    assert after > before + 0.01
    rows.to_csv(tmp_path / "rows.csv", index=False)
    assert not model.update(tmp_path / "rows.csv").last_update["changed"]
    assert "hashes of the table's rows" in model.inspect()["privacy"]
    with pytest.raises(NextlikeError, match="lacks churn"):
        model.update(unseen.drop(columns="churn"))
    model.save(tmp_path / "bare", histories=False)
    assert news(nextlike.load(tmp_path / "bare").update(unseen[:3])) == 3


def test_a_table_of_few_kinds_of_row_keeps_new_ones_that_look_old():
    rows = simulators.customers(900)[0][["plan", "interests", "churn"]]
    model = quick_fit(rows[:300], "fm")
    assert [news(model.update(part)) for part in (rows[300:700], rows[300:700], rows)] == [400, 0, 200]


def test_a_table_with_users_grows_and_forgets(tmp_path):
    rows = simulators.customers(600)[0].assign(user=[f"person{row // 10}x" for row in range(600)])
    model = quick_fit(rows[:400], "wide-deep", label_col="churn", user_col="user").update(rows[350:])
    assert (news(model), model.last_update["added"]["users"]) == (200, 20)
    before = model.predict(rows[20:])
    model.forget("person1x").save(tmp_path / "model")
    assert b"person1x" not in (tmp_path / "model").read_bytes()
    assert_same(model.predict(rows[20:]), before)
    assert not model.update(rows[5:25]).last_update["changed"]


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"data": later_ratings().drop(columns="timestamp")}, "lacks timestamp"),
        ({"data": later_ratings().assign(rating="five")}, "five"),
        ({"data": later_ratings(), "item_features": catalogue().drop(columns="genre")}, "no column 'genre'"),
        ({"data": later_ratings(), "user_features": pd.DataFrame({"town": ["Oslo"]})}, "holds user ids"),
        ({"data": later_ratings(), "seed": -1}, "--seed"),
    ],
)
def test_a_refusal_changes_nothing(given, said, file, tmp_path):
    model = nextlike.load(file)
    with pytest.raises(NextlikeError, match=said):
        model.update(**given)
    assert contents(model, tmp_path) == contents(rich_fit(), tmp_path)


def test_an_interrupted_update_changes_nothing(file, tmp_path, monkeypatch):
    def interrupted(*arguments, train=updating.fine_tune):
        train(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(updating, "fine_tune", interrupted)
    before = file.read_bytes()
    with pytest.raises(KeyboardInterrupt), nextlike.editing(file) as model:
        model.forget("u01")
        forgotten = contents(model, tmp_path)
        model.update(later_ratings())
    assert (contents(model, tmp_path), file.read_bytes()) == (forgotten, before)


def test_the_command_line(cli, file):
    later_ratings().to_csv("later.csv", index=False)
    before = file.read_bytes()
    assert "3 new events, 1 new user, 1 new item; trained" in cli("update", file, "later.csv", "-o", "copy").err
    assert file.read_bytes() == before
    report = cli("update", file, "later.csv", "--no-train", "--json").json()
    assert (report["test"]["labels"], report["trained"]) == (3, False)
    assert cli("inspect", file, "--json").json()["last_update"] == report
    assert cli("update", file, "--json").json()["trained"]
    once = file.read_bytes(), file.stat().st_ino
    assert "as it was" in cli("update", file, "later.csv").err
    assert (file.read_bytes(), file.stat().st_ino) == once
    assert "also an input" in cli("update", file, "later.csv", "-o", "later.csv").refusal()
    assert "no model file" in cli("update", "typo", "later.csv").refusal() and not list(Path().glob(".typo*"))
    rich_fit().save("bare", histories=False)
    assert "saved without histories" in cli("update", "bare", "later.csv").refusal()
    assert "does not hold 1 user" in cli("forget", "bare", "--user", "u01").err


def test_two_updates_at_once_lose_nothing(file, caplog):
    def second():
        with nextlike.editing(file) as model:
            model.update(later_ratings("second"), train=False)

    other = threading.Thread(target=second)
    with nextlike.editing(file) as model:
        other.start()
        while other.is_alive() and "waiting for another update" not in caplog.text:
            other.join(0.01)
        model.update(later_ratings("first"), train=False)
    other.join()
    assert nextlike.load(file).stored_users(["first", "second"]) == ["first", "second"]


def test_forgetting_leaves_what_a_fit_without_them_would_count(cli):
    log = shop_log()
    log["CustomerID"] = log["CustomerID"].map("customer-{:02.0f}".format, na_action="ignore")
    gone = ["customer-03", "customer-11", "customer-20"]
    counter(log).save("model")
    Path("gone.csv").write_text("customer_id\ncustomer-20\nnobody\n")
    said = cli("forget", "model", "--user", *gone[:2], "--users", "gone.csv").err
    assert all(words in said for words in ("forgot 3 users", "1 user: nobody", "shared weights", "copies", "export"))
    assert not any(name.encode() in Path("model").read_bytes() for name in gone)
    model, without = nextlike.load("model"), counter(log[~log["CustomerID"].isin(gone)])
    assert held(model) == held(without)
    ours, theirs = (each.recommend(all=True, k=99).sort_values(["user", "item"]) for each in (model, without))
    assert_same(ours.drop(columns="rank"), theirs.drop(columns="rank"))
    assert not model.update(log).last_update["changed"]
    assert "Say whom" in cli("forget", "model").refusal()
    with pytest.raises(NextlikeError, match="with nobody"):
        model.forget(listed_in=log)


def test_forgetting_takes_a_users_own_weights_and_features_and_leaves_the_others_theirs(tmp_path):
    original = rich_fit("wide-deep")
    own = original._ranker.model.users.weight[original._preprocessor.users.codes(["u01"])[0]].detach().numpy().tobytes()
    original.save(tmp_path / "before")
    copy.copy(original).forget(["u01", "fresh"]).save(tmp_path / "after")
    assert [own in (tmp_path / name).read_bytes() for name in ("before", "after")] == [True, False]
    model = nextlike.load(tmp_path / "after").update(later_ratings(), train=False)
    pairs = pd.DataFrame({"user": "u30", "item": ITEMS})
    assert_same(model.predict(pairs), original.predict(pairs))
    forgotten, stranger = (model.predict(pairs.assign(user=user))["like"] for user in ("u01", "stranger"))
    assert forgotten.equals(stranger)


def test_a_night_with_nothing_waiting_is_no_error(file, cli):
    before, result = file.read_bytes(), cli("update", file)
    assert (result.code, "Nothing to add or to learn" in result.err, file.read_bytes()) == (0, True, before)


def test_the_next_write_removes_what_a_kill_left_and_spares_a_write_in_progress(file):
    abandoned, starting, ancient = (file.with_name(f".model.{digit * 8}{scratch.SUFFIX}") for digit in "123")
    for folder in (abandoned, starting, ancient):
        folder.mkdir()
    (abandoned / ".tmpAbCdEf").write_text("users' data")
    os.utime(ancient, (0, 0))
    with replacing(file) as in_progress:
        in_progress.write_text("the last to finish")
        rich_fit().save(file)
    assert (set(file.parent.iterdir()), file.read_text()) == ({file, starting}, "the last to finish")
