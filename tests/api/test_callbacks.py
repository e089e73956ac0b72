"""`callbacks=`: following a fit, and stopping it."""

import json
import math
import runpy
from pathlib import Path

import pytest
from fit_helpers import CLEAN, assert_same, quick_fit
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import nextlike


class Recorder(nextlike.Callback):
    def __init__(self, stop_after=None):
        self.calls, self.epochs, self.stop_after = [], [], stop_after

    def on_start(self, run):
        self.calls.append("start")
        self.run = run

    def on_epoch(self, epoch):
        self.calls.append("epoch")
        self.epochs.append(epoch)
        return epoch.number == self.stop_after

    def on_test(self, metrics, baselines):
        self.calls.append("test")
        self.metrics, self.baselines = metrics, baselines

    def on_end(self, evaluation):
        self.calls.append("end")
        self.evaluation = evaluation


def test_a_callback_is_told_what_the_model_records():
    recorder = Recorder()
    model = quick_fit(CLEAN, epochs=2, seed=3, split="last:2", callbacks=[recorder])
    facts = model.inspect()
    assert recorder.calls == ["start", "epoch", "epoch", "test", "end"]
    assert recorder.run == nextlike.RunInfo("fatrec", facts["settings"], 3, "last:2", facts["data"])
    assert [epoch.number for epoch in recorder.epochs] == [1, 2]
    assert [epoch.loss for epoch in recorder.epochs] == facts["training"]["losses"]
    assert [epoch.validation["score"] for epoch in recorder.epochs] == facts["training"]["validation"]
    last = recorder.epochs[-1].validation
    assert last["score"] == pytest.approx(math.log(last["ndcg@100"] / last["logloss"]), abs=1e-4)
    assert 0 < last["auc"] <= 1
    assert recorder.epochs[-1].best_epoch == facts["training"]["best_epoch"]
    assert (recorder.metrics, recorder.baselines) == (facts["test"], facts["baselines"])
    assert recorder.evaluation == model.evaluation


def test_a_stopped_fit_is_tested_and_refitted_like_a_shorter_one():
    stopped = quick_fit(CLEAN, epochs=9, callbacks=[Recorder(stop_after=2)])
    shorter = quick_fit(CLEAN, epochs=2)
    assert stopped.evaluation["test"] == shorter.evaluation["test"]
    assert "interrupted" not in stopped.evaluation
    assert not stopped.inspect()["training"]["cut_short"]
    assert_same(stopped.recommend(all=True), shorter.recommend(all=True))


def test_an_epoch_that_the_deadline_cuts_short_is_reported():
    recorder = Recorder()
    model = nextlike.fit(CLEAN, minutes=1e-6, settings={"batch": 16}, quiet=True, callbacks=[recorder])
    assert [epoch.loss for epoch in recorder.epochs] == model.inspect()["training"]["losses"] != []


def test_the_example_logs_to_tensorboard(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    facts = runpy.run_path(Path(__file__).parents[2] / "examples/log_to_tensorboard.py")["model"].inspect()
    log = EventAccumulator("runs/fatrec").Reload()

    def logged(tag):
        return [event.value for event in log.Scalars(tag)]

    assert logged("train/loss") == pytest.approx(facts["training"]["losses"])
    assert logged("validation/score") == pytest.approx(facts["training"]["validation"])
    assert logged("test/ndcg@10") == pytest.approx([facts["test"]["ndcg@10"]])
    [settings] = log.Tensors("settings/text_summary")
    assert facts["settings"].items() <= json.loads(settings.tensor_proto.string_val[0]).items()


@pytest.mark.parametrize("wrong", [print, [Recorder]])
def test_what_is_not_a_callback_is_refused(wrong):
    with pytest.raises(nextlike.NextlikeError, match=r"subclass of nextlike\.Callback"):
        quick_fit(CLEAN, callbacks=wrong)
