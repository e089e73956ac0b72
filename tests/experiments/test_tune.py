"""`tune`: it sees no test event, its study goes on, and its command repeats the winner."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import optuna
import pandas as pd
import pytest
from fit_helpers import CLEAN, catalogue, clean

import nextlike
from nextlike.api.learning import TrainingRun
from nextlike.evaluation.holdout import Holdout
from nextlike.experiments.search_space import make_search_space
from nextlike.models import MODELS

QUICK = {"model": "fm", "settings": {"epochs": 1}, "quiet": True}


def best_validation(model: nextlike.Recommender) -> float:
    return max(model.inspect()["training"]["validation"])


def test_the_command_repeats_the_winner(cli):
    shutil.copy(CLEAN, "ann's log.csv")
    catalogue().to_csv("$films.csv", index=False)
    options = ["--like", ">=3", "--split", "last:2", "--seed", 3, "--item-features", "$films.csv"]
    pins = ["--set", "epochs=2", "--set", "width=8", "--set", "filter=off"]
    answer = cli("tune", "ann's log.csv", *options, *pins, "--trials", 5, "--json").json()
    trials = pd.DataFrame(answer["trials"])
    assert (len(trials), "width" in trials, trials.defaults.tolist()) == (5, False, [True] + [False] * 4)
    assert answer["validation"] == trials.validation.max() > answer["default_validation"]
    assert cli("tune", "ann's log.csv", *options, *pins, "--trials", 5).out == answer["command"] + "\n"
    assert answer["command"] == shlex.join(shlex.split(answer["command"]))
    assert cli(*shlex.split(answer["command"])[1:], "-o", "winner").code == 0
    assert best_validation(nextlike.load("winner")) == answer["validation"]
    assert cli("fit", "ann's log.csv", *options, *pins, "-o", "defaults").code == 0
    assert best_validation(nextlike.load("defaults")) == answer["default_validation"]


def test_no_test_event_is_scored_or_trained_on(monkeypatch):
    log, held_out, create = clean(), set(), Holdout.__init__

    def record(self, before, events, *rest):
        held_out.update(events.time // 1_000_000)
        create(self, before, events, *rest)

    monkeypatch.setattr(Holdout, "__init__", record)
    options = {"trials": 2, "split": "last:1", "settings": {"epochs": 1}, "quiet": True}
    first = nextlike.tune(log, **options)
    assert held_out == set(log.groupby("user_id").timestamp.nth(-2))
    tested = log.groupby("user_id").tail(1).index
    log.loc[tested, "rating"] = log.rating[tested].to_numpy()[::-1]
    assert nextlike.tune(log, **options).trials.validation.tolist() == first.trials.validation.tolist()
    assert first.command.startswith("nextlike fit DATA --model fatrec ")


def test_poor_trials_are_pruned():
    trials = nextlike.tune(CLEAN, trials=14, **QUICK | {"settings": {"epochs": 4}}).trials
    assert set(trials.state) == {"complete", "pruned"}
    assert trials.epochs[trials.state == "pruned"].max() < 4 == trials.epochs[trials.state == "complete"].min()


def test_a_study_goes_on_after_ctrl_c_and_refuses_other_data(tmp_path, monkeypatch):
    study, learn, started = tmp_path / "what?%41.study", TrainingRun.run, []

    def learn_twice(self):
        started.append(self)
        if len(started) == 3:
            raise KeyboardInterrupt
        return learn(self)

    monkeypatch.setattr(TrainingRun, "run", learn_twice)
    first = nextlike.tune(CLEAN, output=study, **QUICK)
    assert (len(first.trials), first.interrupted, list(tmp_path.iterdir())) == (2, True, [study])
    second = nextlike.tune(CLEAN, trials=4, output=study, **QUICK).trials
    pd.testing.assert_frame_equal(second.head(2), first.trials)
    assert (len(started), second.rate.nunique(), second.defaults.sum()) == (5, 4, 1)
    other_pins = nextlike.tune(CLEAN, trials=1, output=study, **QUICK | {"settings": {"epochs": 2}})
    assert other_pins.trials.epochs.tolist() == [2]
    for data, options in ((clean().iloc[1:], {}), (CLEAN, {"split": "last:3"}), (CLEAN, {"like": "2+"})):
        with pytest.raises(nextlike.NextlikeError, match="a study of other data"):
            nextlike.tune(data, trials=1, output=study, **options, **QUICK)


def test_minutes_end_a_trial_that_would_not_end(cli):
    endless = ("--set", "epochs=1000000", "--set", "patience=1000000")
    assert "Not one trial finished" in cli("tune", CLEAN, "--model", "fm", "--minutes", 0.01, *endless).refusal()


@pytest.mark.parametrize("model", MODELS)
def test_every_model_has_a_space_that_holds_its_defaults_and_that_fit_accepts(model):
    plan = nextlike.fit(CLEAN, model=model, dry_run=True, quiet=True)
    space = make_search_space(plan, [])
    ends = {name: getattr(each, "choices", None) or (each.low, each.high) for name, each in space.items()}
    assert {"rate", "width", "dropout"} <= ends.keys()
    assert all(own[0] <= getattr(plan.settings, name) <= own[-1] for name, own in ends.items())
    for end in (0, -1):
        plan.problem.settings_for(MODELS[model], {name: own[end] for name, own in ends.items()})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--model popular", "nothing to tune"),
        ("--trials 0", "--trials"),
        ("--minutes 0", "above 0"),
        ("--set widht=8", "Did you mean 'width'"),
        ("-o notes.txt", "writing a study there would destroy it"),
    ],
)
def test_mistakes_are_refused(cli, options, cause):
    Path("notes.txt").write_text("Mine.\n" * 99)
    assert cause in cli("tune", CLEAN, *options.split()).refusal()
    assert Path("notes.txt").read_text() == "Mine.\n" * 99


def test_a_search_in_which_everything_fails_ends_early(cli, monkeypatch):
    def fail(self):
        raise nextlike.NextlikeError("Training diverged.")

    monkeypatch.setattr(TrainingRun, "run", fail)
    assert cli("tune", CLEAN).refusal() == "Every trial failed. Training diverged.\n"


def test_optuna_is_an_extra(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    assert "pip install 'nextlike[tune]'" in cli("tune", CLEAN).refusal()


def test_no_extra_is_imported_until_it_is_used():
    loaded = "print(*{'optuna', 'jinja2', 'matplotlib'} & set(sys.modules))"
    script = f"import sys, nextlike.cli; nextlike.fit, nextlike.compare, nextlike.tune; {loaded}"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "\n"


def test_a_study_of_another_version_is_left_beside_the_new_search(tmp_path):
    optuna.create_study(storage=f"sqlite:///{tmp_path / 'study'}", study_name="0123456789abcdef/fm-0123456789abcdef")
    assert len(nextlike.tune(CLEAN, trials=1, output=tmp_path / "study", **QUICK).trials) == 1
