"""What `--minutes` buys, and the ensembles among it."""

import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from fit_helpers import CLEAN, ITEMS, START, assert_same, history_of, rich_log
from hypothesis import given, settings
from hypothesis import strategies as st

import nextlike
from nextlike.api import budget, inference_model, schedule
from nextlike.api.budget import Budget
from nextlike.api.costs import Workload
from nextlike.api.time_budget import Planner
from nextlike.data.fields import Layout
from nextlike.models import MODELS
from nextlike.models.base import Sizes
from nextlike.storage.model_file import read_model
from nextlike.training import loop


def ensemble(name, members=2):
    data, options = rich_log()
    return nextlike.fit(data, model=name, settings={"epochs": 1, "members": members}, quiet=True, **options)


def answers(model, *whom, **options):
    lists = model.recommend(*whom, k=100, among=ITEMS, **options)
    return lists.drop(columns="rank").sort_values(["user", "item"])


@pytest.fixture(scope="module")
def middling():
    rng = np.random.default_rng(0)
    return pd.DataFrame({"user": np.arange(80_000) // 20, "item": rng.integers(0, 3_000, 80_000)}).assign(
        timestamp=START + np.arange(80_000)
    )


def make_plan(log, minutes, **given):
    return nextlike.fit(log, minutes=minutes, settings=given, dry_run=True, quiet=True).settings


def test_more_time_buys_more_and_less_buys_less(middling):
    default, hurried, patient = (make_plan(middling, minutes) for minutes in (None, 0.2, 10))
    assert hurried.width == default.width and hurried.epochs < default.epochs
    assert (patient.width > default.width, patient.members > default.members) == (True, True)


def test_a_network_that_the_user_names_or_sets_is_never_left_out(middling):
    def plan(**options):
        return nextlike.fit(middling, minutes=1e-3, dry_run=True, quiet=True, **options)

    assert plan().model == plan(settings={"device": "cpu"}).model == "signals" and "no network" in repr(plan())
    assert (plan(model="fatrec").model, plan(model="fatrec").settings.epochs) == ("fatrec", 1)
    assert (plan(settings={"epochs": 7}).model, plan(settings={"epochs": 7}).settings.epochs) == ("fatrec", 7)
    assert plan(model="sasrec").model == "sasrec"


def test_only_a_split_that_holds_out_little_is_left_out_of_the_final_counts(middling):
    default, given = (nextlike.fit(middling, minutes=1e-3, split=split, dry_run=True) for split in (None, "random:0.2"))
    assert np.mean(default.part > 0) < 0.05 and not default.effort.counts_at_end
    assert given.split == "random:0.2" and given.effort.counts_at_end


def test_a_tiny_budget_gives_a_model_that_answers_every_question(tmp_path):
    data, options = rich_log()
    nextlike.fit(data, minutes=1e-6, output=tmp_path / "model", quiet=True, **options)
    model = nextlike.load(tmp_path / "model")
    assert model.evaluation["model"] == "signals" and {"ndcg@10", "auc"} <= model.evaluation["test"].keys()
    assert model.recommend("u01")["like"].between(0, 1).all()
    assert len(model.similar("i01")) and len(model.recommend(cart=["i01"]))
    model.update(data.tail(5).assign(user_id="newcomer"))
    assert len(model.recommend("newcomer"))


def test_signals_alone_learn_the_order_and_the_likes():
    evaluation = nextlike.fit(CLEAN, minutes=1e-6, split="last:2", quiet=True).evaluation
    assert evaluation["test"]["ndcg@10"] > evaluation["baselines"]["popular"]["ndcg@10"] + 0.1
    assert evaluation["test"]["auc"] > evaluation["baselines"]["bias"]["auc"] - 0.05


def test_a_resumed_fit_keeps_its_plan_on_a_faster_machine(tmp_path, monkeypatch):
    class Stop(nextlike.Callback):
        def on_epoch(self, epoch):
            raise ZeroDivisionError

    options = {"minutes": 600, "output": tmp_path / "model", "settings": {"epochs": 2}, "quiet": True}
    monkeypatch.setattr(budget, "_measure_machine", lambda minutes, **_: Budget(minutes, step_speed=2e-6))
    slow = nextlike.fit(CLEAN, dry_run=True, **options).settings
    with pytest.raises(ZeroDivisionError):
        nextlike.fit(CLEAN, callbacks=[Stop()], **options)
    monkeypatch.undo()
    assert nextlike.fit(CLEAN, dry_run=True, **options).settings.members > slow.members
    resumed = nextlike.fit(CLEAN, resume=True, **options)
    assert resumed.inspect()["settings"]["members"] == slow.members


def test_a_fit_that_is_late_leaves_out_the_ranker_and_says_so(monkeypatch, caplog):
    class Late(nextlike.Callback):
        def on_epoch(self, epoch):
            monkeypatch.setattr(schedule, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 3600))

    nextlike.fit(CLEAN, minutes=30, settings={"epochs": 1, "members": 1}, callbacks=[Late()])
    assert "--minutes ran short, so no learned ranker" in caplog.text


def test_what_the_user_set_stays(middling):
    narrow, alone = make_plan(middling, 60, Width=16), make_plan(middling, 60, members=1, dropout=0.1)
    assert (narrow.width, narrow.dropout, narrow.members) == (16, make_plan(middling, None).dropout, 8)
    assert (alone.width, alone.dropout, alone.members) == (128, 0.1, 1)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.sampled_from(list(MODELS)), st.floats(1, 9), st.floats(0.5, 6.5), st.floats(-2, 4), st.floats(1, 30))
def test_no_setting_shrinks_as_the_time_grows(name, events, items, minutes, factor):
    kind, sizes = MODELS[name], Sizes(int(10**events), 100, int(10**items), 200, True, True, False, *[Layout()] * 4)
    default = kind.Settings(**kind.choose_defaults(sizes))
    workload = Workload(sizes, calendar=True, basket_size=1.0, validation_cases=4000, test_users=5000)
    budgets = Budget(10**minutes), Budget(factor * 10**minutes), Budget(10**minutes, 0, factor, factor)
    less, *others = (Planner(kind, default, (), workload, each).choose(needs_network=True).settings for each in budgets)
    for more in others:
        for key in {"width", "layers", "window", "negatives", "epochs", "members"} & vars(default).keys():
            assert getattr(less, key) <= getattr(more, key)
        assert name in ("fatrec", "arfm") or more == default


def test_the_command_says_what_it_bought_and_it_learns(cli):
    result = cli("fit", CLEAN, "-o", "model", "--minutes", 5, "--set", "epochs=8", "--split", "last:2", "--json")
    assert "members=8" in result.err and "ended training" not in result.err
    assert result.json()["test"]["ndcg@10"] > 0.5 and result.json()["test"]["auc"] > 0.7


@pytest.mark.parametrize("name", MODELS)
def test_any_model_makes_an_ensemble_that_keeps_nothing_of_users_it_drops(name, tmp_path):
    model, file = ensemble(name), tmp_path / "model"
    together = answers(model, all=True)
    assert np.isfinite(together["score"]).all()
    assert_same(answers(model, "u02"), together[together.user == "u02"])
    model.save(file)
    assert_same(answers(nextlike.load(file), all=True), together, 0)

    def by_user():
        return [
            array
            for key, array in read_model(file)[1].items()
            if key.startswith("network") and array.shape[:1] == (42,)
        ]

    own = [array[model._preprocessor.users.codes(["u03"])[0]].tobytes() for array in by_user() if array.ndim == 2]
    assert MODELS[name].reads_history or len(own) >= 2
    model.forget("u03").save(file)
    assert not any(row in file.read_bytes() for row in own)
    model.save(file, histories=False)
    assert not any(array[1:].any() for array in by_user())


def test_an_ensembles_logits_are_the_mean_of_members_that_differ():
    model, history = ensemble("sasrec", 3), history_of("u01")[:4]
    ranker = model._ranker

    def logits(network):
        model._ranker = type(ranker)(network, ranker.statistics)
        lists = answers(model, history=history)
        return np.stack([lists.score - lists.score.mean(), np.log(lists.like / (1 - lists.like))])

    first, *others = map(logits, ranker.model.members)
    assert not np.allclose(first, others[0], atol=0.01)
    np.testing.assert_allclose(logits(ranker.model), np.mean([first, *others], axis=0), atol=1e-4)


def test_an_ensemble_averages_its_weights_as_often_as_one_network(monkeypatch):
    shares, average_in = [], loop.Trainer._update_average
    monkeypatch.setattr(loop, "AVERAGED_A_STEP", 10_000)
    monkeypatch.setattr(loop.Trainer, "_update_average", lambda *given: shares.append(given[1]) or average_in(*given))
    ensemble("fatrec", 1)
    alone = shares.copy()
    ensemble("fatrec", 4)
    assert shares == 2 * alone and len(alone) > 1


def test_stored_encodings_are_bounded_in_bytes(monkeypatch, tmp_path):
    monkeypatch.setattr(inference_model, "MOST_USER_STATE_BYTES", 20_000)
    for members in (1, 2):
        ensemble("fatrec", members).save(tmp_path / "model")
        assert ("user_states" in read_model(tmp_path / "model")[1]) == (members == 1)


def test_only_a_network_that_ease_mostly_replaces_gets_fewer_epochs():
    def count_epochs(name, **changed):
        sizes = Sizes(100_000, 1000, 5000, 200, False, False, False, *[Layout()] * 4)
        return MODELS[name].choose_defaults(replace(sizes, **changed))["epochs"]

    assert 2 * count_epochs("fatrec") == count_epochs("fatrec", ordered=True) == count_epochs("sasrec")
    assert count_epochs("fatrec", has_like=True) == count_epochs("sasrec", has_like=True)
