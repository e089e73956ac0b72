"""SIGTERM at a chosen moment. The signal is real, and is sent only if a handler keeps it from ending the tests."""

import signal
from pathlib import Path

import pandas as pd
import pytest
from fit_helpers import CLEAN, quick_fit

import nextlike
from nextlike.api.learning import TrainingRun
from nextlike.storage import model_file
from nextlike.training.loop import Trainer


@pytest.fixture
def terminate_in(monkeypatch):
    """Sends SIGTERM, twice as `timeout` does, when a function is called for the n-th time."""

    def arrange(owner, name, nth=1):
        function, calls = getattr(owner, name), []

        def terminated(*arguments):
            calls.append(arguments)
            if len(calls) == nth:
                for _ in range(2):
                    assert signal.getsignal(signal.SIGTERM) != signal.SIG_DFL
                    signal.raise_signal(signal.SIGTERM)
            return function(*arguments)

        monkeypatch.setattr(owner, name, terminated)

    yield arrange
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_the_library_saves_the_best_model_and_then_ends_the_program(tmp_path, terminate_in):
    terminate_in(Trainer, "_run_epoch", nth=2)
    with pytest.raises(SystemExit, match="143"):
        quick_fit(CLEAN, epochs=9, output=tmp_path / "model")
    model = nextlike.load(tmp_path / "model")
    assert (model.evaluation["interrupted"], len(model.inspect()["training"]["losses"])) == (True, 2)


def test_a_fit_that_is_saving_finishes(cli, terminate_in):
    terminate_in(nextlike.Recommender, "save")
    assert cli("fit", CLEAN, "-o", "model", "--set", "epochs=1").code == 143
    assert len(nextlike.load("model").recommend("u01", k=3)) == 3


def test_before_the_first_epoch_the_earlier_model_stays(cli, terminate_in):
    quick_fit(CLEAN, "popular", output="model")
    before = Path("model").read_bytes()
    terminate_in(Trainer, "_run_epoch")
    assert cli("fit", CLEAN, "-o", "model").code == 143
    assert (Path("model").read_bytes(), list(Path().iterdir())) == (before, [Path("model")])


def test_a_terminated_change_leaves_the_model_and_no_litter(cli, terminate_in):
    quick_fit(CLEAN, "popular", output="model")
    before = Path("model").read_bytes()
    terminate_in(model_file, "save_file")
    assert cli("forget", "model", "--user", "u01").code == 143
    terminate_in(model_file, "save_file")
    with pytest.raises(SystemExit, match="143"), nextlike.editing("model") as model:
        model.forget("u01")
    assert (Path("model").read_bytes(), list(Path().iterdir())) == (before, [Path("model")])


def test_compare_keeps_the_finished_runs_and_drops_the_one_in_hand(cli, terminate_in):
    terminate_in(Trainer, "_run_epoch", nth=2)
    words = ["--models", "popular,sasrec", "--seeds", 1, "-o", "table.csv"]
    assert cli("compare", CLEAN, *words).code == 143
    assert len(list(Path("table.csv.runs").iterdir())) == 1
    assert set(pd.read_csv("table.csv").iloc[:, 0]) & {"popular", "sasrec"} == {"popular"}


def test_tune_gives_the_best_trial_so_far(cli, terminate_in):
    terminate_in(TrainingRun, "run", nth=2)
    result = cli("tune", CLEAN, "--set", "epochs=1")
    assert (result.code, "best of 1 trial" in result.err, "nextlike fit" in result.out) == (143, True, True)


def test_a_programs_own_handler_gets_the_signal(tmp_path, terminate_in):
    received = []
    terminate_in(Trainer, "_run_epoch", nth=2)
    signal.signal(signal.SIGTERM, lambda number, frame: received.append(number))
    try:
        model = quick_fit(CLEAN, epochs=3, output=tmp_path / "model")
        signal.raise_signal(signal.SIGTERM)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    assert (len(received), "interrupted" in model.evaluation) == (3, False)
