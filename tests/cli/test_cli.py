"""The command line: in this process where that will do, and as a real process where it will not."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from fit_helpers import CLEAN, START, assert_same, catalogue, clean, default_fit, rich_fit, shop_fit

import nextlike
from nextlike.api.learning import TrainingRun
from nextlike.api.summary import Evaluation
from nextlike.cli import app

QUICK = ("--set", "epochs=1")
ENDLESS = ("--set", "epochs=1000000", "--set", "patience=1000000")
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and pipes")


@pytest.fixture
def model(cli):
    """Saved as `model` in the command's folder."""
    rich_fit().save("model")
    return rich_fit()


@pytest.fixture
def terminal(cli, monkeypatch):
    def run(*words):
        monkeypatch.setenv("COLUMNS", "80")
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        return re.sub(r"\x1b\[[\d;]*m", "", cli(*words).out)

    return run


def process(*words, **options):
    command = [sys.executable, "-m", "nextlike", *map(str, words)]
    return subprocess.Popen(command, **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options)


def test_help_gives_every_summary_whole(cli):
    text = " ".join(cli("--help").out.split())
    for command in app.registered_commands:
        assert f"{command.callback.__name__} {command.callback.__doc__}" in text
        assert cli(command.callback.__name__, "-h").code == 0
    assert re.fullmatch(r"nextlike \d\S+\n", cli("--version").out)


def test_help_imports_nothing_heavy():
    script = "import sys, nextlike.cli; print(*{'torch', 'numpy', 'pandas', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "\n"


def test_fit_prints_guesses_and_figures_and_replaces_no_model(cli):
    catalogue().to_csv("films.csv", index=False)
    Path("clean.nextlike").write_text("earlier")
    result = cli("fit", CLEAN, "--item-features", "films.csv", *QUICK)
    assert {"fatrec", "popular", "counter", "bias", "always-like"} <= set(result.csv().model)
    assert Path("clean.nextlike").read_text() == "earlier"
    guesses = nextlike.load("clean-2.nextlike").inspect()["guesses"]
    assert result.err.startswith("\n".join(guesses))
    assert len({re.match(r".+?  +", line).end() for line in guesses}) == 1
    for option in ("--user-col", "--item-col", "--time-col", "--like", "--split", "--seen"):
        assert option in result.err


def test_fit_as_json(cli):
    result = cli("fit", CLEAN, "-o", "model", "--json", "--quiet", "--model", "fm", "--set", "width=4", *QUICK)
    figures = result.json()
    assert (figures["data"], set(figures["seconds"])) == ({"events": 600, "users": 40, "items": 30}, {"fit", "total"})
    assert "ndcg@10" not in figures["test"]
    assert "Saved" not in result.err
    facts = cli("inspect", "model", "--json").json()
    assert (facts["model"], facts["settings"]["width"], facts["test"]) == ("fm", 4, figures["test"])
    assert {"n", "hr@10", "ndcg@10", "coverage@10", "tail_share@10"} <= default_fit().evaluation["test"].keys()
    assert {"auc", "logloss", "accuracy", "ece"} <= figures["test"].keys()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--user-col item_id --item-col user_id", "30 users, 40 items"),
        ("--time-col later", "later, from 2031"),
        ("--time-format ms", "from 1970"),
        ("--file-order", "the order of the rows"),
        ("--label-col stars", "stars  [--label-col]"),
        ("--like 4.5+", "4.5"),
        ("--unrated 1", "unrated"),
        ("--basket-col trip", "trip  [--basket-col]"),
        ("--strength-col stars", "stars  [--strength-col]"),
        ("--context stars", "\ncontext "),
        ("--ignore stars --ignore trip", "stars, trip  [--context]"),
        ("--user-features users.csv", "town"),
        ("--split last:2", "440 train, 80 validate, 80 test"),
        ("--split time:0.2", "420 train, 60 validate, 120 test"),
        ("--split time:2024-02-01", "one cut in time"),
        ("--split random:0.2", "held out at random"),
    ],
)
def test_a_dry_run_shows_what_each_option_changes(cli, tmp_path, options, said):
    log = clean()
    log = log.assign(later=log.timestamp + 7 * 366 * 86_400, stars=log.index % 5 + 1, trip=log.index // 3)
    log.to_csv("log.csv", index=False)
    pd.DataFrame({"user_id": log.user_id.unique(), "town": ["Oslo", "Rome"] * 20}).to_csv("users.csv", index=False)
    result = cli("fit", "log.csv", "--dry-run", "--json", *options.split())
    assert said in result.err
    assert result.json()["guesses"] == result.err.splitlines()
    assert len(list(tmp_path.iterdir())) == 2


def test_seed(cli):
    lists = []
    for seed in (1, 1, 2):
        cli("fit", CLEAN, "-o", "model", "--seed", seed, *QUICK)
        lists.append(cli("recommend", "model", "--all").out)
    assert lists[0] == lists[1] != lists[2]


def test_minutes_end_a_training_that_would_not_end(cli):
    result = cli("fit", CLEAN, "-o", "model", "--minutes", 0.025, "--json", *ENDLESS)
    assert "ndcg@10" in result.json()["test"] and "--minutes ended training in epoch" in result.err
    assert len(nextlike.load("model").recommend("u01")) == 10


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--user-col who", "'who', which is not a column"),
        ("--set widht=8", "Did you mean 'width'"),
        ("--set width=wide", "a whole number"),
        ("--set width", "KEY=VALUE"),
        ("--set alpha=0 --set like_weight=0", "nothing to learn"),
        ("--model bert", "Choose one of: fatrec"),
        ("--minutes 0", "above 0"),
        ("--seed -1", "--seed"),
        ("--encoding klingon", "Unknown encoding"),
        ("--item-features absent.csv", "no file absent.csv"),
        ("-o absent/model", "no folder"),
        ("-o .", "is a folder"),
        ("-o ./~log.csv", "also an input"),
        ("-o ~log.csv", "also an input"),
    ],
)
def test_fit_refuses_before_training(cli, monkeypatch, options, cause):
    shutil.copy(CLEAN, "~log.csv")
    monkeypatch.delattr(TrainingRun, "run")
    assert cause in cli("fit", "~log.csv", *options.split()).refusal()


@pytest.mark.parametrize(
    ("options", "question"),
    [
        ("--user u02 u01 --user u05 -k 3", {"users": ["u02", "u05", "u01"], "k": 3}),
        ("--user u01 --history i01,i02", {"users": "u01", "history": ["i01", "i02"]}),
        (
            "--all --among few.txt --exclude pairs.csv",
            {"all": True, "among": ["i01", "i02"], "exclude": [("u02", "i01")]},
        ),
        ("--events pairs.csv --seen only", {"events": "pairs.csv", "seen": "only"}),
        (
            "--all --where genre=Horror --rank-by both --tail 0.5",
            {"all": True, "where": {"genre": "Horror"}, "rank_by": "both", "tail": 0.5},
        ),
    ],
)
def test_recommend_answers_as_the_library_does(cli, model, options, question):
    Path("few.txt").write_text("i01\ni02\n")
    Path("pairs.csv").write_text("user,item\nu02,i01\n")
    rows = cli("recommend", "model", *options.split(), "--json").json()["rows"]
    assert rows == model.recommend(**question).to_dict("records") != []


@pytest.mark.parametrize("name", [None, "out.csv", "out.parquet", "out.jsonl"])
def test_outputs(cli, model, name):
    result = cli("recommend", "model", "--user", "u01", *(["-o", name, "--json"] if name else []))
    if name:
        assert result.json() == {"output": name}
    readers = {"out.csv": pd.read_csv, "out.parquet": pd.read_parquet, None: lambda _: result.csv()}
    written = readers.get(name, lambda path: pd.read_json(path, lines=True))(name)
    expected = model.recommend("u01")
    assert_same(written.astype(expected.dtypes), expected, 1e-6)


def test_json_carries_ids_as_strings(cli):
    log = clean()
    log = log.assign(user_id=log.user_id.str[1:].astype(int), item_id=log.item_id.str[1:].astype(int) + 2**62)
    log.assign(day=pd.Timestamp("2024-05-06"), gain=[float("inf"), None] * 300).to_parquet("log.parquet")
    cli("fit", "log.parquet", "-o", "model", "--time-col", "timestamp", "--ignore", "gain", *QUICK)
    item, items = str(log.item_id[0]), set(map(str, log.item_id))
    [row] = cli("recommend", "model", "--user", 1, "-k", 1, "--json").json()["rows"]
    assert (row["user"], row["rank"], row["item"] in items) == ("1", 1, True)
    assert cli("recommend", "model", "--history", item, "--json").json()["rows"][0]["user"] is None
    assert cli("similar", "model", item, "--json").json()["rows"][0]["query"] == item
    row = cli("predict", "model", "log.parquet", "--json").json()["rows"][0]
    assert (row["user_id"], row["item_id"], row["day"][:10], row["gain"]) == ("1", item, "2024-05-06", None)
    cli("predict", "model", "log.parquet", "-o", "out.jsonl")
    assert Path("out.jsonl").read_text().startswith(f'{{"user_id":"1","item_id":"{item}",')


def test_predict_similar_and_explain(cli, model):
    Path("items.csv").write_text("item\ni05\ni04\n")
    for words, answer in [
        ("predict model items.csv --history i01,i02", model.predict("items.csv", history=["i01", "i02"])),
        ("similar model i01 --item i02 -k 2", model.similar(["i02", "i01"], 2)),
        ("explain model --user u01 --item i03 -k 2", model.explain("u01", "i03", 2)),
        ("explain model --history i03,i27 --item i21", model.explain(item="i21", history=["i03", "i27"])),
    ]:
        assert cli(*words.split(), "--json").json()["rows"] == answer.to_dict("records")


def test_evaluate(cli, model):
    clean().assign(timestamp=2 * START).groupby("user_id").head(1).to_csv("later.csv", index=False)
    expected = model.evaluate("later.csv")["test"]
    assert cli("evaluate", "model", "later.csv", "--json").json()["test"] == expected
    assert cli("evaluate", "model", "later.csv").csv().auc[0] == round(expected["auc"], 4)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("recommend model", "Say for whom"),
        ("recommend model u01", "--user u01"),
        ("recommend model --all -o out.txt", "End it in .csv"),
        ("recommend model --all --among absent.csv", "no file absent.csv"),
        ("recommend model --all --where genre", "is no condition"),
        ("recommend model --events items.csv", "no user column"),
        ("predict model items.csv", "no user column"),
        ("predict model items.csv -o items.csv", "also an input"),
        ("evaluate model items.csv", "no user column"),
        ("similar model", "Name an item"),
        ("explain model --item i01", "a user or a history"),
    ],
)
def test_questions_refused(cli, model, words, cause):
    Path("items.csv").write_text("item\ni05\n")
    assert cause in cli(*words.split()).refusal()


def test_every_figure_fits_80_columns():
    figures = dict.fromkeys([*shop_fit().evaluation.table().columns[1:], "auc", "logloss", "accuracy", "ece"], 0.1234)
    text = repr(Evaluation(model="fatrec", test=figures | {"n": 99}, baselines={"recently-popular": figures}))
    assert max(map(len, text.splitlines())) <= 80
    assert text.count("0.1234") == 2 * len(figures)


def test_a_terminal_gets_tables_with_nothing_cut(terminal):
    shop_fit().save("model")
    assert repr(shop_fit().evaluation) in terminal("inspect", "model")
    assert "repeat_hits@10  new_hits@10" in repr(shop_fit().evaluation)
    text = terminal("recommend", "model", "--user", "[b]\x1b" + "z" * 90, "-k", 1)
    assert text.split()[:4] == ["user", "rank", "item", "score"]
    assert (text.count("z"), "[b]\\x1b" in text) == (90, True)


def test_demo(cli, monkeypatch):
    from nextlike.api import demo

    small = demo.demo_data(users=60)
    monkeypatch.setattr(demo, "demo_data", lambda seed: small)
    result = cli("demo", "-o", "model")
    assert "For a visitor who watched The " in result.err
    assert result.out.splitlines()[-6] == "rank,item,score,like,title"
    assert nextlike.load("model").evaluation["data"]["users"] == 60


@posix
def test_a_closed_pipe_ends_quietly(model):
    running = process("inspect", "model")
    running.stdout.close()
    assert (running.stderr.read(), running.wait()) == ("", 1)


@posix
def test_a_full_disk_under_standard_output(model):
    import resource

    with Path("out.csv").open("w") as file:
        limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))  # noqa: E731
        running = process("recommend", "model", "--user", "u01", stdout=file, preexec_fn=limit)
        assert re.fullmatch(r"error: Cannot write to standard output: .*\n", running.communicate()[1])
    assert running.returncode == 2


@posix
def test_ctrl_c_keeps_the_earlier_model(model, tmp_path):
    before = Path("model").read_bytes()
    heed = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731  (a background job ignores it)
    running = process("fit", CLEAN, "-o", "model", *ENDLESS, preexec_fn=heed)
    try:
        next(line for line in running.stderr if line.startswith("model "))
        running.send_signal(signal.SIGINT)
        assert running.communicate(timeout=60) == ("", "")
        # CPython ends by the signal itself if that arrived inside `exec`, as in an import. A shell shows 130 for both.
        assert running.returncode in (130, -signal.SIGINT)
    finally:
        running.kill()
    assert (Path("model").read_bytes(), len(list(tmp_path.iterdir()))) == (before, 1)


def test_models_lists_every_model_and_the_settings_that_set_takes(cli):
    assert {"fatrec", "din", "arfm"} <= set(cli("models").csv()["model"])
    defaults = cli("models", "fatrec").csv().set_index("setting")["default"]
    assert (defaults["width"], defaults["memory"], defaults["decoder_layers"]) == ("by the data", "true", "0")
    assert "no model 'bert'" in cli("models", "bert").refusal()


def test_cutoffs_may_be_repeated(cli):
    test = cli("fit", CLEAN, "--model", "counter", "--k", "3,5", "--k", "20", "--json").json()["test"]
    assert {"ndcg@3", "ndcg@5", "ndcg@20"} <= test.keys()
