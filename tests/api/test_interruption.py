"""Real processes, stopped in the middle of training."""

import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from fit_helpers import CLEAN

import nextlike
from nextlike.storage.model_file import read_model

OPTIONS = {"split": "last:2", "settings": {"epochs": 12, "patience": 12, "batch": 16}, "quiet": True}
WORDS = ["--split", "last:2", "--set", "epochs=12", "--set", "patience=12", "--set", "batch=16"]


def stopped_fit(output, how):
    command = [sys.executable, "-m", "nextlike", "fit", CLEAN, "-o", output, *WORDS]
    # A test runner started in the background ignores Ctrl-C, and its children would too.
    listening = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, preexec_fn=listening)
    while not output.with_name(f"{output.name}.checkpoint").exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)
    process.send_signal(how)
    return process.communicate()[1].decode(), process.returncode


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    path = tmp_path_factory.mktemp("unbroken") / "model"
    nextlike.fit(CLEAN, output=path, **OPTIONS)
    assert [file.name for file in path.parent.iterdir()] == ["model"]
    return read_model(path)[1]


def test_after_a_kill_resume_reaches_the_unbroken_result(tmp_path, unbroken, caplog):
    output = tmp_path / "model"
    stopped_fit(output, signal.SIGKILL)
    assert not output.exists()
    with pytest.raises(nextlike.NextlikeError, match="other data, options or settings"):
        nextlike.fit(CLEAN, output=output, resume=True, seed=1, **OPTIONS)
    with pytest.raises(nextlike.NextlikeError, match="checkpoint"):
        nextlike.load(tmp_path / "model.checkpoint")
    nextlike.fit(CLEAN, output=output, resume=True, **OPTIONS)
    assert "resuming after epoch" in caplog.text
    np.testing.assert_equal(read_model(output)[1], unbroken)
    assert not (tmp_path / "model.checkpoint").exists()


@pytest.mark.parametrize(("how", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_saves_the_best_model_so_far_and_can_be_resumed(tmp_path, unbroken, how, status):
    output = tmp_path / "model"
    said, code = stopped_fit(output, how)
    assert (code, "keeping the best model so far" in said, "Traceback" in said) == (status, True, False)
    model = nextlike.load(output)
    assert len(model.inspect()["training"]["losses"]) < 12
    assert len(model.recommend("u01", k=3)) == 3
    nextlike.fit(CLEAN, output=output, resume=True, **OPTIONS)
    np.testing.assert_equal(read_model(output)[1], unbroken)


def test_resume_without_a_checkpoint_starts_afresh(tmp_path, cli):
    result = cli("fit", CLEAN, "--resume", "--set", "epochs=1")
    assert (result.code, "starts afresh" in result.err) == (0, True)
    assert (tmp_path / "clean.nextlike").exists()
