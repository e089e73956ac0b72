"""`compare`: the figures are `fit`'s, the intervals are paired by user, and no finished run is lost."""

import re
import shutil
import signal
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fit_helpers import CLEAN, clean, shop, shop_fit
from simulators import customers
from sklearn.metrics import log_loss, roc_auc_score

import nextlike
from nextlike.api.learning import TrainingRun
from nextlike.data.events import Events
from nextlike.evaluation.evaluate import MethodResult
from nextlike.evaluation.metrics import gini
from nextlike.experiments import bootstrap

QUICK = {"settings": {"epochs": 2}, "quiet": True}
SLIM = "fatrec:filter=false,width=8"


@cache
def compared() -> nextlike.Comparison:
    return nextlike.compare(CLEAN, ["fatrec", SLIM, "din", "popular"], seeds=2, seed=5, split="last:2", **QUICK)


@pytest.fixture
def learners(monkeypatch):
    """Every learner that starts."""
    started, learn = [], TrainingRun.run
    monkeypatch.setattr(TrainingRun, "run", lambda self: started.append(self) or learn(self))
    return started


def test_a_run_has_the_figures_of_the_same_fit():
    settings = {"epochs": 2, "filter": False, "width": 8}
    fitted = nextlike.fit(CLEAN, settings=settings, seed=6, split="last:2", quiet=True)
    run = compared().runs.set_index(["model", "seed"]).loc[SLIM, 6]
    assert run.drop(["seconds", "epochs", "parameters"]).to_dict().items() <= fitted.evaluation["test"].items()
    assert (run["parameters"], run["epochs"]) == (fitted.inspect()["parameters"], 2)
    for name, figures in fitted.evaluation["baselines"].items():
        assert compared().means.loc[name, list(figures)].to_dict() == pytest.approx(figures)


def test_means_and_differences():
    means, runs = compared().means, compared().runs.groupby("model")
    assert list(means.index) == ["fatrec", SLIM, "din", "popular", "counter", "recently-popular", "bias", "always-like"]
    assert means.loc[SLIM, ["auc", "auc_sd", "seeds"]].tolist() == [runs.auc.mean()[SLIM], runs.auc.std()[SLIM], 2]
    assert np.isnan(means.loc["din", "ndcg@10"])
    differences = compared().differences
    assert differences.groupby("figure").against.agg(set).to_dict() == {
        "ndcg@10": {"fatrec", "popular", "counter"},
        "auc": {"fatrec", "bias"},
        "logloss": {"fatrec", "bias"},
    }
    for row in differences.itertuples():
        assert row.difference == pytest.approx(means[row.figure][row.model] - means[row.figure][row.against])
        assert row.low <= row.difference <= row.high
        sure = "better" if (row.difference > 0) != (row.figure == "logloss") else "worse"
        assert row.verdict == ("unclear" if row.low <= 0 <= row.high else sure)
    lead = differences.set_index(["model", "against", "figure"]).loc["fatrec", "popular", "ndcg@10"]
    assert (lead.verdict, compared().table()["ndcg@10_vs_baseline_low"][0]) == ("better", round(lead.low, 6))
    assert compared().table()["ndcg@10_vs_best_baseline"][0] == pytest.approx(
        means["ndcg@10"]["fatrec"] - means["ndcg@10"]["counter"], abs=1e-6
    )


def test_the_verdict_gives_each_figure_under_its_own_name():
    clauses = compared().verdict.split("; ")
    for clause, metric in zip(clauses, ("ndcg@10", "auc"), strict=True):
        found = re.search(r"(\S+) is best.* (\S+) against (\S+) for (\S+)\)", clause)
        values = compared().means[metric].map("{:.3f}".format)
        assert (found[2], found[3]) == (values[found[1]], values[found[4]])
        assert "popular" not in clause


def test_equal_models_differ_by_exactly_nothing():
    comparison = nextlike.compare(CLEAN, "fatrec,fatrec:filter=true", seeds=1, **QUICK)
    rows = comparison.differences.query("model == 'fatrec:filter=true' and against == 'fatrec'")
    assert rows[["difference", "low", "high", "verdict"]].to_numpy().tolist() == [[0, 0, 0, "unclear"]] * 3


@pytest.mark.parametrize(
    ("data", "models", "said"),
    [
        (clean(), "popular:window=2", "the simple baseline counter is best"),
        (clean().head(75), "counter", "At the next item, the test is too small to judge by."),
    ],
)
def test_the_verdict_does_not_flatter(data, models, said):
    assert said in nextlike.compare(data, models, seeds=1, quiet=True).verdict


def test_a_shop_is_held_against_buying_again():
    comparison = nextlike.compare(shop(), "fatrec", seeds=1, **QUICK)
    expected = shop_fit().evaluation
    assert comparison.means["ndcg@10"][["fatrec", "buy-again"]].tolist() == [
        expected["test"]["ndcg@10"],
        expected["baselines"]["buy-again"]["ndcg@10"],
    ]


def test_a_picture_that_fails_loses_no_run(monkeypatch, caplog):
    monkeypatch.setattr("nextlike.experiments.runs.diagnose", lambda *_: 1 / 0)
    comparison = nextlike.compare(CLEAN, "counter", seeds=1, quiet=True)
    assert (len(comparison.runs), comparison.failures) == (1, {})
    assert "a report will lack the examples" in caplog.text


def test_each_draw_is_the_figure_of_resampled_users():
    rng = np.random.default_rng(0)
    user, liked, like = np.sort(rng.integers(0, 12, 200)), rng.random(200) < 0.6, rng.integers(1, 9, 200) / 10
    ndcg, labelled = rng.random(12), Events.build(12, user, user, label=liked.astype(np.int8))
    draws = bootstrap.resample(
        MethodResult(dict.fromkeys(["ndcg@10", "auc", "logloss"], 0), ndcg, like=like), labelled, "ndcg@10"
    )
    for draw, users in enumerate(np.random.default_rng(0).integers(0, 12, (5, 12))):
        rows = np.concatenate([np.flatnonzero(user == each) for each in users])
        expected = [ndcg[users].mean(), roc_auc_score(liked[rows], like[rows]), log_loss(liked[rows], like[rows])]
        assert [values[draw] for values in draws.values()] == pytest.approx(expected)
    error = ndcg.std() / 12**0.5
    assert bootstrap.find_interval(draws["ndcg@10"]) == pytest.approx(
        ndcg.mean() + error * np.array([-2, 2]), abs=error / 3
    )


def test_gini():
    counts = np.array([0, 5, 5, 5, 5])
    assert [gini(np.array(listed), counts) for listed in ([1, 2, 3, 4], [2, 2, 2], [1, 2])] == [0, 0.75, 0.5]


def test_default_models(learners):
    table = nextlike.compare(customers(1000)[0], label_col="churn", seeds=1, **QUICK)
    assert list(table.means.index) == ["arfm", "deepfm", "fm", "wide-deep", "base-rate", "always-like"]
    assert (table.differences.high > table.differences.low).all()  # rows are drawn, since there are no users
    assert table.verdict.startswith("At predicting whether churn ")
    log = nextlike.compare(clean().drop(columns="rating"), seeds=1, minutes=9, **QUICK)
    assert log.runs.model.tolist() == ["fatrec", "sasrec", "gru4rec", "counter", "popular"]
    assert "auc" not in log.means
    deadlines = [learner.deadline for learner in learners[4:]]
    assert deadlines == sorted(set(deadlines))  # each run has a budget of its own
    assert nextlike.compare(CLEAN, "popular", quiet=True).runs.seed.tolist() == [0, 1, 2]


def test_only_the_same_work_is_taken_up(tmp_path, learners):
    def trained(data=CLEAN, models="fm", **options) -> int:
        learners.clear()
        nextlike.compare(data, models, output=tmp_path / "out.csv", **{"seeds": 1, **QUICK, **options})
        return len(learners)

    assert trained() == 1
    table = (tmp_path / "out.csv").read_text()
    assert (trained(), (tmp_path / "out.csv").read_text()) == (0, table)
    [run] = (tmp_path / "out.csv.runs").iterdir()
    run.write_bytes(run.read_bytes()[:-9])
    assert (trained(), trained(seeds=2), trained(models="fm,nfm")) == (1, 1, 1)
    changed = pd.read_csv(CLEAN)
    changed.loc[7, "rating"] = 5.5 - changed.rating[7]
    assert trained(changed) == trained(models="fm:width=4") == trained(settings={"epochs": 1}) == 1
    assert trained(split="last:3") == trained(like="2+") == trained(minutes=5) == 1


def test_a_failure_and_ctrl_c_lose_no_finished_run(cli, monkeypatch, learners, heed_ctrl_c):
    learn = TrainingRun.run
    words = ("compare", CLEAN, "--models", "nfm,fm,afm,deepfm", "--seeds", 1, "--set", "epochs=2")

    class PressCtrlC(nextlike.Callback):
        def on_epoch(self, epoch):
            signal.raise_signal(signal.SIGINT)

    def learn_badly(self):
        if self.plan.model == "nfm":
            raise MemoryError("too large")
        return learn(TrainingRun(self.plan, callbacks=[PressCtrlC()]) if self.plan.model == "afm" else self)

    with monkeypatch.context() as patch:
        patch.setattr(TrainingRun, "run", learn_badly)
        result = cli(*words)
        failed = cli("compare", CLEAN, "--models", "nfm,fm", "--set", "epochs=1", "-o", "other.csv")
        assert "Every model failed" in cli("compare", CLEAN, "--model", "nfm", "-o", "other.csv").refusal()
    assert (result.code, failed.code) == (130, 1)
    assert "nfm failed: MemoryError: too large\nInterrupted" in result.err
    assert result.out == Path("clean-comparison.csv").read_text()
    assert pd.read_csv("clean-comparison.csv").model.tolist() == ["fm", "bias", "always-like"]
    learners.clear()
    assert cli(*words).csv().model.tolist()[:4] == ["nfm", "fm", "afm", "deepfm"]
    assert [learner.plan.model for learner in learners] == ["nfm", "afm", "deepfm"]


def test_the_command_line(cli, learners):
    words = f"--model {SLIM} --models counter,fm:hidden=4,width=2 --set epochs=1 --set heads=1 --set width=4 --seeds 1"
    result = cli("compare", CLEAN, *words.split(), "--json", "-o", "table.parquet")
    answer = result.json()
    assert [run["model"] for run in answer["runs"]] == [SLIM, "counter", "fm:hidden=4,width=2"]
    assert [learner.settings.width for learner in learners] == [8, 4, 2]
    assert learners[0].settings.heads == 1
    assert answer["means"][-1].keys() == {"model", "accuracy", "precision", "recall"}
    assert result.err.endswith(f"{answer['verdict']}\n")
    assert pd.read_parquet("table.parquet").model.tolist() == [row["model"] for row in answer["means"]]
    assert max(map(len, compared().text().splitlines())) <= 80


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--models fatrec,bert", "no model 'bert'"),
        ("--models fatrec:layers", "Write a variant as in"),
        ("--models layers=2", "Write a variant as in"),
        ("--models fatrec:layer=2", "Did you mean 'layers'"),
        ("--models ,", "names no model"),
        ("--models fm,fatrec --set widht=8", "Did you mean 'width'"),
        ("--models fm,fatrec --set layers=0", "layers cannot be"),
        ("--models fatrec,din --ignore rating", "din has nothing to learn"),
        ("--seeds 0", "--seeds"),
        ("--minutes 0", "above 0"),
        ("-o out.txt", "End it in .csv"),
        ("-o log.csv", "also an input"),
        ("--report absent/report.html", "no folder"),
    ],
)
def test_mistakes_are_refused_before_training(cli, learners, tmp_path, options, cause):
    shutil.copy(CLEAN, "log.csv")
    assert cause in cli("compare", "log.csv", *options.split()).refusal()
    assert (learners, list(tmp_path.iterdir())) == ([], [tmp_path / "log.csv"])
