"""Which events train, validate and test, and what happens when a log leaves too few for one of them."""

import numpy as np
import pandas as pd
import pytest
from fit_helpers import DAY, START, clean, quick_fit, shop
from hypothesis import given, settings
from hypothesis import strategies as st

import nextlike
from nextlike import NextlikeError
from nextlike.data.events import Events
from nextlike.data.splits import TEST, TRAIN, VALIDATION, Rule, split

RULES = [Rule("last", 1), Rule("last", 3), Rule("time", 0.3), Rule("time", 0, 3), Rule("random", 0.4)]


def plan(data, **options):
    return nextlike.fit(data, dry_run=True, quiet=True, **options)


def sizes(plan):
    return np.bincount(plan.part, minlength=3).tolist()


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 6), st.integers(1, 5), st.integers(0, 3)), min_size=1))
def test_no_split_cuts_a_basket_or_trains_on_the_future(rows):
    user, time, item, kind = np.array(sorted(rows)).T
    events = Events.build(4, user, item, time=time, basket=time, kind=kind)
    for rule in RULES:
        part = split(events, rule)
        assert (np.diff(part)[~events.opens[1:]] == 0).all()
        if rule.kind != "random":
            assert (np.diff(part)[np.diff(user) == 0] >= 0).all()
        if rule.kind == "time":
            assert (np.diff(part[np.argsort(time)]) >= 0).all()
        if rule.instant:
            assert ((part == TEST) == (time >= rule.instant)).all()


def test_last_counts_baskets():
    part = plan(shop(), split="last:2").part
    assert (part.reshape(40, 32) == np.repeat([TRAIN, VALIDATION, TEST], [16, 8, 8])).all()


def test_shares():
    assert sizes(plan(clean(), split="time:0.2")) == [420, 60, 120]
    assert sizes(plan(clean(), split="random:0.2")) == pytest.approx([420, 60, 120], abs=25)


def test_a_date_is_one_cut_for_everybody():
    log = clean()
    after = log.timestamp >= pd.Timestamp("2024-02-01").timestamp()
    assert ((plan(log, split="time:2024-02-01").part == TEST) == after).all()


def test_a_random_split_keeps_a_purchase_with_its_view():
    rows = [
        (user, item, event, START + item * DAY + second)
        for user in range(30)
        for item in range(8)
        for second, event in enumerate(["view", "purchase"][: 1 + (user + item) % 2])
    ]
    chosen = plan(pd.DataFrame(rows, columns=["user", "item", "event_type", "timestamp"]), split="random:0.3")
    events = chosen.problem.cohort.events
    assert min(sizes(chosen)) > 0
    assert pd.Series(chosen.part).groupby([events.user, events.item]).nunique().max() == 1


@pytest.mark.parametrize(("users", "label"), [(499, "last:1"), (500, "time:0.1")])
def test_the_default_is_one_cut_in_time_given_enough_returning_users(users, label):
    step, user = np.divmod(np.arange(users * 10), users)
    log = pd.DataFrame({"user": user, "item": (user + step) % 50, "timestamp": START + step * DAY + user})
    assert plan(log).split == label


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        *((spec, "Cannot read") for spec in ["", "last", "last:0", "last:1.5", "random:2", "time:x", "first:1"]),
        ("time:2020-01-01", "no events to train on"),
        ("time:2030-01-01", "no events to test on"),
        ("last:14", "no next item to train on"),
    ],
)
def test_refusals(spec, cause):
    with pytest.raises(NextlikeError, match=cause):
        plan(clean(), split=spec)


@pytest.mark.parametrize("spec", ["last:1", "time:0.1"])
def test_a_log_without_times_has_no_last_events(spec):
    with pytest.raises(NextlikeError, match="needs times"):
        plan(clean().drop(columns="timestamp"), split=spec)


def test_sessions_of_two_events_leave_most_steps_to_train_on():
    assert sizes(plan(clean().groupby("user_id").head(2))) == [64, 8, 8]


def test_with_nothing_to_validate_on_all_epochs_run():
    log = clean().groupby("user_id").head(2)
    facts = quick_fit(log, epochs=5, split="last:1", model="arfm").inspect()
    assert (facts["training"]["validation"], facts["training"]["best_epoch"]) == ([], 5)
    assert "nothing to validate on" in "".join(facts["guesses"])


def test_a_default_split_that_leaves_nothing_to_learn_is_given_up():
    log = clean()
    model = quick_fit(log.assign(rating=log.rating.where(log.index % 15 == 14)))
    assert (model.evaluation["split"], "test" in model.evaluation) == ("none", False)
    assert "would leave no likes to train on" in "".join(model.inspect()["guesses"])
    assert "cannot be judged" in repr(model.evaluation)


def test_likes_are_judged_at_random_where_nobody_comes_back():
    log = clean()
    evaluation = quick_fit(log.assign(user_id=log.index), "arfm").evaluation
    assert (evaluation["split"], "auc" in evaluation["test"]) == ("random:0.1", True)
