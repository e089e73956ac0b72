"""Exports, asked through their own example script in a process that can import only NumPy and ONNX Runtime."""

import json
import subprocess
import sys
from dataclasses import fields, replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fit_helpers import DAY, START, boutique_fit, catalogue, quick_fit
from simulators import boutique, customers, fit_table

import nextlike
from nextlike.export.bundle import UNTRACEABLE
from nextlike.models.built_in import MODELS

WINDOW = 8
BARE = """
import importlib.util, runpy, sys
sys.path.append(sys.argv[1])
assert not any(map(importlib.util.find_spec, ["torch", "nextlike", "pandas", "scipy", "onnx"]))
runpy.run_path(sys.argv[2], run_name="__main__")
"""


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    packages = tmp_path_factory.mktemp("bare")
    for name in ("numpy", "onnxruntime"):
        installed = Path(find_spec(name).origin).parent
        for each in installed.parent.glob(f"{name}*"):
            (packages / each.name).symlink_to(each)

    def run(folder, requests):
        command = [sys.executable, "-I", "-S", "-c", BARE, packages, folder / "example.py"]
        done = subprocess.run(command, input="\n".join(map(json.dumps, requests)), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


def records(frame):
    return json.loads(frame.to_json(orient="records", double_precision=15))


def assert_same_list(answer, listed):
    assert answer["top_items"] == listed["item"].tolist()
    assert answer["top_scores"] == pytest.approx(listed["score"].tolist(), abs=1e-4)
    assert answer.get("top_likes") == (pytest.approx(listed["like"].tolist(), abs=1e-5) if "like" in listed else None)


def ratings_log():
    """Users of 1 to 20 events, with gaps from none to months, some ratings blank, context and a detail."""
    rng, parts = np.random.default_rng(0), []
    for user in range(60):
        count = user % 20 + 1
        time = START + rng.choice([0, 1, 3, 255, 3600, DAY, 90 * DAY], count).cumsum()
        items = rng.choice(catalogue().item_id[:30], count, replace=False)
        parts.append(pd.DataFrame({"user": f"u{user}", "item": items, "time": time}))
    log = pd.concat(parts, ignore_index=True)
    rows = len(log)
    rating = rng.choice([1, 2.5, 3, 3.5, 4, 5, np.nan], rows)
    return log.assign(rating=rating, device=rng.choice(["phone", "desk"], rows), price=rng.random(rows) * 9)


def shop_log():
    """Visits that view, buy and send back a few things again and again."""
    rng, rows = np.random.default_rng(0), []
    for user in range(50):
        own = rng.choice(40, 8, replace=False)
        for visit, day in enumerate(rng.integers(1, 40, user % 12 + 1).cumsum()):
            for item in rng.choice(own, rng.integers(1, 4), replace=False):
                event = {"user": f"u{user}", "item": f"p{item}", "visit": f"{user}-{visit}", "time": START + day * DAY}
                rows.append(event | {"type": "view", "quantity": 1, "kind": "taken"})
                if bought := int(rng.choice([0, 0, 1, 12])):
                    later = {"time": event["time"] + 60, "quantity": bought, "kind": "follow_up"}
                    rows.append(event | later | {"type": "purchase"})
                if bought and rng.random() < 0.3:
                    rows.append(event | {"time": event["time"] + 9000, "type": "purchase", "quantity": -1})
    return pd.DataFrame(rows).fillna({"kind": "taken"})


def towns():
    return pd.DataFrame({"user": [f"u{user}" for user in range(60)], "town": ["Oslo", "Rome", "Lima"] * 20})


def fit(data, settings=None, **options):
    return nextlike.fit(data, settings={"epochs": 2, "window": WINDOW} | (settings or {}), quiet=True, **options)


@pytest.fixture(scope="module")
def rated():
    return fit(ratings_log(), context=["device"], item_features=catalogue(), user_features=towns())


@pytest.fixture(scope="module")
def folder(rated, tmp_path_factory):
    rated.export(path := tmp_path_factory.mktemp("rated") / "export")
    return path


def test_visitors_get_the_same_lists_and_likes(rated, folder, ask):
    everything = catalogue().item_id.tolist()
    histories = [[], ["i07"], ["nonsense"], ["i03", "nonsense", "new", "i03"], everything[:20], everything[:27]]
    histories += [everything, everything[:12] * 20]
    answers = ask(folder, [{"history": [{"item": item} for item in history]} for history in histories])
    assert [len(answer["top_items"]) for answer in answers] == [10, 10, 10, 10, 10, 4, 0, 10]
    for history, answer in zip(histories, answers, strict=True):
        assert_same_list(answer, rated.recommend(history=history))


def test_stored_users_get_the_same_lists_and_likes_from_their_full_histories(rated, folder, ask):
    rows = pd.DataFrame({"item": ["i01", "new", "nonsense", "i01"], "device": ["phone", "desk", "tv", None]})
    histories, town = dict(list(ratings_log().groupby("user"))), towns().set_index("user").town
    assert max(events.time.nunique() for events in histories.values()) > 2 * WINDOW
    requests = [
        {"history": records(events), "user": {"town": town[user]}, "rows": records(rows)}
        for user, events in histories.items()
    ]
    lists = rated.recommend(all=True).groupby("user")
    likes = rated.predict(town.reset_index().merge(rows, how="cross").drop(columns="town")).groupby("user")["like"]
    for user, answer in zip(histories, ask(folder, requests), strict=True):
        assert_same_list(answer, lists.get_group(user))
        assert answer["likes"] == pytest.approx(likes.get_group(user).tolist(), abs=1e-5)


def test_the_learned_ranker_gives_the_same_lists_at_any_time(ask, tmp_path):
    model, (log, _) = boutique_fit(), boutique()
    model.export(tmp_path / "export", with_at=True)
    asked = [(user, at) for user in ("u1", "u2", "u3") for at in (None, START - DAY, START + 150 * DAY, 2 * START)]
    requests = [
        {"history": records(log[(log.user == user) & (log.time <= (at or np.inf))])} | ({"at": at} if at else {})
        for user, at in asked
    ]
    requests += [{"history": []}, {"history": [{"item": "p7"}]}]
    *answers, newcomer, visitor = ask(tmp_path / "export", requests)
    assert_same_list(newcomer, model.recommend("nobody"))
    for (user, at), answer in zip(asked, answers, strict=True):
        assert_same_list(answer, model.recommend(user, at=at))
    assert_same_list(visitor, model.recommend(history=["p7"]))


# Tracing takes seconds, so each model is as small as it can be while it keeps every kind of layer.
SMALL = {"epochs": 2, "window": WINDOW, "width": 16, "layers": 1}
EXTRA = {"fatrec-paper": {"decoder_layers": 1}, "dien": {"span": 3}}


@pytest.mark.parametrize("name", sorted(MODELS.keys() - {*UNTRACEABLE, "fatrec"}))  # fatrec is tested above
def test_every_model_gives_the_same_answers(name, ask, tmp_path):
    has = {setting.name for setting in fields(MODELS[name].Settings)}
    settings = {key: value for key, value in SMALL.items() if key in has} | EXTRA.get(name, {})
    model = nextlike.fit(ratings_log(), model=name, settings=settings, user_features=towns(), quiet=True)
    model.export(tmp_path / "export")

    users, town = ["u0", "u4", "u19"], towns().set_index("user").town
    histories = dict(list(ratings_log().groupby("user")))
    rows = {user: pd.DataFrame({"user": user, "item": ["i01", "i02", "nonsense"]}) for user in users}
    requests = [
        {"history": records(histories[user]), "user": {"town": town[user]}, "rows": records(rows[user])}
        for user in users
    ]
    tasks = model.inspect()["tasks"]
    for user, answer in zip(users, ask(tmp_path / "export", requests), strict=True):
        assert ("likes" in answer, "top_items" in answer) == ("like" in tasks, "next" in tasks)
        if "like" in tasks:
            assert answer["likes"] == pytest.approx(model.predict(rows[user]).like.tolist(), abs=1e-5)
        if "next" in tasks:
            assert_same_list(answer, model.recommend(user))


def test_ease_gives_the_same_lists_in_a_log_with_no_order(ask, tmp_path):
    model = quick_fit(ratings_log()[["user", "item"]], "ease")
    model.export(tmp_path / "export")
    histories = [["i07"], ["i03", "nonsense", "i09", "i03"], catalogue().item_id[:20].tolist()]
    answers = ask(tmp_path / "export", [{"history": [{"item": item} for item in history]} for history in histories])
    for history, answer in zip(histories, answers, strict=True):
        assert_same_list(answer, model.recommend(history=history))


def test_the_graph_obeys_stored_blocks_and_a_note_names_the_other_rules(ask, tmp_path, caplog):
    plain = quick_fit(ratings_log(), "counter", item_features=catalogue())
    blocked = plain.recommend(history=["i01"], where="genre=Horror").item[0]
    model = plain.with_rules({"block": {"items": [blocked]}, "keep": {"where": "genre=Horror"}})
    model.with_rules({"new": {"at_least": 1}}).export(tmp_path / "out")
    [answer] = ask(tmp_path / "out", [{"history": [{"item": "i01"}], "k": 3}])
    assert_same_list(answer, model.recommend(history=["i01"], k=3))
    assert blocked not in answer["top_items"]
    assert "does not follow the model's rules new" in caplog.text


def test_k_may_be_zero_or_larger_than_the_catalogue(rated, folder, ask):
    none, every = ask(folder, [{"k": 0, "rows": [{"item": "i01"}]}, {"k": 1000}])
    assert (none["top_items"], len(none["likes"]), every["likes"]) == ([], 1, [])
    assert_same_list(every, rated.recommend(history=[], k=1000))


def test_user_times_item_plus_bias_is_the_networks_logit(rated, folder):
    items, users = (pd.read_parquet(folder / f"{name}_vectors.parquet") for name in ("item", "user"))
    logits = np.stack(users.vector) @ np.stack(items.vector).T + items.bias.to_numpy()
    ranker, histories = rated._ranker, rated._histories.select(rated._preprocessor.users.codes(users.id))
    assert sorted(users.id) == sorted(towns().user)
    network = replace(ranker, signals=None, blend=None)
    assert logits == pytest.approx(network.score(network.encode(histories))[:, items.code].numpy(), abs=1e-4)


def test_the_folder_names_items_and_keeps_users_to_one_file(folder):
    items, manifest = pd.read_parquet(folder / "items.parquet"), json.loads((folder / "manifest.json").read_text())
    assert dict(zip(items.id, items.title, strict=True)) == catalogue().set_index("item_id").title.to_dict()
    assert [json.loads((folder / "items.json").read_text())[code] for code in items.code] == items.id.tolist()
    assert (manifest["seen"], manifest["window"], manifest["levels"]["2.5"]) == ("exclude", WINDOW, 2)
    assert manifest["files"] == sorted(each.name for each in folder.iterdir())
    assert not any("u59" in each.read_text() for each in folder.glob("*.json"))
    assert str(Path(nextlike.__file__).parent).encode() not in (folder / "model.onnx").read_bytes()


@pytest.mark.parametrize("timed", [True, False])
def test_a_shop_gets_the_same_lists(timed, ask, cli):
    """With times it is a funnel with likes. Without, it is orders in no order, with no likes."""
    log = shop_log()
    if not timed:
        log = log[log.type == "purchase"].drop(columns=["time", "type", "kind"]).drop_duplicates(["visit", "item"])
    log = log.rename(columns={"visit": "order_id"})
    data = log.drop(columns=["kind", "order_id"]) if timed else log
    quick_to_export = {"layers": 0, "filter": False, "members": 1 if timed else 2}
    model = fit(data, quick_to_export, label_col="type" if timed else None)
    model.save("model", histories=timed)
    Path("export").mkdir()
    done = cli("export", "model", "-o", "export", *["--no-users"] * timed)
    assert (done.code, "note:" in done.err) == (0, False)
    assert json.loads(Path("export/manifest.json").read_text())["seen"] == "include"
    assert not list(Path("export").glob("user*"))
    events = log.rename(columns={"quantity": "strength", "order_id": "basket"}).sort_values(
        "time" if timed else "basket"
    )
    histories = dict(list(events.groupby("user")))
    empty, *answers = ask(Path("export"), [{}, *({"history": records(own)} for own in histories.values())])
    assert_same_list(empty, model.recommend(history=[]))
    lists = model.recommend(all=True).groupby("user")
    for user, answer in zip(histories, answers, strict=True):
        assert_same_list(answer, lists.get_group(user))


def test_a_table_gets_the_same_likes_and_an_earlier_export_is_replaced(ask, tmp_path, caplog):
    frame = customers(900)[0].assign(user=np.arange(900) % 40 + np.arange(900) // 800 * 5, item=np.arange(900) % 7)
    settings = {"crosses": True, "combinations": 64, "members": 2}
    model = fit_table(frame[:600], settings, model="arfm", label_col="churn", user_col="user", item_col="item")
    model._ranker.model.members[0].count_network.share.fill_(0.5)  # validation may have switched the counts off
    (target := tmp_path / "export").mkdir(mode=0o700)
    (target / "old.json").touch()
    (target / "manifest.json").write_text(json.dumps({"nextlike_export": 1, "files": ["manifest.json", "old.json"]}))
    model.export(target)
    assert "users.json holds users' ids" in caplog.text
    assert (list(tmp_path.iterdir()), (target / "old.json").exists()) == ([target], False)
    assert target.stat().st_mode & 0o777 == 0o700
    rows = frame[600:].drop(columns="churn")
    rows.loc[600, ["plan", "balance", "interests"]] = "unheard of", 1e30, "chess|News|travel"
    rows.loc[601, ["plan", "joined"]] = None
    given = rows.assign(interests=rows.interests.str.split("|"), joined=rows.joined.dt.strftime("%Y-%m-%d"))
    answer, empty = ask(target, [{"rows": records(given)}, {}])
    assert answer["likes"] == pytest.approx(model.predict(rows)["like"].tolist(), abs=1e-5)
    assert empty == {"likes": []}


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("model", "is a file"),
        (".", "current folder"),
        ("site", "holds manifest.json"),
        ("used", "holds notes.txt"),
        ("nowhere/export", "must exist"),
    ],
)
def test_only_an_earlier_export_is_replaced(rated, cli, output, cause):
    rated.save("model")
    for name, manifest in (("site", {}), ("used", {"nextlike_export": 1})):
        Path(name).mkdir()
        Path(name, "manifest.json").write_text(json.dumps(manifest | {"files": ["manifest.json"]}))
    Path("used/notes.txt").touch()
    before = sorted(Path().rglob("*"))
    assert cause in cli("export", "model", "-o", output).refusal()
    assert sorted(Path().rglob("*")) == before


def test_an_interrupted_export_leaves_the_earlier_one(rated, folder, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    before = {each: each.stat().st_mtime_ns for each in folder.parent.rglob("*")}
    monkeypatch.setattr("torch.onnx.export", interrupt)
    with pytest.raises(KeyboardInterrupt):
        rated.export(folder)
    assert {each: each.stat().st_mtime_ns for each in folder.parent.rglob("*")} == before


def test_a_table_with_free_text_is_refused(tmp_path):
    frame, _ = customers(300)
    remarks = [f"The {plan} plan was sold to customer {number} by phone" for number, plan in enumerate(frame.plan)]
    with pytest.raises(nextlike.NextlikeError, match="--ignore remark"):
        quick_fit(frame.assign(remark=remarks), "arfm", label_col="churn").export(tmp_path / "export")
    assert not list(tmp_path.iterdir())


def test_din_is_refused(tmp_path):
    with pytest.raises(nextlike.NextlikeError, match="din cannot be exported"):
        quick_fit(ratings_log(), "din").export(tmp_path / "export")
